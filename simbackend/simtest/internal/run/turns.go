package run

import (
	"cmp"
	"slices"

	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// turns offers the goroutines that wait to act alone.
type turns struct{ arrived, waiting []*turn }

type turn struct {
	process *Process
	task    *Task
	what    string
	traits  Traits
	grant   func()
}

// Turn blocks the caller until every other goroutine is blocked and process,
// which may be nil, is not halted. What it does next then races with nothing.
func (r *Run) Turn(process *Process, what string, traits Traits) {
	granted := make(chan struct{})
	t := &turn{process: process, what: what, traits: traits, grant: func() { close(granted) }}
	r.Do(func() {
		// Under simgo it is alone already, as an invariant always is.
		if r.verdict.checking || r.verdict.over || (r.goroutines != nil && traits == Eager && !process.Halted()) {
			t.grant()
			return
		}
		t.task = cmp.Or(r.current(), r.tasks.main())
		r.turns.arrived = append(r.turns.arrived, t)
	})
	<-granted
}

func (ts *turns) Offer(r *Run) {
	if len(ts.arrived) > 0 {
		slices.SortStableFunc(ts.arrived, func(a, b *turn) int {
			return cmp.Or(cmp.Compare(a.task.index, b.task.index), cmp.Compare(a.what, b.what))
		})
		ts.waiting, ts.arrived = append(ts.waiting, ts.arrived...), ts.arrived[:0]
	}
	for _, t := range ts.waiting {
		e := Event{Lane: &t.task.lane, Effect: t, Traits: t.traits, Task: t.task}
		if t.process != nil {
			e.Client = t.process.Client
		}
		if !t.process.Halted() && !r.Offer(e) {
			return
		}
	}
}

func (t *turn) Describe() string { return story.Label(t.task.name) + "'s " + t.what }

func (t *turn) Apply(r *Run) func() {
	r.turns.waiting = remove(r.turns.waiting, t)
	return t.grant
}
