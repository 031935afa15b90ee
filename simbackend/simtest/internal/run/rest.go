package run

import (
	"github.com/paddock/paddock/internal/fifo"
)

// rest is the step when no event is enabled.
func (r *Run) rest() (next sequel, more bool) {
	if r.verdict.over {
		return r.restOver()
	}
	r.Steps++
	t := &r.tasks
	busy := t.busy()
	finished, stuck := !busy && t.main().returned, r.World.Now() >= r.clock.limit
	if deadlock := r.goroutines.deadlock(finished || stuck); deadlock != "" {
		r.failLocked(CheckDeadlock, deadlock)
		return next, false
	}
	switch {
	case !busy && len(t.awaiting) > 0:
		waiter, struck := fifo.Pop(&t.awaiting), r.heal()
		return sequel{wake: func() { waiter <- struck }}, true
	case finished:
		return next, false
	case stuck:
		r.failLocked(CheckProgress, r.describeStuck())
		return next, false
	case r.strikeIdle():
		return next, true
	}
	return r.sleepUntil(min(r.World.NextTimer(), r.clock.limit)), true
}
