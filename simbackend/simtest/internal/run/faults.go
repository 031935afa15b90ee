package run

import (
	"runtime"
	"time"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

// faults is what a run knows of them.
type faults struct {
	armed       bool // a search may strike
	ended       bool // and never again
	healed      int  // how many had struck at the last healing
	sparePeers  bool // the fault that is striking is for the ensemble's links only
	ownTimeouts bool // a client has asked for a session timeout
	leased      bool // a client has relied on its session
	// onLinks are those that a network which is added later must still see.
	onLinks []linkFault
}

// Fired counts the faults that have struck, by kind.
type Fired [len(ensemble.World{}.Fired)]int

func (r *Run) fired() Fired {
	f := Fired(r.World.Fired)
	f[fault.KindHeal] = 0
	return f
}

func (f Fired) total() (n int) {
	for _, count := range f {
		n += count
	}
	return n
}

// heal ends all faults until the next task starts, and reports whether any had struck.
func (r *Run) heal() bool {
	w, f := r.World, &r.faults
	fired, narrator := r.fired().total(), w.Narrator
	struck := fired > f.healed
	f.armed, f.healed = false, fired
	if !struck {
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
