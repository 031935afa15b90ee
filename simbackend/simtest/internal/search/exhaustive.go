package search

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
)

// Bounds limit an exhaustive search.
type Bounds struct {
	Faults, Reorderings int
	// Unreduced has it play equivalent schedules too.
	Unreduced bool
}

// A branch is a schedule of the exhaustive search: its parent's, with one later choice changed. The
// root is nil.
type branch struct {
	parent              *branch
	trace               run.Digest // of the parent's run at that choice
	point               int32      // counts all choices of the run
	value               int32
	faults, reorderings int16 // spent so far
}

type tree struct {
	Bounds
	player    *play.Player
	variants  []int
	truncated atomic.Bool // a step may have had more events than it could offer

	mu      sync.Mutex
	visited map[hash]int16 // the fewest reorderings with which each state was reached
}

// Exhaustive plays every schedule within the bounds, those with fewer deviations first, and reports
// whether it has.
//
// Its default order stays with one client for as long as that has a message ready, and then takes
// the first client that has one. That order depends on the state alone. So a run is abandoned when
// it reaches a state that an earlier one reached with no more reorderings, since nothing new can
// follow.
func (s *Search) Exhaustive(bounds Bounds) (complete bool) {
	t := &tree{Bounds: bounds, player: s.Player, visited: map[hash]int16{}}
	for _, kind := range s.Kinds {
		if variants := s.Variants(kind); len(variants) > 0 {
			t.variants = append(t.variants, variants[0])
		}
	}
	var whole []*run.Outcome
	for level := []*branch{nil}; len(level) > 0; {
		next, outcomes := make([][]*branch, len(level)), make([]*run.Outcome, len(level))
		finished := s.playAll(len(level), func(i int) *run.Outcome {
			var w *branchChooser
			o := s.Play(func() run.Chooser { w = t.chooserFor(level[i]); return w })
			if next[i] = w.children; o.Failure == nil && (w.diverged || len(w.ahead) > 0) {
				o.Failure = &run.Failure{Check: play.CheckRepeatable}
			} else if !o.Abandoned && i%(len(level)/replays+1) == 0 {
				outcomes[i] = &run.Outcome{Deviations: o.Deviations, Trace: o.Trace}
			}
			return o
		})
		if !finished {
			return false
		}
		level, whole = slices.Concat(next...), append(whole, slices.DeleteFunc(outcomes, func(o *run.Outcome) bool { return o == nil })...)
	}
	s.Truncated = t.truncated.Load()
	return s.replayAll(whole) && !s.Truncated
}

// How often an exhaustive search plays its runs again, in all and at most each, to
// check that the scenario is repeatable. A range over a map of two keys takes its rarer
// order one time in eight, which a hundred plays miss once in 600,000. A large search
// needs fewer for each run, because each is checked against the run it branches from.
const (
	replays     = 1000
	replaysEach = 100
)

// replayAll plays runs that passed again, and reports whether they all did the same.
func (s *Search) replayAll(runs []*run.Outcome) bool {
	if len(runs) == 0 {
		return true
	}
	n := min(len(runs)*replaysEach, replays)
	if run.Simgo() {
		n = min(len(runs), replays) // Nothing is left to chance there.
	}
	failed := make([]*run.Outcome, n)
	i := s.First(n, func(i int) bool {
		again := *runs[i*len(runs)/n]
		failed[i] = s.Confirm(&again)
		return failed[i].Failure != nil
	})
	if i >= 0 {
		s.Found = failed[i]
	}
	return i < 0 && !s.Late()
}

// visit records a state, and reports whether it is new or was reached with fewer reorderings than
// before.
func (t *tree) visit(state hash, reorderings int16) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if best, ok := t.visited[state]; ok && best <= reorderings {
		return false
	}
	t.visited[state] = reorderings
	return true
}
