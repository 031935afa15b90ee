package simtest_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest"
)

func TestResultSaysWhatWasCovered(t *testing.T) {
	r := simtest.Explore(t, func(s *simtest.Sim) {
		lockCycles(2, "a", "b")(s)
		// Some faults are only for a client that holds a lease.
		if _, err := recipes.NewMutex(s.Client("holder"), "/held").Lock(s.Context()); err == nil {
			time.Sleep(5 * time.Second)
		}
	}, simtest.WithRuns(600))
	assert.Equal(t, 600, r.Runs)
	assert.Greater(t, r.Schedules, 400)
	assert.Greater(t, r.VirtualTime, time.Minute)
	assert.False(t, r.Complete)
	assert.Contains(t, r.String(), "before its budget ran out")
	want := slices.DeleteFunc(fault.Kinds(), func(k fault.Kind) bool {
		return k == fault.KindExpire || k == fault.KindStallPings || k == fault.KindExceedQuota || k == fault.KindFailLogin ||
			slices.Contains(ensemble.StoreKinds, k)
	})
	assert.ElementsMatch(t, want, slices.Collect(maps.Keys(r.Faults)))
}

func TestSearchInjectsOnlyTheFaultsGiven(t *testing.T) {
	r := simtest.Explore(t, lockCycles(1, "a", "b"), simtest.WithRuns(50), simtest.WithFaults(fault.KindPause))
	assert.Equal(t, []fault.Kind{fault.KindPause}, slices.Collect(maps.Keys(r.Faults)))
	assert.Nil(t, simtest.Find(t, blindCounter, simtest.WithRuns(100), simtest.WithFaults()).Failure)
}

func TestNoLeaseForeseesAnExpiryFromOutside(t *testing.T) {
	f := find(t, func(s *simtest.Sim) {
		holders := 0
		for _, name := range []string{"a", "b"} {
			s.Process(name, func(ctx context.Context, c coord.Coordinator) {
				lease, err := recipes.NewMutex(c, "/lock").Lock(ctx)
				require.NoError(s, err)
				holders++
				require.Equal(s, 1, holders)
				sleep(lease.Context(), time.Second)
				holders--
				_ = lease.Release(ctx)
			})
		}
	}, simtest.WithFaults(fault.KindExpire))
	assert.Equal(t, 1, f.Faults)
}

func TestEveryStrategyFindsAnOrderingBug(t *testing.T) {
	for name, opts := range map[string][]simtest.Option{
		"random":     nil,
		"PCT":        {simtest.WithPCT(1)},
		"exhaustive": {simtest.WithExhaustive(0, 1)},
	} {
		f := find(t, lateReader, append(opts, simtest.WithFaults())...)
		assert.Zero(t, f.Faults, name)
		assert.NotZero(t, f.Reorderings, name)
	}
}

func TestExhaustiveSearchKeepsToItsBounds(t *testing.T) {
	assert.True(t, simtest.Explore(t, lateReader, simtest.WithExhaustive(0, 0)).Complete)
	assert.True(t, simtest.Explore(t, blindCounter, simtest.WithExhaustive(0, 3)).Complete)
	assert.Equal(t, 1, find(t, blindCounter, simtest.WithExhaustive(1, 0)).Faults)
	assert.False(t, simtest.Explore(t, blindCounter, simtest.WithExhaustive(0, 3), simtest.WithRuns(5)).Complete)
}

var reorderings = flag.Int("reorderings", 0, "the bound of the exhaustive search of the Mutex")

func TestExhaustiveSearchOfTheMutexCompletes(t *testing.T) {
	r := simtest.Explore(t, lockCycles(1, "a", "b", "c"), simtest.WithExhaustive(1, *reorderings), simtest.WithTime(10*time.Minute))
	assert.True(t, r.Complete)
	assert.Len(t, r.Faults, len(fault.Kinds())-len(ensemble.StoreKinds)-5, "all but expiry, outages, stalled pings and a change of settings")
}

