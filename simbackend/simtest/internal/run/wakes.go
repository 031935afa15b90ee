package run

import (
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// wakes offers the functions that let a waiting goroutine go on. The end of a
// call can be put off, as if its goroutine were slow. The others are eager, and so
// keep the order that the driver relies on.
type wakes struct{ list []*waking }

type waking struct {
	f      func()
	lane   *Lane
	task   *Task
	client *client // nil for a wake that no client made
	ending *driver.Call
}

// Wake implements [host.Scheduler].
func (s *scheduler) Wake(p *host.Process, call *driver.Call, f func()) {
	c := clientOf(p)
	w := &waking{f: f, lane: &c.machine.wakes, task: c.task(), client: c}
	if call != nil {
		if made := s.calls.answered(call); made != nil {
			w.lane, w.ending = &made.task.lane, call
		}
	}
	s.wakes.list = append(s.wakes.list, w)
}

// Wake has f called in a step of its own, on behalf of task, which may be nil.
// The caller holds the lock.
func (r *Run) Wake(task *Task, f func()) {
	r.wakes.list = append(r.wakes.list, &waking{f: f, lane: &r.tasks.wakes, task: task})
}

func (ws *wakes) Offer(r *Run) {
	for _, w := range ws.list {
		e := Event{Lane: w.lane, Effect: w, Traits: Eager, Task: w.task}
		if c := w.client; c != nil {
			if e.Client = c.Client; r.goroutines == nil && c.owner.Halted() {
				continue
			}
			if w.ending != nil && c.shared {
				e.Traits = Local
			}
		}
		if !r.Offer(e) {
			return
		}
	}
}

func (w *waking) Describe() string {
	switch {
	case w.ending != nil:
		return "the return of " + story.Label(w.client.Client.Name) + "'s " + w.ending.String()
	case w.client != nil:
		return "a wake-up of " + story.Label(w.client.Client.Name)
	}
	return "a wake-up"
}

func (w *waking) Apply(r *Run) func() {
	r.wakes.list = remove(r.wakes.list, w)
	if w.client != nil {
		r.Footprint.Touch(w.client.Client)
	}
	return w.f
}
