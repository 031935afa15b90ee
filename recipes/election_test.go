package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

func TestRunResignsWhenItsFunctionReturnsOrPanics(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		e := recipes.NewElection(w.admin, "/e", "a")
		for _, result := range []error{nil, errors.New("failed")} {
			require.Equal(t, result, e.Run(w.ctx, func(context.Context, *recipes.Lease) error {
				require.Equal(t, "a", start(w, e.Leader).must().ID)
				return result
			}))
			require.Empty(t, w.children("/e"))
		}
		require.PanicsWithValue(t, "oops", func() {
			_ = e.Run(w.ctx, func(context.Context, *recipes.Lease) error { panic("oops") })
		})
		_, err := e.Leader(w.ctx)
		require.ErrorIs(t, err, recipes.ErrNoLeader)
	})
}

func TestRunStandsAgainAfterEachKindOfLoss(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		a := w.client("a")
		var tokens []int64
		err := recipes.NewElection(a, "/e", "a").Run(w.ctx, func(ctx context.Context, lease *recipes.Lease) error {
			tokens = append(tokens, lease.Token())
			switch len(tokens) {
			case 1:
				w.inject(fault.Expire("a"))
				<-ctx.Done()
				return nil
			case 2:
				w.inject(fault.Partition("a"))
				<-ctx.Done()
				w.inject(fault.HealClient("a"))
				return ctx.Err()
			case 3: // The guard tells of this loss, perhaps before the lease knows.
				require.NoError(t, a.Delete(w.ctx, nodeOf(lease), coord.AnyVersion))
				_, err := a.Multi(w.ctx, lease.Guard())
				return err
			}
			return nil
		})
		require.NoError(t, err)
		require.Len(t, tokens, 4)
		require.IsIncreasing(t, tokens)
	})
}

func TestRunKeepsOfficeUntilItsCancelledFunctionHasReturned(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		e := recipes.NewElection(w.admin, "/e", "a")
		ctx, cancel := context.WithCancel(w.ctx)
		defer cancel()
		var rival *future[*recipes.Lease]
		err := e.Run(ctx, func(term context.Context, lease *recipes.Lease) error {
			rival = w.enqueue(e.Campaign, "/e", 2)
			cancel()
			require.Error(t, term.Err())
			rival.requireBlocked()
			return lease.Context().Err()
		})
		require.ErrorIs(t, err, context.Canceled)
		rival.must()
	})
}

func TestRunDoesNotRepeatWorkFinishedInOffice(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		terms := 0
		require.NoError(t, recipes.NewElection(w.client("a"), "/e", "a").Run(w.ctx, func(context.Context, *recipes.Lease) error {
			terms++
			w.inject(fault.Partition("a").For(3 * sessionTimeout)) // The resignation will not get through.
			return nil
		}))
		require.Equal(t, 1, terms)
	})
}

// CURATOR-3
func TestRunEndsWhenItsClientIsClosed(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		a := w.client("a")
		err := recipes.NewElection(a, "/e", "a").Run(w.ctx, func(ctx context.Context, _ *recipes.Lease) error {
			require.NoError(t, a.Close())
			return ctx.Err()
		})
		require.ErrorIs(t, err, coord.ErrClosed)
		w.awaitNoEphemerals()
	})
}

func TestObserveFollowsTheLeader(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		ctx, cancel := context.WithCancel(w.ctx)
		defer cancel()
		next, stop := iter.Pull2(recipes.NewElection(w.client("o"), "/app/e", "").Observe(ctx))
		defer stop()
		expect := func(id string, lease *recipes.Lease) {
			t.Helper()
			leader, err, _ := next()
			for lease != nil && err == nil && leader.Path == "" { // a gap between terms
				leader, err, _ = next()
			}
			require.NoError(t, err)
			require.Equal(t, id, leader.ID)
			if lease != nil {
				require.Equal(t, nodeOf(lease), leader.Path)
			}
		}
		a, b := recipes.NewElection(w.admin, "/app/e", "a"), recipes.NewElection(w.admin, "/app/e", "b")

		expect("", nil) // not even a parent
		first := start(w, a.Campaign).must()
		expect("a", first)
		second := w.enqueue(b.Campaign, "/app/e", 2)
		require.Equal(t, []string{"a", "b"}, idsOf(start(w, a.Contenders).must()))
		w.inject(fault.Expire("o")) // CURATOR-623
		w.release(first)
		expect("b", second.must())

		// CURATOR-391: while the observer is away, all is deleted and made again under the same id.
		w.inject(fault.Refuse("o"))
		require.NoError(t, recipes.DeleteAll(w.ctx, w.admin, "/app"))
		third := start(w, b.Campaign).must()
		w.inject(fault.HealClient("o"))
		expect("b", third)
		w.release(third)
		expect("", nil)

		cancel()
		_, err, _ := next()
		require.ErrorIs(t, err, context.Canceled)
		_, _, more := next()
		require.False(t, more)
	})
}

