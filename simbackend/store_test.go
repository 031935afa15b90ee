package simbackend_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/coordtest"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/simtest"
)

func TestConformanceOnTheStore(t *testing.T) {
	for name, opts := range map[string][]simbackend.Option{
		"three servers":     nil,
		"five slow servers": {simbackend.WithServers(5), simbackend.WithSeed(7), simbackend.WithLatency(3 * time.Millisecond)},
	} {
		t.Run(name, func(t *testing.T) {
			coordtest.TestCluster(t, func(t *testing.T, run func(*testing.T, coordtest.Cluster)) {
				synctest.Test(t, func(t *testing.T) { run(t, start(t, append(opts, simbackend.WithStore())...)) })
			}, coordtest.AccessLists)
		})
	}
}

func onStore(t *testing.T, play func(stage)) { onStage(t, play, simbackend.WithStore()) }

func (s stage) lock(c coord.Coordinator, path string) *recipes.Lease {
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	lease, err := recipes.NewMutex(c, path).Lock(ctx)
	require.NoError(s, err)
	return lease
}

// storeEffects are the effects of the faults that only a store has.
var storeEffects = map[fault.Kind]func(s stage, a coord.Coordinator){
	fault.KindRevokeLeases: func(s stage, a coord.Coordinator) {
		b, held := s.client("b", 2), s.lock(a, "/lock")
		s.inject(fault.RevokeLeases("a"))
		time.Sleep(time.Minute)
		require.NoError(s, held.Context().Err(), "a live client shows its sign again")

		s.inject(fault.Partition("a"), fault.RevokeLeases("a"))
		require.InDelta(s, 8.5, timed(func() { s.lock(b, "/lock") }).Seconds(), 0.1, "its successor waits out the grace period")
		require.Error(s, held.Context().Err())
	},
	fault.KindLagWatches: func(s stage, a coord.Coordinator) {
		_, _, watch, err := a.ExistsW(s.Context(), "/n")
		require.NoError(s, err)
		s.inject(fault.LagWatches(1).For(time.Second))
		s.create(s.client("b", 2), "/n")
		require.Equal(s, time.Second, timed(func() { require.True(s, s.sees(a, "/n")) }), "the read waits for its event")
		require.Len(s, watch, 1)
	},
	fault.KindCompact: func(s stage, a coord.Coordinator) {
		events := a.Batch(s.Context(), coord.WatchTreeOp("/"))[0].Watch
		s.inject(fault.LagWatches(1).For(time.Second))
		s.create(s.client("b", 2), "/n")
		s.inject(fault.Compact())
		require.Equal(s, coord.EventRecheck, (<-events).Type)
		require.Equal(s, coord.Stats{Reconnects: 1}, a.Stats())
	},
	fault.KindRestore: func(s stage, a coord.Coordinator) {
		b, released := s.client("b", 2), s.lock(a, "/released")
		time.Sleep(10 * time.Second)
		require.NoError(s, released.Release(s.Context()))
		lacking := s.lock(b, "/lacking")
		s.inject(fault.Restore(5 * time.Second))
		c := s.client("c", 3)
		time.Sleep(time.Second)
		require.Error(s, lacking.Context().Err(), "a lease that the backup lacks ends")
		s.lock(c, "/released")
	},
	fault.KindPromote: func(s stage, a coord.Coordinator) {
		s.create(a, "/kept")
		time.Sleep(10 * time.Second)
		s.create(a, "/lost")
		old := s.lock(s.client("b", 2), "/lock")
		s.inject(fault.Partition("b"))
		s.inject(fault.Promote(5 * time.Second))
		s.inject(fault.HealServer(fault.AllServers))
		var next *recipes.Lease
		require.GreaterOrEqual(s, timed(func() { next = s.lock(a, "/lock") }), 40*time.Second)
		require.Error(s, old.Context().Err())
		require.Greater(s, next.Token(), old.Token())
		require.Equal(s, []bool{true, false}, []bool{s.sees(a, "/kept"), s.sees(a, "/lost")})
	},
}

