package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

func (w *world) requireEmpty(q *recipes.Queue) {
	w.t.Helper()
	require.ErrorIs(w.t, onlyErr(q.TryTake(w.ctx)), recipes.ErrEmpty)
}

// withoutPersistentWatches is a client of servers that have none.
func withoutPersistentWatches(c coord.Coordinator) coord.Coordinator {
	return coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if len(ops) == 1 && ops[0].Kind == coord.OpWatch {
			return []coord.Result{{Err: errors.ErrUnsupported}}
		}
		return next(ctx, ops...)
	})
}

func TestQueueHoldsAnItemBackUntilItIsDue(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		q, began := recipes.NewQueue(w.admin, "/q"), time.Now()
		w.requireEmpty(q)
		waiter := start(w, q.Take)
		require.NoError(t, q.PutAt(w.ctx, []byte("never"), 0, time.Unix(1<<60, 0)))
		require.NoError(t, q.PutAt(w.ctx, []byte("urgent"), 0, began.Add(20*time.Second)))
		require.NoError(t, q.PutAt(w.ctx, []byte("soon"), 5, began.Add(10*time.Second)))
		require.Equal(t, "soon", string(waiter.must().Data()))
		require.WithinRange(t, time.Now(), began.Add(10*time.Second), began.Add(10*time.Second+100*everyStep))

		require.NoError(t, q.PutAt(w.ctx, []byte("overdue"), 5, time.Time{}))
		require.Equal(t, 4, start(w, q.Len).must())
		time.Sleep(10 * time.Second)
		w.finish(q, "urgent", "overdue")
		w.requireEmpty(q)
		require.Equal(t, 2, start(w, q.Len).must())
	})
}

func TestQueueSetsAnItemAsideAfterItsLastDelivery(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		q := recipes.NewQueue(w.admin, "/q").WithMaxDeliveries(2)
		w.put(7, "poison", "next")
		crashing := w.client("a")
		require.Equal(t, 1, w.take(recipes.NewQueue(crashing, "/q"), "poison").Deliveries())
		require.NoError(t, crashing.Close())
		w.awaitNoEphemerals()
		claim := w.take(q, "poison")
		require.Equal(t, 2, claim.Deliveries())
		require.NoError(t, claim.Release(w.ctx))
		w.finish(q, "next")
		require.Zero(t, start(w, q.Len).must())

		letters := start(w, q.DeadLetters).must()
		require.Len(t, letters, 1)
		id := letters[0].ID
		require.Equal(t, recipes.DeadLetter{ID: id, Data: []byte("poison"), Priority: 7, Deliveries: 2}, letters[0])
		require.NoError(t, q.Requeue(w.ctx, id))
		require.ErrorIs(t, q.Requeue(w.ctx, id), coord.ErrNoNode)
		for n := range 2 {
			claim = w.take(q, "poison")
			require.Equal(t, n+1, claim.Deliveries())
			require.NoError(t, claim.Release(w.ctx))
		}
		w.requireEmpty(q)
		require.NoError(t, q.Discard(w.ctx, start(w, q.DeadLetters).must()[0].ID))
		require.Empty(t, start(w, q.DeadLetters).must())
		require.ErrorIs(t, q.Discard(w.ctx, "../revision"), coord.ErrInvalid)
		require.ErrorIs(t, onlyErr(q.WithMaxDeliveries(0).Take(w.ctx)), coord.ErrInvalid)
	})
}

func TestQueueCountsNoDeliveryForACancelledTake(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		q, delivered := recipes.NewQueue(w.admin, "/q"), 0
		w.put(0, "job")
		for at := everyStep / 2; at < 20*everyStep; at += everyStep {
			ctx, cancel := context.WithTimeout(w.ctx, at)
			if claim, err := q.Take(ctx); err == nil {
				delivered++
				require.Equal(t, delivered, claim.Deliveries())
				require.NoError(t, claim.Release(w.ctx))
			}
			cancel()
		}
		require.Positive(t, delivered)
	})
}

func TestQueueMovesEveryItemThatItAccepts(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		const limit = 4096
		q := recipes.NewQueue(w.client("a", coord.WithMaxRequestSize(limit)), "/q").WithMaxDeliveries(1)
		for i, delay := range []time.Duration{0, time.Second} {
			size := limit
			for errors.Is(q.PutAt(w.ctx, make([]byte, size), 0, time.Now().Add(delay)), coord.ErrTooLarge) {
				size -= 8
			}
			claim := start(w, q.Take).must()
			require.NoError(t, claim.Release(w.ctx))
			w.requireEmpty(q)
			require.Len(t, start(w, q.DeadLetters).must()[i].Data, size)
		}
	})
}

