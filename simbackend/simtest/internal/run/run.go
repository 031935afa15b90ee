// Package run plays a scenario once, under a scheduler.
//
// A step (step.go) waits until every goroutine is blocked, collects the events
// that its sources offer (event.go), has a [Chooser] pick one or a fault
// (choice.go), applies it, and checks the invariants. When no event is enabled,
// time passes (rest.go).
package run

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// Rules are the same for every run of a scenario.
type Rules struct {
	Scenario  func(*Run)
	Ensemble  ensemble.Config
	Varied    Varied
	StepLimit int
}

// A Spec describes one run.
type Spec struct {
	*Rules
	Chooser Chooser
	// Limit is the virtual time after which the run is stuck. Faults add to it.
	Limit time.Duration
	// Armed lets a search strike before the first task.
	Armed bool
	// Identify reads goroutine ids, which is slow, to order identical calls.
	Identify bool
	// Story is nil unless the run is to be told.
	Story *story.Story
}

// A Run is one play of a scenario. The host's lock guards it.
type Run struct {
	World *ensemble.World
	Story *story.Story
	// Steps counts the events and the pauses so far.
	Steps int
	// Footprint is what has been touched since a chooser last cleared it.
	Footprint Footprint
	// Abandoned is set by a chooser that has no use for the rest of the run.
	Abandoned bool

	spec     Spec
	host     *host.Host
	progress atomic.Int64
	bubble   atomic.Int64 // a stacks.Bubble

	sources            []Source
	networks           []Network
	enabled, postponed []Event
	full               bool // the step wants no more events

	calls      calls
	wakes      wakes
	turns      turns
	tasks      tasks
	goroutines *goroutines // nil without simgo
	machines   []*machine  // by the client's index
	services   []*Service

	clock   clock
	choices choices
	faults  faults
	verdict verdict
	trace   Digest
}

// A sequel is the part of a step that needs no lock: to wake a goroutine, or to
// sleep until some time.
type sequel struct {
	wake   func()
	task   *Task
	sleep  time.Duration
	unseen bool
}

// setUp must run inside the bubble.
func (r *Run) setUp() {
	r.clock.begin(r.spec.Limit)
	r.Story, r.faults.armed = r.spec.Story, r.spec.Armed
	cfg, settings := r.chooseSettings()
	r.host = host.New(cfg, (*scheduler)(r))
	r.World = r.host.Lock()
	defer r.host.Unlock()
	r.World.Afflicted = r.afflictNetworks
	r.Story.Begin(r.World, r.annotate)
	for _, text := range settings {
		r.Story.Add(story.Fault, "SETUP", text)
	}

	r.tasks.wakes = NewLane(laneTask, 0)

	// The default order.
	if Simgo() {
		r.goroutines = newGoroutines(r)
		r.Add(r.goroutines)
	}
	r.sources = append(r.sources, &r.turns, &r.calls, &r.wakes, &timers{lane: NewLane(laneTimers, 0)}, messages{upkeep: true}, &r.tasks, messages{})
	r.newTask("the scenario", nil, func(context.Context) { stacks.Root(func() { r.spec.Scenario(r) }) })
	r.tasks.scenario = r.tasks.all[0]
}

// Host returns the simulator's host.
func (r *Run) Host() *host.Host { return r.host }

// Do calls f under the lock, from a goroutine of the scenario, and has the
// scheduler look at what it did.
func (r *Run) Do(f func()) {
	r.host.Lock()
	defer r.host.Unlock()
	r.catchUp()
	r.clock.poke()
	f()
}

// Over reports whether the run has its verdict, and is cleaning up. The caller holds the lock.
func (r *Run) Over() bool { return r.verdict.over }

// Trace sums up all that has happened so far.
func (r *Run) Trace() Digest { return r.trace }

// Note adds text to the trace, so that two plays in which it differs are told
// apart. The caller holds the lock, and is alone in its step.
func (r *Run) Note(text string) { r.trace = withText(r.trace, text) }

// A scheduler is a run as the host sees it.
type scheduler Run

func (s *scheduler) Changing() {
	s.Footprint.Barrier = true
	(*Run)(s).catchUp()
	s.clock.poke()
}

func (s *scheduler) Viewing() {
	s.Footprint.Read = s.Footprint.Read || !s.verdict.checking
	(*Run)(s).catchUp()
}

func (s *scheduler) Stirred() { s.clock.stirred.Store(true) }