func TestObserveFreesItsWatchAndReportsABadPath(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		for _, err := range recipes.NewElection(w.admin, "/e", "").Observe(w.ctx) {
			require.NoError(t, err)
			break
		}
		w.eventually("the watch is freed", func() bool { return len(watchesOf(w.admin)) == 0 })

		var errs []error
		for _, err := range recipes.NewElection(w.admin, "e", "").Observe(w.ctx) {
			errs = append(errs, err)
		}
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[0], coord.ErrInvalid)
	})
}

func TestHungLeaderWithAHealthySessionIsReplaced(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		a := w.client("a")
		session := w.sessionOf(a)
		latch := recipes.NewHeartbeatLatch(a, "/e", "a", 500*time.Millisecond)
		hung := start(w, latch.Campaign).must()

		successor := start(w, recipes.NewElection(w.admin, "/e", "b").Campaign).must()
		require.ErrorContains(t, context.Cause(hung.Context()), "stopped beating")
		require.Greater(t, successor.Token(), hung.Token())
		require.ErrorIs(t, latch.Beat(hung), recipes.ErrLeaseLost)
		require.ErrorIs(t, hung.Release(w.ctx), recipes.ErrLeaseLost)
		require.NoError(t, session.Err())
	})
}

func TestBeatsKeepALeaderWhateverTheClocksSay(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		const timeout = time.Second
		latch := recipes.NewHeartbeatLatch(w.client("a"), "/e", "a", timeout)
		w.inject(fault.SkewClock("a", time.Hour))
		var lasted []time.Duration
		require.NoError(t, latch.Run(w.ctx, func(ctx context.Context, lease *recipes.Lease) error {
			began := time.Now()
			for range 20 {
				time.Sleep(timeout)
				if err := latch.Beat(lease); err != nil {
					return err
				}
			}
			if len(lasted) == 0 {
				<-ctx.Done()
			}
			lasted = append(lasted, time.Since(began).Round(time.Millisecond))
			return nil
		}))
		require.Equal(t, []time.Duration{21 * timeout, 20 * timeout}, lasted)
	})
}

func TestHeartbeatLatchRefusesBadArguments(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		_, err := recipes.NewHeartbeatLatch(w.admin, "/e", "a", 0).Campaign(w.ctx)
		require.ErrorIs(t, err, coord.ErrInvalid)

		latch := recipes.NewHeartbeatLatch(w.admin, "/e", "a", time.Hour)
		for _, foreign := range []*recipes.Lease{
			nil,
			start(w, recipes.NewElection(w.admin, "/e", "a").Campaign).must(),
			start(w, recipes.NewHeartbeatLatch(w.admin, "/other", "a", time.Hour).Campaign).must(),
		} {
			require.ErrorIs(t, latch.Beat(foreign), coord.ErrInvalid)
		}
	})
}

// Curator's candidates do not store the front, so the one that is there stays out of date.
func TestObserverFindsALeaderThatDoesNotStoreTheFront(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.write("/e", "front\n_c_gone-latch-0000000000\n")
		var nodes []string
		for i := range 60 {
			node, err := w.admin.Create(w.ctx, "/e/latch-", fmt.Append(nil, i), coord.Ephemeral|coord.Sequential)
			require.NoError(t, err)
			nodes = append(nodes, node)
		}
		next := pull(w, recipes.NewElection(w.admin, "/e", "").Observe)
		require.Equal(t, "0", next().ID)
		for _, node := range slices.Backward(nodes[:20]) {
			require.NoError(t, w.admin.Delete(w.ctx, node, coord.AnyVersion))
		}
		require.Equal(t, "20", next().ID)
	})
}
