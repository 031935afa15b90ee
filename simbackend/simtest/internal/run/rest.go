package run

import (
	"runtime"
	"time"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/fifo"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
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

// heal ends all faults until the next task starts, and reports whether any had struck.
func (r *Run) heal() bool {
	w, f := r.World, &r.faults
	fired, narrator := r.fired().total(), w.Narrator
	struck := fired > f.healed
	if f.armed, f.healed = false, fired; !struck {
		w.Narrator = nil // It only disarms what never struck, which is not worth a line.
	}
	_ = w.Inject(fault.Heal()) // It is always valid.
	w.Narrator, r.Footprint.Barrier = narrator, true
	return struck
}

// Heal ends all faults, and reports whether any had struck. With forGood, not
// even a new task brings them back.
func (r *Run) Heal(forGood bool) (struck bool) {
	r.Turn(nil, "healing", Eager)
	r.Do(func() {
		r.faults.ended = r.faults.ended || forGood
		struck = r.heal()
	})
	return struck
}

// AwaitTasks waits for every task and then heals, and reports whether any fault had struck.
func (r *Run) AwaitTasks() bool {
	done := make(chan bool, 1)
	r.Do(func() {
		if r.verdict.over {
			done <- true
		} else {
			r.tasks.awaiting = append(r.tasks.awaiting, done)
		}
	})
	return <-done
}

// AwaitCalm waits until the ensemble is whole and every client connected.
func (r *Run) AwaitCalm() {
	for pause, calm := time.Millisecond, false; !calm; pause = 100 * time.Millisecond {
		time.Sleep(pause)
		if r.Context().Err() != nil {
			runtime.Goexit()
		}
		r.host.View(func(w *ensemble.World) {
			calm = w.Whole()
			for _, p := range r.host.Processes() {
				calm = calm && w.ServerOf(p.Client.Name) != 0
			}
		})
	}
}
