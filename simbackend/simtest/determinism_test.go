package simtest_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend/simtest"
	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
)

// crowd runs three plain goroutines on each of two clients. Siblings begin with
// identical calls and then differ, so the trace shows who went first.
//
// It sets moved if their ids are out of order, which is the one case in which
// the plain go command cannot tell who is who.
func crowd(s *simtest.Sim, moved *atomic.Bool) {
	for _, name := range []string{"a", "b"} {
		s.Process(name, func(ctx context.Context, c coord.Coordinator) {
			var siblings sync.WaitGroup
			var ids [3]int
			for i := range ids {
				siblings.Go(func() {
					ids[i] = stacks.Self().ID
					lease, err := recipes.NewMutex(c, "/lock").Lock(ctx)
					if err != nil {
						return
					}
					_, _ = c.Create(ctx, fmt.Sprintf("/%s%d", name, i), nil)
					sleep(lease.Context(), time.Duration(i)*time.Second)
					_ = lease.Release(ctx)
				})
			}
			siblings.Wait()
			if !simtest.Simgo && !slices.IsSorted(ids[:]) {
				moved.Store(true)
			}
		})
	}
}

func TestEachOfAThousandSeedsPlaysTheSameTwice(t *testing.T) {
	const seeds = 1000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	var moved atomic.Bool
	once := simtest.Traces(t, func(s *simtest.Sim) { crowd(s, &moved) })
	play := func(seed uint64) uint64 {
		for {
			if trace := once(seed); !moved.Swap(false) {
				return trace
			}
			t.Logf("seed %d is played again, since its goroutines' ids were out of order", seed)
		}
	}
	var first [seeds]uint64
	distinct, all := map[uint64]bool{}, uint64(0)
	for seed := range uint64(seeds) {
		first[seed] = play(seed)
		distinct[first[seed]] = true
		all = all*31 + first[seed]
	}
	// The second time on another number of cores.
	runtime.GOMAXPROCS(1 + runtime.GOMAXPROCS(0)%2)
	for seed := range uint64(seeds) {
		assert.Equal(t, first[seed], play(seed), "seed %d", seed)
	}
	assert.Greater(t, len(distinct), seeds/2, "seeds must matter")
	t.Logf("%d distinct traces, which sum to %016x", len(distinct), all)
}

func TestWorkersDoNotChangeWhatIsFound(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	one := simtest.Find(t, blindCounter, simtest.WithWorkers(1), simtest.WithSeed(7))
	many := simtest.Find(t, blindCounter, simtest.WithWorkers(8), simtest.WithSeed(7))
	assert.Equal(t, one.Failure.Timeline, many.Failure.Timeline)
	one.Failure, one.Elapsed, many.Failure, many.Elapsed = nil, 0, nil, 0
	assert.Equal(t, one, many)
}

func TestEscapesFromDeterminismAreReportedAtTheFirstStepThatDiffers(t *testing.T) {
	withoutSimgo(t)
	for name, paths := range map[string]func() []string{
		"map order": func() (paths []string) {
			for path := range map[string]bool{"/x": true, "/y": true} {
				paths = append(paths, path)
			}
			return paths
		},
		"global randomness": func() []string { return []string{[]string{"/x", "/y"}[rand.IntN(2)]} },
	} {
		t.Run(name, func(t *testing.T) {
			f := find(t, func(s *simtest.Sim) {
				c := s.Client("a")
				_, err := c.Create(s.Context(), "/same", nil)
				require.NoError(s, err)
				s.Go("writer", func(ctx context.Context) {
					for _, path := range paths() {
						_, _ = c.Create(ctx, path, nil)
					}
				})
			})
			assert.Equal(t, "the scenario does the same every time", f.Check)
			assert.Contains(t, f.Message, "first differ at step 2")
			assert.Contains(t, f.Message, `a calls create "/x"`)
			assert.Contains(t, f.Message, `a calls create "/y"`)
			assert.Contains(t, f.Message, "simgo")
		})
	}
}

// Goroutines that start at different steps get their ids from whichever core
// they start on.
func TestGoroutinesOfDifferentAgesKeepTheirOrder(t *testing.T) {
	simtest.Explore(t, func(s *simtest.Sim) {
		s.Process("a", func(ctx context.Context, c coord.Coordinator) {
			var all sync.WaitGroup
			gate := make(chan struct{})
			for i := range 4 {
				all.Go(func() {
					_, _, _ = c.Exists(ctx, fmt.Sprint("/", i))
					<-gate
					_, _, _ = c.Get(ctx, "/")
					_, _, _ = c.Get(ctx, fmt.Sprint("/", i))
				})
				time.Sleep(time.Second)
				runtime.GC() // It moves goroutines between cores.
			}
			close(gate)
			all.Wait()
		})
	}, simtest.WithRuns(20), simtest.WithFaults())
}
