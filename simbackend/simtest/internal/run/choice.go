package run

import (
	"fmt"
	"slices"

	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// A Chooser makes every choice of a run. Zero is always the default: no fault,
// and the first event.
type Chooser interface {
	Choose(p *Point) int
}

// A Class is a sort of choice.
type Class byte

// The classes. Those from Detail on take a number below Point.N.
const (
	Order       Class = 'o' // which event goes next: see OrderValue
	Fault       Class = 'f' // a fault as that event is about to happen: see Strike
	UpkeepFault Class = 'u' // the same, for upkeep
	IdleFault   Class = 'i' // a fault as time passes
	Detail      Class = 'd' // a server, a back-off, a winner
	Pick        Class = 'p' // the scenario's own
	Setting     Class = 's' // what is fixed for the whole run
	Preemption  Class = 'y' // whether a goroutine lets the others go first
	Case        Class = 'c' // which ready case a select takes
)

// Classes lists them all.
const Classes = "ofuidpsyc"

// An Anchor names a choice by whose it is and how many that actor has had, not
// by its place in the run, so it still fits when other choices are taken away.
type Anchor struct {
	Class Class
	Actor int
	Nth   int
}

// IsFault reports whether the choice is one of a fault.
func (a Anchor) IsFault() bool {
	return a.Class == Fault || a.Class == UpkeepFault || a.Class == IdleFault
}

// IsReordering reports whether the choice is one of what goes first.
func (a Anchor) IsReordering() bool {
	return a.Class == Order || a.Class == Preemption || a.Class == Case
}

// A Move is a choice that was not the default. A run is its list of moves.
type Move struct {
	Anchor
	Value int
}

// A Point is a choice to be made.
type Point struct {
	Anchor
	Run    *Run
	Events []Event // Order
	Event  *Event  // Fault, UpkeepFault
	Site   int     // Preemption: numbers the places in the code, as the run comes to them
	N      int
	// Armed says whether a search may inject a fault here. A replay always may.
	Armed bool
}

// Counts says how many points of each sort a search could use in a run.
type Counts struct{ Orders, Faults, Upkeep, Idles, Preemptions, Sites, Picks int }

// choices is a run's record of them.
type choices struct {
	point   Point
	moves   []Move
	details []int // by client, after the servers
	// armed counts the points from the first task on, and all those from the start.
	armed, all Counts
}

func (r *Run) ask(p Point) int {
	if r.verdict.over {
		return 0
	}
	p.Run = r
	r.choices.point = p
	return r.spec.Chooser.Choose(&r.choices.point)
}

func (r *Run) record(a Anchor, value int) { r.choices.moves = append(r.choices.moves, Move{a, value}) }

func (r *Run) askBelow(at Anchor, n int) int { return r.askNumber(Point{Anchor: at, N: n}) }

func (r *Run) askNumber(p Point) int {
	value := r.ask(p)
	if value <= 0 || value >= p.N {
		return 0
	}
	r.record(p.Anchor, value)
	return value
}

// siblings is how many events of one lane a step can have, the postponed among them.
const siblings = 2 * MostOffered

// OrderValue names events[i] in a way that survives changes to the list.
func OrderValue(events []Event, i int) int {
	if i == 0 {
		return 0
	}
	return 1 + Identity(events, i)
}

// Identity is the lane of events[i], and its place among those of that lane.
func Identity(events []Event, i int) int {
	lane, earlier := events[i].Lane, 0
	for j := range i {
		if events[j].Lane == lane {
			earlier++
		}
	}
	return lane.ID*siblings + earlier
}

// choose picks the next event.
func (r *Run) choose(events []Event) *Event {
	first, chosen := &events[0], 0
	if len(events) > 1 {
		r.choices.all.Orders++
		at := Anchor{Order, first.Lane.ID, first.Lane.taken}
		value := r.ask(Point{Anchor: at, Events: events})
		for i := 1; value != 0 && chosen == 0 && i < len(events); i++ {
			if OrderValue(events, i) == value {
				chosen = i
				r.record(at, value)
			}
		}
	}
	e := &events[chosen]
	if len(events) > 1 && e.Traits&Upkeep != 0 && chosen == 0 {
		e.Lane.taken++ // Upkeep has a count of its own, and no anchor may come up again.
	}
	for i := range chosen {
		events[i].Lane.postponed = events[i].Lane.postponed || events[i].Traits&Local != 0
	}
	e.Lane.postponed = false
	if chosen > 0 && r.Story != nil {
		r.Story.Add(story.Fault, "ORDER", e.Effect.Describe()+" overtakes "+first.Effect.Describe())
	}
	return e
}

// Choose implements [host.Scheduler].
func (s *scheduler) Choose(client *ensemble.Client, n int) int {
	actor, counts := 0, &s.choices.details
	if client != nil {
		actor = client.Index + 1
	}
	for len(*counts) <= actor {
		*counts = append(*counts, 0)
	}
	(*counts)[actor]++
	return (*Run)(s).askBelow(Anchor{Detail, actor, (*counts)[actor] - 1}, n)
}

// Pick makes a choice of the scenario's own.
func (r *Run) Pick(n int) int {
	r.host.Lock()
	defer r.host.Unlock()
	r.choices.all.Picks++
	value := r.askBelow(Anchor{Class: Pick, Nth: r.choices.all.Picks - 1}, n)
	r.trace.add(uint64(value))
	if value != 0 && r.Story != nil {
		r.Story.Add(story.Remark, "choice", fmt.Sprintf("Choose(%d) at %s returns %d", n, stacks.Self().Position(), value))
	}
	return value
}

// replayer makes the given moves where their anchors come up, and no others.
type replayer struct{ moves []Move }

// Replay returns the chooser of the run that has these moves.
func Replay(moves []Move) Chooser { return &replayer{slices.Clone(moves)} }

func (c *replayer) Choose(p *Point) int {
	for i, m := range c.moves {
		if m.Anchor == p.Anchor {
			c.moves = slices.Delete(c.moves, i, i+1)
			return m.Value
		}
	}
	return 0
}