func TestAckWithAppliesItsWritesExactlyIfTheItemGoes(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.put(0, "job")
		q := recipes.NewQueue(w.afterLostReply(coord.OpCreate, "/result-*", func() {}), "/q")
		err := w.take(q, "job").AckWith(w.ctx, coord.CreateOp("/early", nil), coord.CreateOp("/no/parent", nil))
		require.ErrorIs(t, err, coord.ErrNoNode)
		require.NotErrorIs(t, err, recipes.ErrLeaseLost)
		require.ErrorIs(t, w.take(q, "job").AckWith(w.ctx, coord.GetOp("/q")), coord.ErrInvalid)
		require.NoError(t, w.take(q, "job").AckWith(w.ctx, coord.CreateOp("/result-", nil, coord.Sequential)))
		require.Regexp(t, `^\[q result-\d+\]$`, fmt.Sprint(w.children("/")))
		w.requireEmpty(q)
	})
}

// KAFKA-6082
func TestDeposedLeaderCannotMakeGuardedWrites(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		lease := start(w, recipes.NewElection(w.admin, "/e", "").Campaign).must()
		value := recipes.NewValue(w.admin, "/v").WithGuard(lease.Guard())
		counter := recipes.NewCounter(w.admin, "/n").WithGuard(lease.Guard())
		q := recipes.NewQueue(w.admin, "/q").WithGuard(lease.Guard())
		writes := func() []error {
			return []error{
				onlyErr(value.Update(w.ctx, appending("x"))), onlyErr(counter.Next(w.ctx)),
				q.Put(w.ctx, []byte("job"), 0), q.PutAt(w.ctx, nil, 0, time.Now().Add(time.Hour)),
			}
		}
		require.NoError(t, errors.Join(writes()...))
		claim := w.take(q, "job")
		w.release(lease)
		letter := "000-1-" + strings.Repeat("0", 36)
		w.write("/q/dead/"+letter, "")
		for i, err := range append(writes(), claim.Ack(w.ctx), onlyErr(q.Take(w.ctx)), q.Requeue(w.ctx, letter), q.Discard(w.ctx, letter)) {
			require.ErrorIs(t, err, recipes.ErrLeaseLost, i)
		}
		require.Equal(t, "x", string(start(w, value.Get).must().Data))
		require.EqualValues(t, 1, start(w, counter.Get).must())
		require.Equal(t, 2, start(w, q.Len).must())
		require.ErrorIs(t, onlyErr(counter.WithGuard(coord.DeleteOp("/v", 0)).Next(w.ctx)), coord.ErrInvalid)
		w.awaitNoEphemerals()
	})
}

// lineUp starts n more consumers, after which so many are idle.
func (w *world) lineUp(c coord.Coordinator, n, idle int, claims chan<- *recipes.Claim) {
	for range n {
		go func() {
			if claim, err := recipes.NewQueue(c, "/q").Take(w.ctx); err == nil {
				claims <- claim
			}
		}()
	}
	w.awaitChildren("/q/idle", idle)
}

func TestDeadConsumersHoldNoItemUp(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		claims := make(chan *recipes.Claim, 30)
		w.lineUp(w.client("a", coord.WithSessionTimeout(time.Minute)), 20, 20, claims)
		w.inject(fault.Partition("a"))
		defer w.inject(fault.HealClient("a"))
		w.lineUp(w.client("b"), 3, 23, claims)
		began := time.Now()
		w.put(0, "job")
		require.NoError(t, (<-claims).Release(w.ctx))
		require.NoError(t, (<-claims).Ack(w.ctx))
		require.NoError(t, recipes.NewQueue(w.admin, "/q").PutAt(w.ctx, nil, 0, time.Now().Add(100*time.Millisecond)))
		require.NoError(t, (<-claims).Ack(w.ctx))
		require.GreaterOrEqual(t, len(w.children("/q/idle")), 20, "their session is still there")
		if w.sim != nil {
			require.Less(t, time.Since(began), 2*time.Second)
		}
	})
}

func TestIdleConsumersShareABurst(t *testing.T) {
	for _, wrap := range []func(coord.Coordinator) coord.Coordinator{func(c coord.Coordinator) coord.Coordinator { return c }, withoutPersistentWatches} {
		onSim(t, func(t *testing.T, w *world) {
			claims, jobs := make(chan *recipes.Claim, 12), numbered(10)
			w.lineUp(wrap(w.client("a", wide)), 12, 12, claims)
			w.put(0, jobs...)
			time.Sleep(200 * everyStep)
			require.Len(t, claims, len(jobs))
			var taken []string
			for range jobs {
				taken = append(taken, string((<-claims).Data()))
			}
			slices.Sort(taken)
			require.Equal(t, jobs, taken)
		})
	}
}