func TestSearchOfPromotionsFindsNoOverlapAndNoFallingToken(t *testing.T) {
	result := simtest.Explore(t, func(s *simtest.Sim) {
		var latest atomic.Pointer[recipes.Lease]
		for _, name := range []string{"a", "b", "c"} {
			s.Process(name, func(ctx context.Context, c coord.Coordinator) {
				for range 2 {
					lease, err := recipes.NewMutex(c, "/lock").Lock(ctx)
					if err != nil || lease.Context().Err() != nil {
						continue
					}
					if before := latest.Swap(lease); before != nil {
						require.Error(s, before.Context().Err(), "two leases overlap")
						require.Greater(s, lease.Token(), before.Token())
					}
					time.Sleep(4 * time.Second)
					_ = lease.Release(ctx)
				}
			})
		}
	}, simtest.WithStore(), simtest.WithPromotions(), simtest.WithFaults(fault.KindPartition, fault.KindPause, fault.KindLoseReply), simtest.WithRuns(300))
	require.Positive(t, result.Faults[fault.KindPromote])
}

func TestEachFaultOfTheStore(t *testing.T) {
	for kind, effect := range storeEffects {
		t.Run(kind.String(), func(t *testing.T) {
			onStore(t, func(s stage) { effect(s, s.client("a", 1)) })
			onStage(t, func(s stage) {
				s.client("a", 1)
				f := fault.Fault{Kind: kind, Server: 1}
				if kind == fault.KindRevokeLeases {
					f = fault.RevokeLeases("a")
				}
				require.ErrorIs(s, s.Inject(s.Context(), f), errors.ErrUnsupported)
			})
		})
	}
}

func TestDeadHoldersLockPassesInAboutATimeout(t *testing.T) {
	onStore(t, func(s stage) {
		s.lock(s.client("a", 1), "/lock")
		b := s.client("b", 2)
		time.Sleep(time.Minute)
		s.inject(fault.CrashClient("a"))
		require.InDelta(s, 11, timed(func() { s.lock(b, "/lock") }).Seconds(), 1)
	})
}

func creates(n int, opts ...coord.CreateOption) (ops []coord.Op) {
	for i := range n {
		ops = append(ops, coord.CreateOp(fmt.Sprint("/", i), make([]byte, 1000), opts...))
	}
	return ops
}

func TestTryOutwaitsADeadHolder(t *testing.T) {
	for name, try := range map[string]func(context.Context, coord.Coordinator) (*recipes.Lease, error){
		"mutex": func(ctx context.Context, c coord.Coordinator) (*recipes.Lease, error) {
			return recipes.NewMutex(c, "/l").TryLock(ctx)
		},
		"two mutexes": func(ctx context.Context, c coord.Coordinator) (*recipes.Lease, error) {
			return recipes.NewMultiMutex(c, []string{"/l", "/m"}).TryLock(ctx)
		},
		"semaphore": func(ctx context.Context, c coord.Coordinator) (*recipes.Lease, error) {
			return recipes.NewSemaphore(c, "/l", 1).TryAcquire(ctx)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStore(t, func(s stage) {
				tries := func(client string, server int, want error) float64 {
					c := s.client(client, server)
					return timed(func() {
						_, err := try(s.Context(), c)
						require.ErrorIs(s, err, want)
					}).Seconds()
				}
				tries("holder", 1, nil)
				require.Less(s, tries("early", 2, recipes.ErrLocked), 0.1, "the holder is alive")

				s.inject(fault.CrashClient("early"), fault.Partition("holder").For(2*time.Second), fault.RevokeLeases("holder"))
				require.InDelta(s, 3, tries("misled", 2, recipes.ErrLocked), 1.5, "the holder comes back")

				s.inject(fault.CrashClient("misled"), fault.CrashClient("holder"))
				time.Sleep(time.Hour)
				require.InDelta(s, 8.5, tries("late", 3, nil), 0.3, "one grace period")
			})
		})
	}
}
