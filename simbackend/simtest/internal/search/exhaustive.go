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

// A branch is a schedule of the exhaustive search: its parent's, but for one
// later choice. The root is nil.
type branch struct {
	parent        *branch
	trace         run.Digest // of the parent's run at that choice
	point         int32      // counts all choices of the run
	value         int32
	faults, turns int16 // spent so far
}

type tree struct {
	Bounds
	player   *play.Player
	variants []int
	crowded  atomic.Bool // a step may have had more events than it could offer

	mu      sync.Mutex
	visited map[run.Digest]int16 // the fewest turns with which each state was reached
}

// Exhaustive plays every schedule within the bounds, those with fewer moves
// first, and reports whether it has.
//
// Its plain order stays with one client for as long as that has a message
// ready, and then takes the first client that has one. That depends on the
// state alone, so a state that was reached before, with no more of the bounds
// spent, has nothing new after it: that is the reduction.
func (s *Search) Exhaustive(bounds Bounds) (complete bool) {
	t := &tree{Bounds: bounds, player: s.Player, visited: map[run.Digest]int16{}}
	for _, kind := range s.Kinds {
		if variants := s.Variants(kind); len(variants) > 0 {
			t.variants = append(t.variants, variants[0])
		}
	}
	var whole []*run.Outcome
	for level := []*branch{nil}; len(level) > 0; {
		next, outcomes := make([][]*branch, len(level)), make([]*run.Outcome, len(level))
		finished := s.sweep(len(level), func(i int) *run.Outcome {
			var w *walker
			o := s.Play(func() run.Chooser { w = t.walk(level[i]); return w })
			if next[i] = w.children; o.Failure == nil && (w.strayed || len(w.ahead) > 0) {
				o.Failure = &run.Failure{Check: play.CheckRepeatable}
			} else if !o.Abandoned && i%(len(level)/replays+1) == 0 {
				outcomes[i] = &run.Outcome{Moves: o.Moves, Trace: o.Trace}
			}
			return o
		})
		if !finished {
			return false
		}
		level, whole = slices.Concat(next...), append(whole, slices.DeleteFunc(outcomes, func(o *run.Outcome) bool { return o == nil })...)
	}
	s.Crowded = t.crowded.Load()
	return s.replayAll(whole) && !s.Crowded
}

// A range over a map of two keys takes its rarer order one time in eight, which
// a hundred plays miss once in 600,000. In a large search there are too many runs
// for that, but there each shares most of its course with others, which is checked.
const (
	replays     = 1000
	replaysEach = 100
)

// replayAll reports whether runs that passed do the same again.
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

// visit reports whether there is anything new after a state.
func (t *tree) visit(state run.Digest, turns int16) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if best, ok := t.visited[state]; ok && best <= turns {
		return false
	}
	t.visited[state] = turns
	return true
}
