// Package search chooses the runs of a scenario, and counts what they cover.
package search

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
)

// A Search looks for a run that fails.
type Search struct {
	// Truncated means that an exhaustive search met more events at once than a step offers.
	Truncated bool

	*play.Player
	// Budget is the most runs to play.
	Budget int
	// Progress is called after each run is counted.
	Progress func(*Tally)

	Tally
	// Found is the first run that failed, or nil.
	Found *run.Outcome

	mu    sync.Mutex
	begun int
	guide guide
}

// A Tally adds up runs.
type Tally struct {
	Runs, Steps, Inconclusive, Unfinished int
	VirtualTime                           time.Duration
	Fired                                 run.Fired
	Schedules                             map[run.Digest]struct{}

	conditions map[string]bool
}

// Count adds a run.
func (t *Tally) Count(o *run.Outcome) {
	if t.Runs++; t.Schedules == nil {
		t.Schedules, t.conditions = map[run.Digest]struct{}{}, map[string]bool{}
	}
	t.Steps += o.Steps
	t.VirtualTime += min(o.Shape.Duration, math.MaxInt64-t.VirtualTime)
	if !o.Abandoned {
		t.Schedules[o.Trace] = struct{}{}
	}
	if o.Inconclusive {
		t.Inconclusive++
	}
	if o.Unfinished {
		t.Unfinished++
	}
	for kind, n := range o.Fired {
		t.Fired[kind] += n
	}
	for name, held := range o.Conditions {
		t.conditions[name] = t.conditions[name] || held
	}
}

// Unmet returns the conditions that held in no run.
func (t *Tally) Unmet() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.conditions)), func(name string) bool { return t.conditions[name] })
}

func (s *Search) count(o *run.Outcome) {
	s.Count(o)
	s.guide.learn(o)
	s.Progress(&s.Tally)
}

// FindBaseline plays the run with no deviations and a few other workloads, and reports whether all passed.
func (s *Search) FindBaseline() bool {
	s.begun++
	o := s.Confirm(s.Play(play.Replay(nil)))
	if s.count(o); o.Failure != nil {
		s.Found = o
		return false
	}
	if s.Found = s.SetBaseline(o.Shape); s.Found != nil {
		s.count(s.Found)
	}
	return s.Found == nil
}

// batch is how many runs are drawn from what the runs before them have shown. A fixed number keeps a
// search the same on any number of workers.
const batch = 256

// Random plays the runs that seed draws, until the budget is spent.
func (s *Search) Random(seed uint64, depth int) {
	g := NewGenerator(s.Player, s.Kinds)
	for first, more := 0, true; more; first += batch {
		rare := s.guide.rare(s.Runs)
		more = s.playAll(batch, func(i int) *run.Outcome {
			i += first
			return s.Isolated(func() *run.Outcome {
				o := s.Play(func() run.Chooser {
					rng := rand.New(rand.NewPCG(seed, uint64(i)))
					if len(rare) > 0 && i%3 == 0 {
						return g.onwardFrom(rare[rng.IntN(len(rare))], rng, depth)
					}
					return g.Generate(rng, depth)
				})
				// Play some runs twice. A dependence on map order shows in about one pair in five.
				if i < 32 || i%64 == 0 {
					return s.Confirm(o)
				}
				return o
			})
		})
	}
}

// ballast makes the garbage collector run less often. A run leaves so little alive that it would
// otherwise take a sixth of the time. It is never touched, and so takes no memory.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 12<<20) })

// playAll plays runs 0 to n-1 on every worker, and reports whether all were
// played and passed. It counts them in order, up to the first that fails, so
// that the number of workers changes neither what is found nor the result.
func (s *Search) playAll(n int, playOne func(i int) *run.Outcome) bool {
	ballast()
	next, failedAt := 0, n
	take := func() (int, bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if next >= failedAt || s.begun >= s.Budget || s.Late() {
			return 0, false
		}
		next++
		s.begun++
		return next - 1, true
	}
	counted, early := 0, map[int]*run.Outcome{}
	var workers sync.WaitGroup
	for range min(s.Workers, n) {
		workers.Go(func() {
			for i, ok := take(); ok; i, ok = take() {
				o := playOne(i)
				s.mu.Lock()
				if o.Failure != nil && i < failedAt {
					failedAt, s.Found = i, o
				}
				for early[i] = o; early[counted] != nil && counted <= failedAt; counted++ {
					s.count(early[counted])
					delete(early, counted)
				}
				s.mu.Unlock()
			}
		})
	}
	workers.Wait()
	return s.Found == nil && next == n
}
