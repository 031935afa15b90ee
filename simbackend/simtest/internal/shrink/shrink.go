// Package shrink looks for the fewest moves that break the same check.
package shrink

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
	"github.com/paddock/paddock/simbackend/simtest/internal/search"
)

// A shrinker's budget is in steps, not time, so that it finds the same run on
// every machine, unless the player's deadline cuts it short.
type shrinker struct {
	*play.Player
	check  string
	best   *run.Outcome
	budget int
	// limit, if not zero, is when a run counts as stuck: soon after the best one went quiet.
	limit time.Duration
}

// Shrink returns a told run that breaks the same check as found. If the scenario
// is not repeatable, it may break another or none.
func Shrink(p *play.Player, found *run.Outcome) *run.Outcome {
	if len(found.Moves) == 0 {
		return p.Tell(nil)
	}
	// Most of a stuck run is the wait to be sure of that, which only the last needs.
	if found.Failure.Check == run.CheckProgress && p.Baseline != nil {
		limit := max(found.Shape.Quiet, p.Baseline.Duration) + 30*time.Second
		if o := p.Tell(shrink(p, found, limit)); o.Failure != nil && o.Failure.Check == found.Failure.Check {
			return o
		}
	}
	return p.Tell(shrink(p, found, 0))
}

func shrink(p *play.Player, found *run.Outcome, limit time.Duration) []run.Move {
	k := &shrinker{Player: p, check: found.Failure.Check, best: found, budget: 300_000 + 300*found.Steps, limit: limit}
	if k.check == run.CheckGoroutines || k.check == run.CheckDeadlock {
		k.budget /= 6 // Each such run may leave its goroutines behind for good.
	}
	k.prune()
	if variants, _ := k.faults(); k.size() > 1 {
		k.single(variants)
	}
	if k.size() > 2 {
		k.redraw()
	}
	k.simplify()
	if k.size() == 1 && slices.ContainsFunc(k.best.Moves, mayLoseAReply) {
		k.single(nil)
	}
	return k.best.Moves
}

// mayLoseAReply reports whether a move may be a roundabout way to do that.
func mayLoseAReply(m run.Move) bool {
	resets := []fault.Kind{fault.KindDropConnection, fault.KindRefuse, fault.KindCrashServer, fault.KindRestartServer}
	return m.Class == run.UpkeepFault || (m.Class == run.Fault && slices.Contains(resets, run.Variants[run.StrikeOf(m.Value).Variant].Kind))
}

// size counts the moves that are the search's doing rather than the workload's.
func size(moves []run.Move) int { return len(moves) - len(play.Workload(moves)) }

func (k *shrinker) size() int { return size(k.best.Moves) }

// adopt takes the first of n runs that breaks the check and is better, and
// returns its number or -1. Only the runs up to that one count against the budget.
func (k *shrinker) adopt(n int, script func(i int) play.Script, better func(*run.Outcome) bool) int {
	cost := k.best.Steps + 50
	n = min(n, k.budget/cost)
	outcomes := make([]*run.Outcome, max(n, 0))
	i := k.First(len(outcomes), func(i int) bool {
		o := k.play(script(i))
		if o.Failure != nil && (o.Failure.Final || (o.Failure.Check == k.check && better(o))) {
			outcomes[i] = o
		}
		return outcomes[i] != nil
	})
	switch {
	case i < 0:
		k.budget -= len(outcomes) * cost
	case outcomes[i].Failure.Final:
		i, k.budget = -1, 0
	default:
		k.best, k.budget = outcomes[i], k.budget-(i+1)*cost
	}
	return i
}

func (k *shrinker) play(script play.Script) *run.Outcome {
	if k.limit > 0 {
		return k.PlayWithin(script, k.limit)
	}
	return k.Play(script)
}

// adoptFewer takes the first list that breaks the check with fewer moves.
func (k *shrinker) adoptFewer(lists [][]run.Move) int {
	return k.adopt(len(lists), func(i int) play.Script { return play.Moves(lists[i]) },
		func(o *run.Outcome) bool { return len(o.Moves) < len(k.best.Moves) })
}

// prune takes moves away until none can be spared.
func (k *shrinker) prune() {
	for before := -1; before != len(k.best.Moves); {
		before = len(k.best.Moves)
		for shorter := true; shorter; {
			shorter = k.adoptFewer(k.withoutClasses()) >= 0
		}
		for chunk := max(len(k.best.Moves)/2, 1); chunk >= 1; chunk /= 2 {
			for end := len(k.best.Moves); end > 0; {
				var lists [][]run.Move
				for e := end; e > 0; e -= chunk {
					lists = append(lists, slices.Delete(slices.Clone(k.best.Moves), max(e-chunk, 0), e))
				}
				i := k.adoptFewer(lists)
				if end = min(end-(i+1)*chunk, len(k.best.Moves)); i < 0 {
					break
				}
			}
		}
	}
}

