package run

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
	"github.com/paddock/paddock/simbackend/simtest/internal/timeline"
)

// An Outcome is what is known of a run once it has ended or been abandoned.
type Outcome struct {
	Failure    *Failure
	Deviations []Deviation
	Trace      Digest
	Steps      int
	Fired      Fired
	Shape      Shape
	Timeline   *timeline.Timeline
	Histories  []linearizability.History
	Conditions map[string]bool
	// Scripts has, for each fault that was chosen in a run with a timeline, the ways in which a script might cause it.
	Scripts [][][]Cue
	// Ensemble and Window are the run's settings, with those that were chosen.
	Ensemble ensemble.Config
	Window   int
	// Tied means that two calls could be ordered only by goroutine id, so the run needs Spec.Identify.
	Tied bool
	// Shares means that the run needs Spec.Alone, and Hurried that Spec.Patient would have changed it.
	Shares, Hurried bool
	Abandoned       bool
	Inconclusive    bool
	// Unfinished means that the run was stopped at Spec.Deadline.
	Unfinished bool
	Milestones []Milestone
}

// A Shape is what a search needs to know of one run to plan others like it.
type Shape struct {
	Counts
	Duration time.Duration
	// Quiet is when anything but upkeep last happened.
	Quiet   time.Duration
	Clients int
	// TaskCount includes the scenario.
	TaskCount int

	Tasks, Services, Network bool
	// Traffic means that a message passed between two machines, whether or not faults were armed.
	Traffic bool
	// Premature means that the run ended before any request was answered, while a goroutine had yet to use its client.
	Premature bool
	// Leases means that a client relied on its session, and OwnTimeouts that one asked for a timeout.
	Leases, OwnTimeouts bool
	// OwnServers means that the scenario picked out servers, and so may count on their number.
	OwnServers bool
}

// watchdogInterval is how often the watchdog looks whether the run has moved. It blames a mutex
// after two looks, and anything that might yet finish after twenty.
const watchdogInterval = 500 * time.Millisecond

// Play plays a run in a bubble, and watches it from outside: a bubble cannot
// notice that it is stuck, since its clock is too.
func Play(t *testing.T, spec Spec) *Outcome {
	defer awaitTurn(spec.Alone)()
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

	watchdog := time.NewTicker(watchdogInterval)
	defer watchdog.Stop()
	for last, still := int64(-1), 0; ; {
		select {
		case o := <-done:
			o.judgeHistories()
			return o
		case now := <-watchdog.C:
			r.late.Store(!spec.Deadline.IsZero() && now.After(spec.Deadline))
		}
		if now := r.progress.Load(); now != last {
			last, still = now, 0
		} else if still++; still >= 2 && now > 0 {
			if f := diagnoseStall(r.stacks(), still >= 20); f != nil && r.progress.Load() == last {
				o := &Outcome{Failure: f, Timeline: spec.Timeline}
				if r.host.TryLock() {
					defer r.host.Unlock()
					o.Deviations = slices.Clone(r.choices.deviations)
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
		r.goroutines.beginScheduling()
		r.play()
	}()
	<-played
	synctest.Wait()
	r.goroutines.beginScheduling()
	defer r.goroutines.endScheduling()

	o := r.outcome()
	r.tearDown()
	r.Do(func() { o.Shape.Premature = r.calls.cutShort && !r.calls.served && !o.Shape.Network })
	if gs := r.goroutines; gs != nil {
		o.Failure, o.Abandoned, o.Shares, o.Hurried = r.verdict.failure, r.Abandoned, gs.shares, gs.busy.hurried
		if o.Shape.Clients == 0 {
			o.Deviations, o.Trace, o.Shape.Counts = r.choices.deviations, r.trace, r.choices.all
		}
	}
	return o
}

func (r *Run) outcome() *Outcome {
	w := r.host.Lock()
	defer r.host.Unlock()
	if err := w.Corruption(); err != nil {
		r.failLocked("no client breaks a server", err.Error())
	} else if err := w.Check(); err != nil {
		r.failLocked("the simulator's own invariants", err.Error())
	}
	r.cues.refuseUnplayed(r)
	v, c := &r.verdict, &r.choices
	shape := Shape{
		Counts: c.all, Duration: w.Now(), Quiet: r.clock.quiet, Clients: len(w.Clients()),
		TaskCount: len(r.tasks.all), Tasks: len(r.tasks.all) > 1, Services: len(r.services) > 0, Network: r.network != nil,
		Leases: r.faults.leased, OwnTimeouts: r.faults.ownTimeouts, OwnServers: w.ServersNamed, Traffic: c.all.Faults > 0,
	}
	if shape.Tasks {
		shape.Faults, shape.Upkeep, shape.Idles = c.armed.Faults, c.armed.Upkeep, c.armed.Idles
	}
	settings := w.Config
	settings.Latency = max(settings.Latency, r.faults.latency)
	return &Outcome{
		Failure: v.failure, Deviations: c.deviations, Trace: r.trace, Steps: r.Steps, Fired: r.fired(), Shape: shape, Timeline: r.Timeline,
		Histories: v.histories, Conditions: v.conditions, Tied: r.calls.tied, Abandoned: r.Abandoned, Scripts: r.cues.noted,
		Ensemble: settings, Window: r.Window,
		Unfinished: v.unfinished, Milestones: c.milestones,
	}
}

// conclude returns the outcome once the bubble has ended. synctest panics if goroutines are left,
// and ends the caller after a data race: both become failures.
func (r *Run) conclude(o *Outcome, returned bool, panicked any) *Outcome {
	switch {
	case o == nil:
		return &Outcome{Failure: &Failure{Check: CheckProgress, Message: fmt.Sprint("the scheduler is blocked; does an invariant wait? ", panicked), Final: true}}
	case o.Failure != nil || o.Abandoned:
	case panicked != nil && r.goroutines != nil: // Only coroutines are left.
	case panicked != nil && onlyOpenDBs(r.leftovers(nil)):
	case panicked != nil:
		o.Failure = &Failure{Check: CheckGoroutines, Message: leakMessage}
		if r.Timeline != nil {
			o.Failure.Message += ":\n" + r.describeLeaks(nil)
			o.Failure.NeedsSimgo = r.leakingServices()
		}
	case !returned:
		o.Failure = &Failure{Check: CheckRace, Final: true, Message: "the race detector's report is above. " +
			"It does not know that virtual time orders goroutines: guard what is shared across a time.Sleep with an atomic or a mutex."}
	}
	return o
}

// judgeHistories checks the histories of a run that has passed so far. A history without a verdict
// fails the run, except one that injected faults left empty.
func (o *Outcome) judgeHistories() {
	for _, history := range o.Histories {
		if o.Failure != nil || o.Abandoned {
			return
		}
		result := history.Check(0) // A limit on steps: a timeout would make the search depend on the machine.
		if result.Verdict == linearizability.OK {
			continue
		}
		check := "the " + result.Model + " history is linearizable"
		if result.Verdict == linearizability.Illegal && o.Timeline == nil {
			o.Failure = &Failure{Check: check, History: history} // The explanation is costly, and only a run with a timeline needs it.
			continue
		}
		err := result.Err()
		if errors.Is(err, linearizability.ErrEmpty) && slices.ContainsFunc(o.Deviations, Deviation.IsFault) {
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
