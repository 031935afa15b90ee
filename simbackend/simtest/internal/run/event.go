package run

import (
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

// A Source offers the events that are enabled. To add one, implement this and
// pass it to [Run.Add]: searching, shrinking, replay and reports follow.
type Source interface {
	// Offer calls r.Offer with each event, oldest first, until that returns false.
	Offer(r *Run)
}

// A Network is a source that faults on clients reach.
type Network interface {
	Source
	// Afflict applies f to the links between its client and peer, or if that is
	// empty to all of the client's.
	Afflict(peer string, f fault.Fault)
}

// An Event is something that can happen next.
type Event struct {
	Lane   *Lane
	Effect Effect
	Traits Traits
	// Task owns the goroutines that the effect starts. It may be nil.
	Task *Task
	// Client is the machine that the event concerns, and Peer the one at the other
	// end of a link between processes. Either may be nil.
	Client, Peer *ensemble.Client
	// Pipe is set for a message to or from the ensemble.
	Pipe *ensemble.Pipe
}

// An Effect is what an event does.
type Effect interface {
	// Apply runs under the run's lock. It may return a function that lets one
	// goroutine go on, which the scheduler calls without the lock.
	Apply(r *Run) (wake func())
	// Describe names the event in a timeline.
	Describe() string
}

// Traits say how a search treats an event.
type Traits uint8

// The traits.
const (
	// Eager events are taken without a choice if they come first, and nothing
	// behind them is offered. Putting one off must show nothing that another
	// choice does not.
	Eager Traits = 1 << iota
	// Local events, once overtaken, wait until nothing else is enabled. So one
	// choice is enough to make a goroutine slow.
	Local
	// Exposed events are where a fault can strike.
	Exposed
	// Upkeep maintains a session. Faults strike it too, but by a count of its own,
	// which keeps the rest of a run's choices in place when time passes differently.
	Upkeep
	// Unseen events change nothing that an invariant can see, and are no step of the limit.
	Unseen
)

// A Lane is a series of events with an identity that lasts from run to run.
type Lane struct {
	ID int
	// Group is shared by the lanes that a search gives one priority.
	Group int

	taken, upkeep int // events so far
	postponed     bool
}

// A LaneKind keeps apart the lanes of different sources.
type LaneKind int

// The kinds of lane.
const (
	laneUp LaneKind = iota
	laneDown
	laneTask
	laneWakes
	laneTimers
	laneGoroutine
	LaneNetwork
	laneKinds = 8
)

const mostLanes = 1 << 20

// NewLane returns the lane of a kind with the given index, below mostLanes.
func NewLane(kind LaneKind, index int) Lane {
	id := index*laneKinds + int(kind)
	return Lane{ID: id, Group: id}
}

// Postponed reports whether the lane's events have been overtaken.
func (l *Lane) Postponed() bool { return l.postponed }

// MostOffered bounds the events of a step, however many goroutines wait.
const MostOffered = 32

// Offer adds an event to the step's list, and reports whether more are wanted.
func (r *Run) Offer(e Event) bool {
	if e.Lane.postponed && e.Traits&(Local|Eager) != 0 && !r.verdict.over {
		if e.Traits &^= Eager; len(r.postponed) < MostOffered {
			r.postponed = append(r.postponed, e)
		}
		return true
	}
	r.enabled = append(r.enabled, e)
	r.full = e.Traits&Eager != 0 || len(r.enabled) == MostOffered || r.verdict.over
	return !r.full
}

// Add adds a source, whose events by default follow those of the earlier ones.
// The caller holds the lock.
func (r *Run) Add(s Source) {
	r.sources = append(r.sources, s)
	if n, ok := s.(Network); ok {
		r.addNetwork(n)
	}
}