// withoutClasses returns the best moves less whole sorts of them, the most first.
func (k *shrinker) withoutClasses() (lists [][]run.Move) {
	for _, spare := range []func(run.Move) bool{
		func(m run.Move) bool { return !m.IsFault() && m.Class != run.Pick },
		func(m run.Move) bool { return m.IsReordering() || m.Class == run.Detail },
		run.Move.IsReordering,
		func(m run.Move) bool { return m.Class == run.Order },
		func(m run.Move) bool { return m.Class == run.Detail },
		run.Move.IsFault,
	} {
		fewer := slices.DeleteFunc(slices.Clone(k.best.Moves), spare)
		if len(fewer) < len(k.best.Moves) && !slices.ContainsFunc(lists, func(l []run.Move) bool { return slices.Equal(l, fewer) }) {
			lists = append(lists, fewer)
		}
	}
	return lists
}

func (k *shrinker) faults() (variants []int, kinds []fault.Kind) {
	for _, m := range k.best.Moves {
		if m.IsFault() {
			variant := run.StrikeOf(m.Value).Variant
			variants, kinds = append(variants, variant), append(kinds, run.Variants[variant].Kind)
		}
	}
	return variants, kinds
}

// single tries each of the given faults alone, and each reordering alone, at
// every point of the baseline: moves often only set the stage for one that would
// do by itself elsewhere. It tries a lost reply first, which is the easiest to follow.
func (k *shrinker) single(variants []int) {
	variants = slices.Compact(slices.Sorted(slices.Values(append(variants, k.Variants(fault.KindLoseReply)...))))
	var l *lister
	reordered := slices.ContainsFunc(k.best.Moves, run.Move.IsReordering)
	k.play(func() run.Chooser {
		l = &lister{variants: variants, reorders: reordered}
		return play.OnWorkload(k.best.Moves, l)
	})
	moves, workload := l.plainestFirst(), play.Workload(k.best.Moves)
	if k.adopt(len(moves), func(i int) play.Script { return play.Moves(append(slices.Clip(workload), moves[i])) },
		func(*run.Outcome) bool { return true }) >= 0 {
		k.prune()
	}
}

// redraw looks for the same bug afresh, with the kinds of fault that it took
// and no reordering, since a smaller run need not be part of this one.
func (k *shrinker) redraw() {
	_, kinds := k.faults()
	if len(kinds) == 0 || k.Baseline == nil {
		return
	}
	d := search.NewDealer(k.Player, kinds)
	for first := 0; first < 400 && k.size() > 2; {
		best := k.best.Moves
		i := k.adopt(400-first, func(i int) play.Script {
			return func() run.Chooser {
				rng := rand.New(rand.NewPCG(0, uint64(first+i)))
				return play.OnWorkload(best, d.Faults(rng, 2+rng.IntN(min(size(best)-2, 3))))
			}
		}, func(o *run.Outcome) bool { return size(o.Moves) < size(best) })
		if i < 0 {
			return
		}
		first += i + 1
		k.prune()
	}
}

// simplify swaps each fault for the first of the plainest ones that, in the same
// place, makes a run no longer. Those are first among the variants.
func (k *shrinker) simplify() {
	for i := range len(k.best.Moves) {
		best := k.best
		if i >= len(best.Moves) || !best.Moves[i].IsFault() {
			continue
		}
		values := k.plainer(run.StrikeOf(best.Moves[i].Value))
		k.adopt(len(values), func(j int) play.Script {
			moves := slices.Clone(best.Moves)
			moves[i].Value = values[j]
			return play.Moves(moves)
		}, func(o *run.Outcome) bool { return o.Shape.Faults <= best.Shape.Faults })
	}
	k.prune()
}

func (k *shrinker) plainer(s run.Strike) (values []int) {
	own := s.Value()
	for _, kind := range []fault.Kind{fault.KindLoseReply, fault.KindDropConnection, fault.KindDelay, fault.KindPartition, run.Variants[s.Variant].Kind} {
		for _, variant := range k.Variants(kind) {
			v := &run.Variants[variant]
			for _, reach := range []run.Reach{run.AllLinks, s.Reach} {
				value := run.Strike{Variant: variant, Reach: reach, Client: s.Client}.Value()
				if value == own {
					return values
				}
				if !v.IsJoint() && !v.Length.IsEdge() && !slices.Contains(values, value) {
					values = append(values, value)
				}
			}
		}
	}
	return values
}
