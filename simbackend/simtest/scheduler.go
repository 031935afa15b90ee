package simtest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
)

// A run is one play of a scenario, and its scheduler. The scheduler takes one
// step at a time, and only while every other goroutine is blocked. A step
// wakes at most one waiter.
type run struct {
	cfg      *config
	scenario Scenario
	chooser  chooser
	baseline *baseline // nil for the run that finds it
	identify bool      // read goroutine ids, to order identical calls
	story    *story    // nil unless the run is to be told
	progress atomic.Int64
	bubble   atomic.Int64 // a stacks.Bubble

	// The scheduler's own, or guarded by the host's lock.
	host       *host.Host
	world      *ensemble.World
	main       *task
	start      time.Time
	alarm      *time.Timer
	phase      time.Duration
	steps      int
	stillSince int // the step at which time last moved
	trace      digest
	effects    effects
	decisions  decisions
	spare      []submission
	callers    []int // goroutine ids, in order of their first call
	healed     int   // faults struck before the last healing
	tied       bool  // two calls could be ordered only by goroutine id
	abandoned  bool  // the chooser has no use for the rest

	// mu guards the rest. It is taken last of all locks.
	mu         sync.Mutex
	clients    []*clientState
	tasks      []*task
	inbox      []submission
	wakes      []func()
	starts     []func()
	awaiting   []chan bool
	invariants []invariant
	histories  []linearizability.History
	moves      []move
	limit      time.Duration
	failure    *failure
	armed      bool // random faults may strike
	earlyAudit bool // Audit was called before any task began
	checking   bool // an invariant is running
	over       bool // the verdict is in, and the rest is cleaning up
	evicting   bool // any call ends its goroutine
	idle       bool
	poked      chan struct{}
}

type clientState struct {
	connected bool
	crashed   *host.Process
	refused   int
}

type invariant struct {
	name  string
	check func() error
}

// A failure is a broken check. Two with the same check count as the same bug.
type failure struct {
	check, message string
	history        linearizability.History // the one at fault, if any
	// final means that the run cannot usefully be played again.
	final bool
}

const (
	checkProgress  = "every task finishes"
	checkStepLimit = "time passes"
)

// client returns what the run knows of a client. The caller holds the lock.
func (r *run) client(c *ensemble.Client) *clientState {
	for len(r.clients) <= c.Index {
		r.clients = append(r.clients, &clientState{})
	}
	return r.clients[c.Index]
}

// fail records the first failure.
func (r *run) fail(check, message string) {
	r.mu.Lock()
	first := r.failure == nil && !r.over
	if first {
		r.failure = &failure{check: check, message: message}
		r.poke()
	}
	r.mu.Unlock()
	if first {
		r.story.end()
	}
}

// poke ends the scheduler's sleep. The caller holds the lock.
func (r *run) poke() {
	if r.idle {
		r.idle = false
		r.poked <- struct{}{}
	}
}

// allow gives the tasks d more to finish in.
func (r *run) allow(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.limit += d
}

// Wake implements [host.Scheduler].
func (r *run) Wake(_ *host.Process, f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wakes = append(r.wakes, f)
}

// Changed implements [host.Scheduler].
func (r *run) Changed() {
	r.effects.barrier = true
	r.mu.Lock()
	defer r.mu.Unlock()
	r.poke()
}

// Viewed implements [host.Scheduler].
func (r *run) Viewed() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.effects.read = r.effects.read || !r.checking
}

// setUp must run inside the bubble.
func (r *run) setUp() {
	r.start, r.poked = time.Now(), make(chan struct{}, 1)
	r.alarm = time.NewTimer(time.Hour)
	r.host = host.New(r.cfg.ensemble, r)
	r.world = r.host.Lock()
	if r.story != nil {
		r.story.begin(r)
	}
	r.host.Unlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.limit = r.cfg.timeLimit
	if b := r.baseline; b != nil {
		r.limit = 2*b.duration + 5*time.Minute
		r.armed = !b.hasTasks
	}
	sim := &Sim{Ensemble: (*simbackend.Ensemble)(r.host), run: r}
	r.main = r.newTask("the scenario", "", func(context.Context) { stacks.Root(func() { r.scenario(sim) }) })
}

// play takes steps until the run has its verdict.
func (r *run) play() {
	defer func() { r.caught(recover()) }()
	for {
		wake, sleep, done := r.step()
		switch {
		case done:
			return
		case wake != nil:
			r.wake(wake)
		case sleep > 0:
			r.sleep(sleep)
		}
		r.checkInvariants()
	}
}

