package simtest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
)

// An outcome is what is known of a run once it has ended or been abandoned.
type outcome struct {
	failure      *failure
	moves        []move
	trace        digest
	steps        int
	clients      int
	fired        [len(ensemble.World{}.Fired)]int
	baseline     baseline
	story        *story
	histories    []linearizability.History
	tied         bool
	abandoned    bool
	inconclusive bool
}

// A baseline is the shape of the run with no moves, by which the others are planned.
type baseline struct {
	duration                             time.Duration
	hasTasks, hasPicks                   bool
	orderPoints, faultPoints, idlePoints int
}

const (
	checkGoroutines = "no goroutine is left"
	// The watchdog looks at every patrol whether the run has moved. A mutex is
	// blamed after two looks, and anything that might yet finish after twenty.
	patrol = 500 * time.Millisecond
)

// perform plays the run in a bubble, and watches it from outside: a bubble
// cannot notice that it is stuck, since its clock is too.
func (r *run) perform(t *testing.T) *outcome {
	done := make(chan *outcome, 1)
	go func() {
		var o *outcome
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
			r.judgeHistories(o)
			return o
		case <-watchdog.C:
		}
		if now := r.progress.Load(); now != last {
			last, still = now, 0
		} else if still++; still >= 2 {
			if f := diagnoseStall(r.goroutines(), still >= 20); f != nil && r.progress.Load() == last {
				r.mu.Lock()
				defer r.mu.Unlock()
				return &outcome{failure: f, moves: slices.Clone(r.moves), story: r.story}
			}
		}
	}
}

func (r *run) inBubble() *outcome {
	r.setUp()
	// On a goroutine of its own, which an assertion in an invariant may end.
	played := make(chan struct{})
	go func() {
		defer close(played)
		stacks.Reserve()
		r.play()
	}()
	<-played
	synctest.Wait()

	w, d := r.host.Lock(), &r.decisions
	if err := w.Ruin(); err != nil {
		r.fail("no client breaks a server", err.Error())
	} else if err := w.Check(); err != nil {
		r.fail("the simulator's own invariants", err.Error())
	}
	o := &outcome{trace: r.trace, steps: r.steps, clients: len(w.Clients()), story: r.story, tied: r.tied, abandoned: r.abandoned}
	o.fired = w.Fired
	o.fired[fault.KindHeal] = 0
	r.mu.Lock()
	o.failure, o.moves, o.histories = r.failure, r.moves, r.histories
	o.baseline = baseline{w.Now(), len(r.tasks) > 1, d.picks > 0, d.orderPoints, d.faultPoints, d.idlePoints}
	r.mu.Unlock()
	if !o.baseline.hasTasks {
		o.baseline.faultPoints, o.baseline.idlePoints = sum(d.messages), d.idles
	}
	r.host.Unlock()

	r.tearDown()
	return o
}

func sum(counts []int) (total int) {
	for _, n := range counts {
		total += n
	}
	return total
}

// conclude accounts for the ways in which synctest ends a bubble.
func (r *run) conclude(o *outcome, returned bool, panicked any) *outcome {
	switch {
	case o == nil:
		return &outcome{failure: &failure{check: checkProgress, message: fmt.Sprint("the scheduler is blocked; does an invariant wait? ", panicked), final: true}}
	case o.failure != nil || o.abandoned:
	case panicked != nil:
		o.failure = &failure{check: checkGoroutines, message: "a goroutine was still blocked after every client was closed and every context cancelled"}
		if r.story != nil {
			o.failure.message += ":\n" + r.describeLeaks()
		}
	case !returned:
		o.failure = &failure{check: "no data race", final: true, message: "the race detector's report is above. " +
			"It does not know that virtual time orders goroutines: guard what is shared across a time.Sleep with an atomic or a mutex."}
	}
	return o
}

