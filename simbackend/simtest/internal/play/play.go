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
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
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
	// Deadline, unless it is zero, is when the real time is up.
	Deadline time.Time
	// Baseline is the shape of the run with no moves. It is nil until that has passed.
	Baseline *run.Shape

	identify atomic.Bool
}

// Late reports whether the deadline has passed.
func (p *Player) Late() bool { return !p.Deadline.IsZero() && time.Now().After(p.Deadline) }

// A Script makes the chooser of a run, anew each time.
type Script func() run.Chooser

// Moves is the script of the run that has these moves.
func Moves(moves []run.Move) Script { return func() run.Chooser { return run.Replay(moves) } }

// Play plays one run.
func (p *Player) Play(script Script) *run.Outcome { return p.playFairly(script, false) }

// Tell plays one run, and records its story.
func (p *Player) Tell(moves []run.Move) *run.Outcome { return p.playFairly(Moves(moves), true) }

// PlayWithin is Play for a run that counts as stuck after limit.
func (p *Player) PlayWithin(script Script, limit time.Duration) *run.Outcome {
	return p.play(script, limit, false)
}

// limitAfter is how long a run gets whose workload takes as long as shape's without faults.
func (p *Player) limitAfter(shape *run.Shape) time.Duration {
	if shape == nil {
		return p.TimeLimit
	}
	return 2*shape.Duration + 5*time.Minute
}

// playFairly gives a run that seems stuck a second chance, against the time that
// its own workload takes without faults.
func (p *Player) playFairly(script Script, told bool) *run.Outcome {
	o := p.play(script, p.limitAfter(p.Baseline), told)
	if o.Failure == nil || o.Failure.Check != run.CheckProgress || o.Failure.Final || p.Baseline == nil {
		return o
	}
	workload := Workload(o.Moves)
	if len(workload) == 0 {
		return o
	}
	own := p.play(Moves(workload), p.TimeLimit, false)
	if own.Failure != nil || own.Shape.Duration <= p.Baseline.Duration {
		return o
	}
	return p.play(Moves(o.Moves), p.limitAfter(&own.Shape), told)
}

// play starts to read goroutine ids, which is slow, only once two calls have
// needed them, and then plays that run again.
func (p *Player) play(script Script, limit time.Duration, told bool) *run.Outcome {
	for {
		spec := run.Spec{Rules: &p.Rules, Chooser: script(), Limit: limit, Armed: p.Baseline != nil && !p.Baseline.Tasks, Identify: p.identify.Load()}
		if told {
			spec.Story = &story.Story{Compared: true}
		}
		o := run.Play(p.T, spec)
		if !o.Tied || spec.Identify {
			return o
		}
		p.identify.Store(true)
	}
}

// CheckRepeatable is broken by a scenario that differs from one play to the next.
const CheckRepeatable = "the scenario does the same every time"

// Confirm plays a passing run again, and returns one that fails if they differ.
func (p *Player) Confirm(o *run.Outcome) *run.Outcome {
	if o.Failure == nil {
		if again := p.Play(Moves(o.Moves)); again.Failure != nil {
			return again
		} else if again.Trace != o.Trace && (!o.Tied || p.varies(o.Moves)) {
			o.Failure = &run.Failure{Check: CheckRepeatable}
		}
	}
	return o
}

// varies reports whether a run goes on differing. One that orders calls by
// goroutine id can differ once through no fault of the scenario's: ids come out of
// order if Go moves a goroutine to another core between two of its go statements.
func (p *Player) varies(moves []run.Move) bool {
	first := p.Play(Moves(moves)).Trace
	for range 32 {
		if p.Play(Moves(moves)).Trace != first {
			return true
		}
	}
	return false
}

// SetBaseline takes the shape of the run with no moves, which has passed. It
// stretches that over a few other workloads, so that faults reach the end of
// the longer ones.
func (p *Player) SetBaseline(shape run.Shape) {
	for i := range uint64(min(shape.Picks, 1) * 8) {
		o := p.Play(func() run.Chooser { return picker{rand.New(rand.NewPCG(0, i))} })
		if other := o.Shape; o.Failure == nil {
			shape.Orders, shape.Preemptions = max(shape.Orders, other.Orders), max(shape.Preemptions, other.Preemptions)
			shape.Faults, shape.Upkeep, shape.Idles = max(shape.Faults, other.Faults), max(shape.Upkeep, other.Upkeep), max(shape.Idles, other.Idles)
			shape.Sites = max(shape.Sites, other.Sites)
			shape.Leases, shape.OwnTimeouts = shape.Leases || other.Leases, shape.OwnTimeouts || other.OwnTimeouts
		}
	}
	p.Baseline = &shape
}

// picker makes only the scenario's own choices, at random.
type picker struct{ *rand.Rand }

func (c picker) Choose(p *run.Point) int {
	if p.Class == run.Pick {
		return c.IntN(p.N)
	}
	return 0
}

// Workload returns the moves that shape what the scenario does, rather than disturb it.
func Workload(moves []run.Move) []run.Move {
	return slices.DeleteFunc(slices.Clone(moves), func(m run.Move) bool { return !shapes(m.Class) })
}

func shapes(c run.Class) bool { return c == run.Pick || c == run.Setting }

// OnWorkload leaves every choice to rest but those of the workload of moves.
func OnWorkload(moves []run.Move, rest run.Chooser) run.Chooser {
	return split{run.Replay(Workload(moves)), rest}
}

type split struct{ workload, rest run.Chooser }

func (c split) Choose(p *run.Point) int {
	if shapes(p.Class) {
		return c.workload.Choose(p)
	}
	return c.rest.Choose(p)
}

// Variants returns the indexes of those of a kind that may be injected.
func (p *Player) Variants(kind fault.Kind) (indexes []int) {
	for i := range run.Variants {
		if v := &run.Variants[i]; v.Kind == kind && v.Within(p.Kinds) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

// Strikes returns the distinct faults among variants that can strike at a point:
// at an event those on its client, and otherwise those on any.
func Strikes(p *run.Point, variants []int) (values []int) {
	first, end := run.OwnClient, 0
	if p.Event == nil {
		first, end = 0, len(p.Run.World.Clients())
	}
	for _, variant := range variants {
		var seen []int
		for client := first; client < end; client++ {
			if s := (run.Strike{Variant: variant, Client: client}); p.CanStrike(s) {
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
