package search

import (
	"slices"

	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
)

// A branchChooser makes the choices of one branch, and lists the branches that leave it afterwards.
// It divides the run into segments, from one choice of order or fault to the next.
type branchChooser struct {
	tree     *tree
	at       branch
	parent   *branch
	ahead    []*branch // the branch's choices still to make, last first
	children []*branch
	diverged bool // the run differed from its parent's before the choice that it changes

	point   int32
	client  int        // whose message went last
	ordered *run.Event // the event that was just chosen, whose fault comes next
	event   hash       // the choices that began the present segment
	causality
}

func (t *tree) chooserFor(b *branch) *branchChooser {
	w := &branchChooser{tree: t, parent: b}
	if b != nil {
		w.at = *b
	}
	for ; b != nil; b = b.parent {
		w.ahead = append(w.ahead, b)
	}
	return w
}

func (w *branchChooser) Choose(p *run.Point) int {
	// A client's first server, its back-off and the servers' settings keep their defaults.
	if (p.Class == run.Detail && p.Actor != 0) || (p.Class == run.Setting && p.Actor != run.MapOrder) {
		return 0
	}
	if p.Class == run.Order || (p.IsFault() && (p.Event == nil || p.Event != w.ordered)) {
		w.endSegment(p)
	}
	w.point++
	value := 0
	if p.Class == run.Order {
		value = run.OrderValue(p.Events, w.defaultEvent(p.Events))
	}
	if last := len(w.ahead) - 1; last < 0 && !p.Run.Abandoned {
		w.branchOut(p, value)
	} else if last >= 0 && w.ahead[last].point == w.point {
		w.diverged = w.diverged || w.ahead[last].trace != p.Run.Trace()
		value, w.ahead = int(w.ahead[last].value), w.ahead[:last]
	}
	w.note(p, value)
	return value
}

// note adds a choice to the hash of the present segment. An event has one hash, whether or not
// there were others to choose from.
func (w *branchChooser) note(p *run.Point, value int) {
	w.ordered = nil
	switch e := p.Event; {
	case p.Class == run.Order:
		for i := range p.Events {
			if run.OrderValue(p.Events, i) == value {
				w.ordered, w.event = &p.Events[i], hash(run.Identity(p.Events, i)+1)
			}
		}
		if w.ordered != nil && w.ordered.Traits&run.Faultable == 0 {
			w.ordered = nil
		}
		return
	case e != nil && e.Pipe != nil:
		if w.event = hash(e.Stream.ID).with(uint64(e.Pipe.Conn.ID())); p.Class == run.Fault {
			w.client = e.Client.Index
		}
	case e != nil && w.event == 0:
		w.event = hash(run.Identity([]run.Event{*e}, 0) + 1)
	}
	w.event = w.event.with(uint64(value))
}

// endSegment ends a segment, and abandons the run if its state has been seen.
func (w *branchChooser) endSegment(p *run.Point) {
	r := p.Run
	w.add(w.event, r.Footprint)
	w.event, r.Footprint = 0, run.Footprint{}
	// A run that will be repeated with goroutine ids must not mark states as seen.
	if len(w.ahead) > 0 || w.tree.Unreduced || r.Provisional() {
		return
	}
	state := w.state
	if p.Event != nil {
		state = state.with(uint64(p.Event.Stream.ID))
	} else if p.Class == run.Order {
		state = state.with(uint64(p.Events[w.defaultEvent(p.Events)].Stream.ID))
	}
	for i := range p.Events {
		if stream := p.Events[i].Stream; stream.Postponed() {
			state += hash(0).with(uint64(stream.ID) + 1)
		}
	}
	r.Abandoned = !w.tree.visit(state, w.at.reorderings)
}

// defaultEvent returns the index of the event that is no reordering. That is the first, except among
// messages: see [Search.Exhaustive].
func (w *branchChooser) defaultEvent(events []run.Event) (best int) {
	rank := func(e *run.Event) []int {
		if e.Client.Index == w.client {
			return []int{0, e.Pipe.Conn.ID(), e.Stream.ID}
		}
		return []int{1 + e.Client.Index, e.Pipe.Conn.ID(), e.Stream.ID}
	}
	for i := 1; i < len(events) && events[0].Pipe != nil; i++ {
		if events[i].Pipe != nil && slices.Compare(rank(&events[i]), rank(&events[best])) < 0 {
			best = i
		}
	}
	return best
}

// branchOut adds a child for each other choice at p that the bounds allow.
func (w *branchChooser) branchOut(p *run.Point, chosen int) {
	add := func(value int, faults, reorderings int16) {
		w.children = append(w.children, &branch{w.parent, p.Run.Trace(), w.point, int32(value), w.at.faults + faults, w.at.reorderings + reorderings})
	}
	switch {
	case p.IsFault():
		if p.Armed && int(w.at.faults) < w.tree.Faults {
			for _, value := range play.Injections(p, w.tree.variants) {
				add(value, 1, 0)
			}
		}
	case p.Class == run.Pick:
		for value := 1; value < p.N; value++ {
			add(value, 0, 0)
		}
	case int(w.at.reorderings) >= w.tree.Reorderings:
	case p.Class == run.Order:
		if len(p.Events) >= run.MostOffered {
			w.tree.truncated.Store(true)
		}
		for i := range p.Events {
			if value := run.OrderValue(p.Events, i); value != chosen {
				add(value, 0, 1)
			}
		}
	case p.Class == run.Preemption:
		add(1, 0, 1) // No time passes meanwhile.
	default:
		for value := 1; value < p.N && (p.Class != run.Setting || value <= run.Rotations); value++ {
			add(value, 0, 1)
		}
	}
}
