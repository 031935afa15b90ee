// Package play plays a scenario again and again, for a search or a shrinker.
package play

import (
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
	"github.com/paddock/paddock/simbackend/simtest/internal/timeline"
)

// A Player plays the runs of one scenario.
type Player struct {
	T     *testing.T
	Rules run.Rules
	// Kinds are the faults that may be injected.
	Kinds   []fault.Kind
	Workers int
	// TimeLimit is that of a run without random faults.
	TimeLimit time.Duration
	// Deadline, unless it is zero, is when the real time is up, and Halfway when half of it is.
	Deadline, Halfway time.Time
	// Stuck says that the run being reported does not end. The deadline then stops a play with a timeline too.
	Stuck bool
	// Baseline is the shape of the run that takes every default. It is nil until that has passed.
	Baseline *run.Shape

	identify, alone atomic.Bool
}

// Late reports whether the deadline has passed.
func (p *Player) Late() bool { return !p.Deadline.IsZero() && time.Now().After(p.Deadline) }

// A Script returns a new chooser for the same run each time, since a run may be played twice.
type Script func() run.Chooser

// Replay returns the script of the run that has these deviations.
func Replay(deviations []run.Deviation) Script {
	return func() run.Chooser { return run.Replay(deviations) }
}

// Play plays one run.
func (p *Player) Play(script Script) *run.Outcome { return p.playWithRetry(script, false) }

// PlayWithTimeline plays the run that has these deviations, and records its timeline.
func (p *Player) PlayWithTimeline(deviations []run.Deviation) *run.Outcome {
	return p.playWithRetry(Replay(deviations), true)
}

// PlayWithin is Play for a run that counts as stuck after limit.
func (p *Player) PlayWithin(script Script, limit time.Duration) *run.Outcome {
	return p.play(script, limit, false)
}

// limitAfter returns the virtual time after which a run is stuck, if its workload has that shape
// without faults.
func (p *Player) limitAfter(shape *run.Shape) time.Duration {
	if shape == nil {
		return p.TimeLimit
	}
	return 2*shape.Duration + 5*time.Minute
}

// playWithRetry plays a run. If it seems stuck, and its own workload takes longer than the
// baseline's even without faults, it is played again with more time.
func (p *Player) playWithRetry(script Script, withTimeline bool) *run.Outcome {
	o := p.play(script, p.limitAfter(p.Baseline), withTimeline)
	if o.Failure == nil || o.Failure.Check != run.CheckProgress || o.Failure.Final || o.Unfinished || p.Baseline == nil {
		return o
	}
	workload := Workload(o.Deviations)
	if len(workload) == 0 {
		return o
	}
	own := p.play(Replay(workload), p.TimeLimit, false)
	if own.Failure != nil || own.Unfinished || own.Shape.Duration <= p.Baseline.Duration {
		return o
	}
	return p.play(Replay(o.Deviations), p.limitAfter(&own.Shape), withTimeline)
}

// A run is taken for a livelock if it outlasts half of the search's time, with at least this many
// steps and a hundred times the baseline's messages. A busy machine alone cannot cause that.
const livelockSteps = 2000

// play plays a run, and again with another spec if that turns out to be needed. The first time
// that two calls can be ordered only by goroutine id, it turns on the reading of ids, which is slow.
// The first time that a run uses what runs share, it has them all play alone.
func (p *Player) play(script Script, limit time.Duration, withTimeline bool) *run.Outcome {
	for patient := false; ; {
		spec := run.Spec{
			Rules: &p.Rules, Chooser: script(), Limit: limit, Armed: p.Baseline != nil && !p.Baseline.Tasks,
			Identify: p.identify.Load(), Alone: p.alone.Load() || p.Baseline == nil || withTimeline, Patient: patient,
		}
		if withTimeline {
			spec.Timeline = &timeline.Timeline{Compared: true}
		}
		if !withTimeline || p.Stuck {
			spec.Deadline = p.Deadline
		}
		early := time.Now().Before(p.Halfway)
		o := run.Play(p.T, spec)
		if o.Unfinished && p.Baseline != nil && !withTimeline {
			if !early || o.Steps < livelockSteps || o.Shape.Faults < 100*p.Baseline.Faults {
				o.Failure, o.Abandoned = nil, true // It might yet have ended.
			}
			return o
		}
		if o.Shares {
			p.alone.Store(true)
		}
		switch {
		case o.Shares && !spec.Alone:
		case o.Tied && !spec.Identify:
			p.identify.Store(true)
		case o.Hurried && o.Failure != nil:
			patient = true
		default:
			return o
		}
	}
}

// Isolated returns the outcome of play, and makes sure that a failure is not the doing of another
// run that uses the same variables. From the first failure on, every run plays alone.
func (p *Player) Isolated(play func() *run.Outcome) *run.Outcome {
	alone := p.alone.Load()
	o := play()
	if o.Failure == nil || o.Unfinished || alone || !run.Simgo() {
		return o
	}
	p.alone.Store(true)
	return play()
}