// An observed scenario reports everything that its tasks saw, in order.
type observed func(s *simtest.Sim, saw func(...any))

var smallCases = map[string]struct {
	scenario            observed
	faults, reorderings int
}{
	"racing increments": {faults: 1, reorderings: 2, scenario: func(s *simtest.Sim, saw func(...any)) {
		require.NoError(s, s.Preload(map[string][]byte{"/n": []byte("0")}))
		for _, name := range []string{"a", "b"} {
			s.Process(name, func(ctx context.Context, c coord.Coordinator) {
				n, err := increment(ctx, c)
				saw(name, n, err)
			})
		}
	}},
	"a watch, a writer and a reader": {reorderings: 100, scenario: func(s *simtest.Sim, saw func(...any)) {
		s.Process("watcher", func(ctx context.Context, c coord.Coordinator) {
			found, _, watch, _ := c.ExistsW(ctx, "/n")
			if !found {
				saw(<-watch)
			}
		})
		s.Process("writer", func(ctx context.Context, c coord.Coordinator) { saw(c.Create(ctx, "/n", nil)) })
		s.Process("reader", func(ctx context.Context, c coord.Coordinator) {
			_, _, err := c.Get(ctx, "/n")
			saw("read", err)
		})
	}},
	"a mutex": {reorderings: 3, scenario: func(s *simtest.Sim, saw func(...any)) {
		require.NoError(s, s.Preload(map[string][]byte{"/lock": nil}))
		for _, name := range []string{"a", "b"} {
			s.Process(name, func(ctx context.Context, c coord.Coordinator) {
				lease, err := recipes.NewMutex(c, "/lock").Lock(ctx)
				require.NoError(s, err)
				saw(name, lease.Token())
				saw(name, lease.Release(ctx))
			})
		}
	}},
}

// Small numbers must not cancel out in a state's hash, or a run is cut short as one that has been seen.
func TestExhaustiveSearchTellsWorkloadsApart(t *testing.T) {
	r := simtest.Explore(t, func(s *simtest.Sim) {
		for range 2 - s.Choose(2) {
			s.Choose(3)
		}
		s.Process("a", func(ctx context.Context, c coord.Coordinator) { _ = c.Sync(ctx) })
	}, simtest.WithExhaustive(0, 0), simtest.WithFaults())
	require.True(t, r.Complete)
	require.Equal(t, 3*3+3, r.Schedules)
}

func TestReductionLosesNoOutcome(t *testing.T) {
	for name, c := range smallCases {
		reducible := true
		if simtest.Simgo {
			// There are many more reorderings to choose from. With one alone, no two runs need be equivalent.
			c.reorderings = min(c.reorderings, 2-c.faults)
			reducible = c.reorderings > 1
		}
		t.Run(name, func(t *testing.T) {
			search := func(opts ...simtest.Option) (outcomes []string, runs int) {
				var mu sync.Mutex
				r := simtest.Explore(t, func(s *simtest.Sim) {
					story := ""
					c.scenario(s, func(seen ...any) { story += fmt.Sprintln(seen...) })
					s.Wait()
					if s.Context().Err() == nil { // It is not a run that the reduction cut short.
						mu.Lock()
						defer mu.Unlock()
						outcomes = append(outcomes, story)
					}
				}, append(opts, simtest.WithExhaustive(c.faults, c.reorderings), simtest.WithFaults(fault.KindLoseReply, fault.KindLoseRequest))...)
				require.True(t, r.Complete)
				slices.Sort(outcomes)
				return slices.Compact(outcomes), r.Runs
			}
			all, allRuns := search(simtest.WithoutReduction())
			reduced, reducedRuns := search()
			assert.Equal(t, all, reduced)
			assert.Greater(t, len(all), 3)
			if reducible {
				assert.Less(t, reducedRuns, allRuns)
			}
		})
	}
}