func (r *run) judgeHistories(o *outcome) {
	for _, history := range o.histories {
		if o.failure != nil || o.abandoned {
			return
		}
		result := history.Check(10 * time.Second)
		if result.Verdict == linearizability.OK {
			continue
		}
		check := "the " + result.Model + " history is linearizable"
		if result.Verdict == linearizability.Illegal && r.story == nil {
			o.failure = &failure{check: check, history: history} // The explanation is costly, and only a told run needs it.
			continue
		}
		err := result.Err()
		if errors.Is(err, linearizability.ErrEmpty) && slices.ContainsFunc(o.moves, move.isFault) {
			o.inconclusive = true
			continue
		}
		if result.Verdict != linearizability.Illegal {
			check = "the " + result.Model + " history can be judged"
		}
		o.failure = &failure{check: check, message: err.Error(), history: history, final: errors.Is(err, linearizability.ErrTimeout)}
	}
}

// diagnoseStall explains why a bubble does not move, or returns nil if it may yet.
func diagnoseStall(goroutines []stacks.Goroutine, overdue bool) *failure {
	var locked, outside, busy *stacks.Goroutine
	for i := range goroutines {
		switch g := &goroutines[i]; {
		case strings.Contains(g.State, "(durable)"):
		case strings.Contains(g.State, "Mutex"):
			locked = g
		case strings.HasPrefix(g.State, "chan") || strings.HasPrefix(g.State, "select") || g.State == "IO wait" || g.State == "syscall":
			outside = g
		default:
			busy = g
		}
	}
	stall := func(check, format string, g *stacks.Goroutine) *failure {
		return &failure{check: check, message: fmt.Sprintf(format, g.Position()), final: true}
	}
	switch {
	case locked != nil && busy == nil && outside == nil:
		return stall("no sync.Mutex is held while waiting", "a goroutine waits at %s for a mutex whose holder is itself waiting, "+
			"so virtual time cannot pass. Unlock before you call a client or sleep, or use a channel of size 1 as the lock.", locked)
	case overdue && busy != nil:
		return stall(checkStepLimit, "the loop at %s has run for 10 s without waiting for anything, and cannot be stopped. Have it sleep or block.", busy)
	case overdue && outside != nil:
		return stall("nothing outside the simulation is waited for", "a goroutine waits at %s for a socket, or a channel made outside the scenario, "+
			"so virtual time cannot pass. Create what the scenario uses inside it.", outside)
	case overdue:
		return &failure{check: checkStepLimit, message: "the run has not moved for 10 s: does a goroutine loop on a very short timer?", final: true}
	}
	return nil
}

func (r *run) goroutines() []stacks.Goroutine { return stacks.Bubble(r.bubble.Load()).Goroutines() }

// describeLeaks lists the goroutines that an ended bubble has left.
func (r *run) describeLeaks() string {
	var lines []string
	for _, g := range r.goroutines() {
		lines = append(lines, "  "+describeWait(g))
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), "\n")
}

func describeWait(g stacks.Goroutine) string {
	what := "in " + g.Inside()
	if g.Inside() == "" {
		what = "on a " + strings.TrimSuffix(g.State, " (durable)")
	}
	return "waits " + what + " at " + g.Position()
}

// describeStuck says who has not finished, and what each is waiting for. The
// caller holds the host's lock.
func (r *run) describeStuck() string {
	if r.story == nil {
		return ""
	}
	goroutines := r.goroutines()
	lines := []string{fmt.Sprintf("still unfinished at %v of virtual time:", r.world.Now().Round(time.Second))}
	r.mu.Lock()
	for _, t := range r.tasks {
		i := slices.IndexFunc(goroutines, func(g stacks.Goroutine) bool { return g.ID == t.goroutine })
		if t.pending() && i >= 0 && (t != r.main || len(r.awaiting) == 0) {
			lines = append(lines, "  "+label(t.name)+" "+describeWait(goroutines[i]))
		}
	}
	r.mu.Unlock()
	for _, p := range r.host.Processes() {
		for _, path := range p.Driver.Watches() {
			line := fmt.Sprintf("  %s watches %q", label(p.Client.Name), path)
			_, stat, _, _ := r.world.Tree.Inspect(path)
			for _, s := range r.world.Sessions() {
				if s.ID == stat.EphemeralOwner {
					line += ", which " + label(s.Client) + " owns"
				}
			}
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}
