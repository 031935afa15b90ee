package simtest_test

import (
	"context"
	"errors"
	"flag"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend/simtest"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	// These tests count runs, which the caller's budget would change.
	for _, name := range []string{"PADDOCK_RUNS", "PADDOCK_TIME", "PADDOCK_SEED"} {
		if os.Getenv("DOOMED") == "" {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// find returns the failure that a search must come upon.
func find(t *testing.T, scenario simtest.Scenario, opts ...simtest.Option) *simtest.Failure {
	t.Helper()
	t.Setenv("TMPDIR", t.TempDir()) // For Porcupine's page.
	result := simtest.Find(t, scenario, opts...)
	require.NotNil(t, result.Failure, "%v", result)
	t.Log("\n", result.Failure)
	return result.Failure
}

// withoutSimgo skips a test of a limit that simgo lifts.
func withoutSimgo(t *testing.T) {
	if simtest.Simgo {
		t.Skip("simgo lifts this limit")
	}
}

// lockCycles has each named process take our Mutex so many times.
func lockCycles(cycles int, names ...string) simtest.Scenario {
	return func(s *simtest.Sim) {
		var holders []*recipes.Lease
		s.Invariant("at most one lease is live", func() error {
			live := 0
			for _, lease := range holders {
				if lease.Context().Err() == nil {
					live++
				}
			}
			if live > 1 {
				return errors.New("two are")
			}
			return nil
		})
		for _, name := range names {
			s.Process(name, func(ctx context.Context, c coord.Coordinator) {
				for range cycles {
					lease, err := recipes.NewMutex(c, "/lock").Lock(ctx)
					require.NoError(s, err)
					holders = append(holders, lease)
					_ = lease.Release(ctx) // It reports a lease that a fault has ended.
				}
			})
		}
	}
}

// blindCounter starts an increment over on any error, and so can add twice.
func blindCounter(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/n": []byte("0")}))
	history := linearizability.NewCounter(0)
	s.Check(history)
	for _, name := range []string{"a", "b"} {
		s.Process(name, func(ctx context.Context, c coord.Coordinator) {
			for call := history.Add(name, 1); ctx.Err() == nil; {
				if n, err := increment(ctx, c); err == nil {
					_, _ = call.End(n, nil)
					return
				}
			}
		})
	}
}

func increment(ctx context.Context, c coord.Coordinator) (int64, error) {
	data, stat, err := c.Get(ctx, "/n")
	if err != nil {
		return 0, err
	}
	n, _ := strconv.ParseInt(string(data), 10, 64)
	_, err = c.Set(ctx, "/n", strconv.AppendInt(nil, n+1, 10), stat.Version)
	return n + 1, err
}

// lateReader fails only if a's three writes all overtake b's one read.
func lateReader(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/n": nil}))
	b, a := s.Client("b"), s.Client("a")
	s.Go("reader", func(ctx context.Context) {
		if _, stat, err := b.Get(ctx, "/n"); err == nil {
			require.Less(s, stat.Version, int32(3))
		}
	})
	s.Go("writer", func(ctx context.Context) {
		for range 3 {
			_, _ = a.Set(ctx, "/n", nil, coord.AnyVersion)
		}
	})
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