// step does the next thing to the world, or says what to do without its lock:
// wake a goroutine, or sleep until some time.
func (r *run) step() (wake func(), sleep time.Duration, done bool) {
	w := r.host.Lock()
	defer r.host.Unlock()
	r.steps++
	r.progress.Add(1)

	r.mu.Lock()
	calls, failed := r.inbox, r.failure != nil
	r.inbox = r.spare[:0]
	r.mu.Unlock()
	r.admit(calls)
	r.spare = calls
	if failed || r.abandoned || r.overLimit() {
		return nil, 0, true
	}
	if wake = r.next(&r.wakes); wake != nil {
		return wake, 0, false
	}
	if w.FireTimer() {
		r.effects.barrier = true
		return nil, 0, false
	}
	if i := slices.IndexFunc(w.Ready(), r.routine); i >= 0 {
		r.deliver(w.Ready()[i])
		return nil, 0, false
	}
	if wake = r.next(&r.starts); wake != nil {
		return wake, 0, false
	}
	if len(w.Ready()) > 0 {
		r.decideDelivery()
		return nil, 0, false
	}
	return r.rest()
}

func (r *run) next(queue *[]func()) func() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(*queue) == 0 {
		return nil
	}
	f := (*queue)[0]
	if len(*queue) == 1 {
		*queue = (*queue)[:0]
	} else {
		*queue = (*queue)[1:]
	}
	return f
}

// rest is the step when no message is on its way.
func (r *run) rest() (wake func(), sleep time.Duration, done bool) {
	r.mu.Lock()
	busy := slices.ContainsFunc(r.tasks[1:], (*task).pending)
	var waiter chan bool
	if !busy && len(r.awaiting) > 0 {
		waiter, r.awaiting, r.armed = r.awaiting[0], r.awaiting[1:], false
	}
	finished, limit := !busy && r.main.returned, r.limit
	r.mu.Unlock()

	switch {
	case waiter != nil:
		healed := r.heal()
		return func() { waiter <- healed }, 0, false
	case finished:
		return nil, 0, true
	case r.world.Now() >= limit:
		r.fail(checkProgress, r.describeStuck())
		return nil, 0, true
	case r.decideIdle():
		return nil, 0, false
	}
	return nil, min(r.world.NextTimer(), limit), false
}

func (r *run) faultsFired() int { return sum(r.world.Fired[:]) - r.world.Fired[fault.KindHeal] }

// heal ends all faults, and reports whether any had struck.
func (r *run) heal() bool {
	fired, story := r.faultsFired(), r.world.Narrator
	struck := fired > r.healed
	if r.healed = fired; !struck {
		r.world.Narrator = nil // It only disarms what never struck, which is not worth a line.
	}
	_ = r.world.Inject(fault.Heal()) // It is always valid.
	r.world.Narrator, r.effects.barrier = story, true
	return struck
}

func (r *run) overLimit() bool {
	switch limit := r.cfg.stepLimit; {
	case r.steps-r.stillSince > limit:
		r.fail(checkStepLimit, fmt.Sprintf("%d steps went by without time passing. Requests take no time here, "+
			"so a loop that polls must sleep or watch; for a long workload, raise WithStepLimit.\n%s", limit, r.describeStuck()))
	case r.steps > 10*limit:
		r.fail(checkProgress, fmt.Sprintf("the run has not ended after %d steps; for a long workload, raise WithStepLimit.\n%s", 10*limit, r.describeStuck()))
	default:
		return false
	}
	return true
}

// wake lets one goroutine go on. Each wake-up is a nanosecond later than the
// last, so that timers which different goroutines set never tie: tied timers
// would run those goroutines at once, in an order that nobody decides.
func (r *run) wake(f func()) {
	r.phase++
	time.Sleep(max(r.world.Now()+r.phase-time.Since(r.start), 1))
	f()
	synctest.Wait()
	r.trace.add(1)
	r.effects.woke = true
}

// sleep lets time pass until the world's clock reads until, or a goroutine that
// a timer of its own has woken needs the scheduler.
func (r *run) sleep(until time.Duration) {
	r.mu.Lock()
	r.idle = true
	r.mu.Unlock()
	r.alarm.Reset(until + r.phase - time.Since(r.start))
	select {
	case <-r.alarm.C:
	case <-r.poked:
	}
	synctest.Wait()
	r.mu.Lock()
	r.idle = false
	r.mu.Unlock()
	if len(r.poked) > 0 {
		<-r.poked
	}
	// The world's clock leaves the nanoseconds of wake-ups out.
	now := (time.Since(r.start) - r.phase + time.Microsecond - 1).Truncate(time.Microsecond)
	w := r.host.Lock()
	if now > w.Now() {
		w.Advance(now)
		r.stillSince = r.steps
	}
	r.trace.add(uint64(now))
	r.effects.barrier = true
	r.host.Unlock()
}

func (r *run) checkInvariants() {
	r.mu.Lock()
	invariants := r.invariants
	r.checking = len(invariants) > 0
	r.mu.Unlock()
	if len(invariants) == 0 {
		return
	}
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.checking = false
	}()
	for _, inv := range invariants {
		if err := inv.check(); err != nil {
			r.fail(fmt.Sprintf("the invariant %q", inv.name), err.Error())
		}
	}
}
