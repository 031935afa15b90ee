package run

import (
	core "github.com/paddock/paddock/internal/client"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest/internal/timeline"
)

// wakes is the source of the functions that let a waiting goroutine go on. The return of a call can
// be postponed, as if its goroutine were slow. The other wakes are eager, and so keep the order that
// the client relies on.
type wakes struct{ list []*wakeEvent }

type wakeEvent struct {
	f      func()
	stream *Stream
	task   *Task
	client *client // nil for a wake that no client made
	ending *core.Call
}

// Wake implements [host.Scheduler].
func (s *scheduler) Wake(p *host.Process, call *core.Call, f func()) {
	c := clientOf(p)
	w := &wakeEvent{f: f, stream: &c.machine.wakes, task: c.task(), client: c}
	if call != nil {
		s.calls.noteProgress(call, true, s.verdict.over)
		if made := s.calls.answered(call); made != nil {
			w.stream, w.ending = &made.task.stream, call
		}
	}
	s.wakes.list = append(s.wakes.list, w)
}

// Wake has f called in a step of its own, on behalf of task, which may be nil.
// The caller holds the lock.
func (r *Run) Wake(task *Task, f func()) {
	r.wakes.list = append(r.wakes.list, &wakeEvent{f: f, stream: &r.tasks.wakes, task: task})
}

func (ws *wakes) Offer(r *Run) {
	for _, w := range ws.list {
		e := Event{Stream: w.stream, Effect: w, Traits: Eager, Task: w.task}
		if c := w.client; c != nil {
			if e.Client = c.Client; r.goroutines == nil && c.owner.Halted() {
				continue
			}
			if w.ending != nil && c.shared {
				e.Traits = Postponable
			}
		}
		if !r.Offer(e) {
			return
		}
	}
}

func (w *wakeEvent) Describe() string {
	switch {
	case w.ending != nil:
		return "the return of " + timeline.Label(w.client.Client.Name) + "'s " + w.ending.String()
	case w.client != nil:
		return "a wake-up of " + timeline.Label(w.client.Client.Name)
	}
	return "a wake-up"
}

func (w *wakeEvent) Apply(r *Run) func() {
	r.wakes.list = remove(r.wakes.list, w)
	if w.client != nil {
		r.Footprint.Touch(w.client.Client)
	}
	return w.f
}
