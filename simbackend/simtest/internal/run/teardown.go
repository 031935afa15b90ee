package run

import (
	"slices"
	"time"
)

// OnEnd has f called in a step of its own as the run is cleaned up. The caller holds the lock.
func (r *Run) OnEnd(f func()) { r.verdict.closers = append(r.verdict.closers, f) }

// tearDown ends the clients and contexts, and lets the goroutines unwind: still
// one at a time, so that variables which tasks share do not race even now.
func (r *Run) tearDown() {
	r.Story.End()
	r.Do(func() {
		ts := &r.tasks
		r.verdict.over = true
		for _, t := range ts.unstarted {
			t.returned = true
		}
		var finished []*Task
		for _, t := range ts.all {
			if t.returned {
				finished = append(finished, t)
			} else {
				r.Wake(t, t.cancel)
			}
		}
		for _, waiter := range ts.awaiting {
			r.Wake(nil, func() { waiter <- true })
		}
		r.Wake(nil, func() {
			for _, t := range finished {
				t.cancel()
			}
		})
		for _, f := range r.verdict.closers {
			r.Wake(nil, f)
		}
	})
	r.host.Close()
	r.unwind(time.Minute)
	unreturned := false
	r.Do(func() {
		r.verdict.evicting = true
		r.goroutines.evict()
	})
	r.unwind(time.Minute)
	r.Do(func() { unreturned = slices.ContainsFunc(r.tasks.all, func(t *Task) bool { return !t.returned }) })
	if unreturned {
		r.unwind(time.Hour)
	}
	r.clock.alarm.Stop()
}

// unwind takes steps, without the ensemble or any choice, for d.
func (r *Run) unwind(d time.Duration) {
	r.Do(func() { r.clock.limit, r.clock.stillSince = r.World.Now()+d, r.Steps })
	for r.step() {
	}
}

func (r *Run) restOver() (next sequel, more bool) {
	if r.World.Now() >= r.clock.limit {
		return next, false
	}
	return r.sleepUntil(r.clock.limit), true
}