// CheckRepeatable is broken by a scenario that differs from one play to the next.
const CheckRepeatable = "the scenario does the same every time"

// Confirm plays a passing run again, and returns one that fails if they differ.
func (p *Player) Confirm(o *run.Outcome) *run.Outcome {
	if o.Failure == nil && !o.Unfinished {
		if again := p.Play(Replay(o.Deviations)); again.Unfinished {
			return o
		} else if again.Failure != nil {
			return again
		} else if again.Trace != o.Trace && (!o.Tied || p.varies(o.Deviations)) {
			o.Failure = &run.Failure{Check: CheckRepeatable}
		}
	}
	return o
}

// varies reports whether more plays of a run differ too. One that orders calls by goroutine id can
// differ once through no fault of the scenario's: ids come out of order if Go takes a goroutine to
// another core between two of its go statements.
func (p *Player) varies(deviations []run.Deviation) bool {
	first := p.Play(Replay(deviations)).Trace
	for range 32 {
		if p.Play(Replay(deviations)).Trace != first {
			return !p.Late()
		}
	}
	return false
}

// SetBaseline sets the baseline from the shape of the default run, which has passed. If the scenario
// makes choices, it takes the largest counts of a few other workloads, so that faults reach the end
// of the longer ones. It returns the first of those that fails, or nil.
func (p *Player) SetBaseline(shape run.Shape) (failed *run.Outcome) {
	for i := range uint64(min(shape.Picks, 1) * 8) {
		o := p.Play(func() run.Chooser { return picker{rand.New(rand.NewPCG(0, i))} })
		if other := o.Shape; o.Failure == nil {
			shape.Orders, shape.Preemptions = max(shape.Orders, other.Orders), max(shape.Preemptions, other.Preemptions)
			shape.Faults, shape.Upkeep, shape.Idles = max(shape.Faults, other.Faults), max(shape.Upkeep, other.Upkeep), max(shape.Idles, other.Idles)
			shape.Sites = max(shape.Sites, other.Sites)
			shape.Leases, shape.OwnTimeouts = shape.Leases || other.Leases, shape.OwnTimeouts || other.OwnTimeouts
			shape.OwnServers = shape.OwnServers || other.OwnServers
		} else if !o.Unfinished {
			failed = o
			break
		}
	}
	p.Baseline = &shape
	return failed
}

// picker makes only the scenario's own choices, at random.
type picker struct{ *rand.Rand }

func (c picker) Choose(p *run.Point) int {
	if p.Class == run.Pick {
		return c.IntN(p.N)
	}
	return 0
}

// Workload returns the deviations that decide what the scenario does: its own choices and the
// settings.
func Workload(deviations []run.Deviation) []run.Deviation {
	return slices.DeleteFunc(slices.Clone(deviations), func(m run.Deviation) bool { return !isWorkload(m.Class) })
}

func isWorkload(c run.Class) bool { return c == run.Pick || c == run.Setting }

// OnWorkload returns a chooser that replays the workload of deviations, and leaves every other
// choice to rest.
func OnWorkload(deviations []run.Deviation, rest run.Chooser) run.Chooser {
	return split{run.Replay(Workload(deviations)), rest}
}

type split struct{ workload, rest run.Chooser }

func (c split) Choose(p *run.Point) int {
	if isWorkload(p.Class) {
		return c.workload.Choose(p)
	}
	return c.rest.Choose(p)
}

// Variants returns the indexes in run.Variants of those of a kind that may be injected.
func (p *Player) Variants(kind fault.Kind) (indexes []int) {
	for i := range run.Variants {
		if v := &run.Variants[i]; v.Kind == kind && v.Within(p.Kinds) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// Injections returns the values of the distinct faults among variants that can be injected at p: at
// an event those on its client, and otherwise those on any.
func Injections(p *run.Point, variants []int) (values []int) {
	first, end := run.OwnClient, 0
	if p.Event == nil {
		first, end = 0, len(p.Run.World.Clients())
	}
	for _, variant := range variants {
		var seen []int
		for client := first; client < end; client++ {
			if s := (run.Injection{Variant: variant, Client: client}); p.CanInject(s) {
				if server := p.ServerOf(s); server == 0 || !slices.Contains(seen, server) {
					values, seen = append(values, s.Value()), append(seen, server)
				}
			}
		}
	}
	return values
}

// First returns the lowest i below n for which try succeeds, or -1. It tries
// several at once, and returns once all that it has begun have ended.
func (p *Player) First(n int, try func(i int) bool) int {
	var next, found atomic.Int64
	found.Store(int64(n))
	var workers sync.WaitGroup
	for range min(p.Workers, n) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < found.Load() && !p.Late(); i = next.Add(1) - 1 {
				if !try(int(i)) {
					continue
				}
				for best := found.Load(); i < best && !found.CompareAndSwap(best, i); {
					best = found.Load()
				}
			}
		})
	}
	workers.Wait()
	if i := int(found.Load()); i < n {
		return i
	}
	return -1
}
