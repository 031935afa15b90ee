package search

import (
	"slices"

	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
)

// A walker follows one branch, and lists the branches that leave it afterwards.
type walker struct {
	tree     *tree
	at       branch
	parent   *branch
	ahead    []*branch // the branch's choices still to make, last first
	children []*branch
	strayed  bool // the run was not its parent's up to a choice

	point   int32
	client  int        // whose message went last
	ordered *run.Event // the event that was just chosen, whose fault comes next
	event   run.Digest // the choices that began the present stretch
	causality
}

func (t *tree) walk(b *branch) *walker {
	w := &walker{tree: t, parent: b}
	if b != nil {
		w.at = *b
	}
	for ; b != nil; b = b.parent {
		w.ahead = append(w.ahead, b)
	}
	return w
}

func (w *walker) Choose(p *run.Point) int {
	// A client's first server, its back-off and the servers' settings are left plain.
	if (p.Class == run.Detail && p.Actor != 0) || (p.Class == run.Setting && p.Actor != run.MapOrder) {
		return 0
	}
	if p.Class == run.Order || (p.IsFault() && (p.Event == nil || p.Event != w.ordered)) {
		w.arrive(p)
	}
	w.point++
	value := 0
	if p.Class == run.Order {
		value = run.OrderValue(p.Events, w.plain(p.Events))
	}
	if last := len(w.ahead) - 1; last < 0 && !p.Run.Abandoned {
		w.branchOut(p, value)
	} else if last >= 0 && w.ahead[last].point == w.point {
		w.strayed = w.strayed || w.ahead[last].trace != p.Run.Trace()
		value, w.ahead = int(w.ahead[last].value), w.ahead[:last]
	}
	w.note(p, value)
	return value
}

// note adds a choice to the name of the stretch. An event has one name, whether
// or not there were others to choose from.
func (w *walker) note(p *run.Point, value int) {
	w.ordered = nil
	switch e := p.Event; {
	case p.Class == run.Order:
		for i := range p.Events {
			if run.OrderValue(p.Events, i) == value {
				w.ordered, w.event = &p.Events[i], run.Digest(run.Identity(p.Events, i)+1)
			}
		}
		if w.ordered != nil && w.ordered.Traits&run.Exposed == 0 {
			w.ordered = nil
		}
		return
	case e != nil && e.Pipe != nil:
		if w.event = run.Digest(e.Lane.ID).With(uint64(e.Pipe.Conn.ID())); p.Class == run.Fault {
			w.client = e.Client.Index
		}
	case e != nil && w.event == 0:
		w.event = run.Digest(run.Identity([]run.Event{*e}, 0) + 1)
	}
	w.event = w.event.With(uint64(value))
}

// arrive closes a stretch, and gives the run up if its state is known.
func (w *walker) arrive(p *run.Point) {
	r := p.Run
	w.add(w.event, r.Footprint)
	w.event, r.Footprint = 0, run.Footprint{}
	// A run that will be repeated with goroutine ids must not mark states as seen.
	if len(w.ahead) > 0 || w.tree.Unreduced || r.Provisional() {
		return
	}
	state := w.state
	if p.Event != nil {
		state = state.With(uint64(p.Event.Lane.ID))
	} else if p.Class == run.Order {
		state = state.With(uint64(p.Events[w.plain(p.Events)].Lane.ID))
	}
	for i := range p.Events {
		if lane := p.Events[i].Lane; lane.Postponed() {
			state += run.Digest(0).With(uint64(lane.ID) + 1)
		}
	}
	r.Abandoned = !w.tree.visit(state, w.at.turns)
}

// plain returns the first event, unless that is a message.
func (w *walker) plain(events []run.Event) (best int) {
	rank := func(e *run.Event) []int {
		if e.Client.Index == w.client {
			return []int{0, e.Pipe.Conn.ID(), e.Lane.ID}
		}
		return []int{1 + e.Client.Index, e.Pipe.Conn.ID(), e.Lane.ID}
	}
	for i := 1; i < len(events) && events[0].Pipe != nil; i++ {
		if events[i].Pipe != nil && slices.Compare(rank(&events[i]), rank(&events[best])) < 0 {
			best = i
		}
	}
	return best
}

func (w *walker) branchOut(p *run.Point, plain int) {
	add := func(value int, faults, turns int16) {
		w.children = append(w.children, &branch{w.parent, p.Run.Trace(), w.point, int32(value), w.at.faults + faults, w.at.turns + turns})
	}
	switch {
	case p.IsFault():
		if p.Armed && int(w.at.faults) < w.tree.Faults {
			for _, value := range play.Strikes(p, w.tree.variants) {
				add(value, 1, 0)
			}
		}
	case p.Class == run.Pick:
		for value := 1; value < p.N; value++ {
			add(value, 0, 0)
		}
	case int(w.at.turns) >= w.tree.Reorderings:
	case p.Class == run.Order:
		if len(p.Events) >= run.MostOffered {
			w.tree.crowded.Store(true)
		}
		for i := range p.Events {
			if value := run.OrderValue(p.Events, i); value != plain {
				add(value, 0, 1)
			}
		}
	default:
		for value := 1; value < p.N && (p.Class != run.Setting || value <= run.Rotations); value++ {
			add(value, 0, 1)
		}
	}
}
