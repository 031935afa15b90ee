package run

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// An Outcome is what is known of a run once it has ended or been abandoned.
type Outcome struct {
	Failure    *Failure
	Moves      []Move
	Trace      Digest
	Steps      int
	Fired      Fired
	Shape      Shape
	Story      *story.Story
	Histories  []linearizability.History
	Conditions map[string]bool
	// Tied means that the run needed Spec.Identify.
	Tied         bool
	Abandoned    bool
	Inconclusive bool
}

// A Shape is what a search needs to know of one run to plan others like it.
type Shape struct {
	Counts
	Duration time.Duration
	// Quiet is when anything but upkeep last happened.
	Quiet   time.Duration
	Clients int

	Tasks, Services, Network bool
	// Leases means that a client relied on its session, and OwnTimeouts that one asked for a timeout.
	Leases, OwnTimeouts bool
}

// The watchdog looks at every patrol whether the run has moved. A mutex is
// blamed after two looks, and anything that might yet finish after twenty.
const patrol = 500 * time.Millisecond

// Play plays a run in a bubble, and watches it from outside: a bubble cannot
// notice that it is stuck, since its clock is too.
func Play(t *testing.T, spec Spec) *Outcome {
	r := &Run{spec: spec}
	done := make(chan *Outcome, 1)
	go func() {
		var o *Outcome
		returned := false
		defer func() { done <- r.conclude(o, returned, recover()) }()
		synctest.Test(t, func(*testing.T) {
			r.bubble.Store(int64(stacks.OwnBubble()))
			o = r.inBubble()
		})
		returned = true
	}()

	watchdog := time.NewTicker(patrol)
	defer watchdog.Stop()
	for last, still := int64(-1), 0; ; {
		select {
		case o := <-done:
			o.judgeHistories()
			return o
		case <-watchdog.C:
		}
		if now := r.progress.Load(); now != last {
			last, still = now, 0
		} else if still++; still >= 2 && now > 0 {
			if f := diagnoseStall(r.stacks(), still >= 20); f != nil && r.progress.Load() == last {
				o := &Outcome{Failure: f, Story: spec.Story}
				if r.host.TryLock() {
					defer r.host.Unlock()
					o.Moves = slices.Clone(r.choices.moves)
				}
				return o
			}
		}
	}
}

func (r *Run) inBubble() *Outcome {
	r.setUp()
	// On a goroutine of its own, which an assertion in an invariant may end.
	played := make(chan struct{})
	go func() {
		defer close(played)
		stacks.Reserve()
		r.goroutines.takeCharge()
		r.play()
	}()
	<-played
	synctest.Wait()
	r.goroutines.takeCharge()
	defer r.goroutines.resign()

	o := r.outcome()
	r.tearDown()
	return o
}

func (r *Run) outcome() *Outcome {
	w := r.host.Lock()
	defer r.host.Unlock()
	if err := w.Ruin(); err != nil {
		r.failLocked("no client breaks a server", err.Error())
	} else if err := w.Check(); err != nil {
		r.failLocked("the simulator's own invariants", err.Error())
	}
	v, c := &r.verdict, &r.choices
	shape := Shape{
		Counts: c.all, Duration: w.Now(), Quiet: r.clock.quiet, Clients: len(w.Clients()),
		Tasks: len(r.tasks.all) > 1, Services: len(r.services) > 0, Network: len(r.networks) > 0,
		Leases: r.faults.leased, OwnTimeouts: r.faults.ownTimeouts,
	}
	if shape.Tasks {
		shape.Faults, shape.Upkeep, shape.Idles = c.armed.Faults, c.armed.Upkeep, c.armed.Idles
	}
	return &Outcome{
		Failure: v.failure, Moves: c.moves, Trace: r.trace, Steps: r.Steps, Fired: r.fired(), Shape: shape, Story: r.Story,
		Histories: v.histories, Conditions: v.conditions, Tied: r.calls.tied, Abandoned: r.Abandoned,
	}
}

// conclude accounts for the ways in which synctest ends a bubble.
func (r *Run) conclude(o *Outcome, returned bool, panicked any) *Outcome {
	switch {
	case o == nil:
		return &Outcome{Failure: &Failure{Check: CheckProgress, Message: fmt.Sprint("the scheduler is blocked; does an invariant wait? ", panicked), Final: true}}
	case o.Failure != nil || o.Abandoned:
	case panicked != nil:
		o.Failure = &Failure{Check: CheckGoroutines, Message: "a goroutine was still blocked after every client was closed and every context cancelled"}
		if r.Story != nil {
			o.Failure.Message += ":\n" + r.describeLeaks()
		}
	case !returned:
		o.Failure = &Failure{Check: "no data race", Final: true, Message: "the race detector's report is above. " +
			"It does not know that virtual time orders goroutines: guard what is shared across a time.Sleep with an atomic or a mutex."}
	}
	return o
}

func (o *Outcome) judgeHistories() {
	for _, history := range o.Histories {
		if o.Failure != nil || o.Abandoned {
			return
		}
		result := history.Check(10 * time.Second)
		if result.Verdict == linearizability.OK {
			continue
		}
		check := "the " + result.Model + " history is linearizable"
		if result.Verdict == linearizability.Illegal && o.Story == nil {
			o.Failure = &Failure{Check: check, History: history} // The explanation is costly, and only a told run needs it.
			continue
		}
		err := result.Err()
		if errors.Is(err, linearizability.ErrEmpty) && slices.ContainsFunc(o.Moves, Move.IsFault) {
			o.Inconclusive = true
			continue
		}
		costly := result.Verdict != linearizability.Illegal && !errors.Is(err, linearizability.ErrEmpty)
		if result.Verdict != linearizability.Illegal {
			check = "the " + result.Model + " history can be judged"
		}
		o.Failure = &Failure{Check: check, Message: err.Error(), History: history, Final: costly}
	}
}
