package recipes_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

func (w *world) put(priority int, items ...string) {
	w.t.Helper()
	for _, item := range items {
		require.NoError(w.t, recipes.NewQueue(w.admin, "/q").Put(w.ctx, []byte(item), priority))
	}
}

// take claims an item, which must be want.
func (w *world) take(q *recipes.Queue, want string) *recipes.Claim {
	w.t.Helper()
	claim := start(w, q.Take).must()
	require.Equal(w.t, want, string(claim.Data()))
	return claim
}

func (w *world) finish(q *recipes.Queue, want ...string) {
	w.t.Helper()
	for _, item := range want {
		require.NoError(w.t, w.take(q, item).Ack(w.ctx))
	}
}

func TestQueueLayout(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		const id = `_c_[0-9a-f-]{36}`
		q := recipes.NewQueue(w.admin, "/q")
		require.NoError(t, q.Put(w.ctx, nil, 7))
		w.put(7, "job")
		require.Equal(t, []string{"priority-007", "revision"}, w.children("/q"))
		items := w.children("/q/priority-007")
		require.Regexp(t, `^\[`+id+`-item-0000000000 `+id+`-item-0000000001\]$`, fmt.Sprint(items))
		require.Equal(t, []byte{}, w.dataAt("/q/priority-007/"+items[0]), "kazoo 569")
		require.Equal(t, "job", string(w.dataAt("/q/priority-007/"+items[1])))

		claim := w.take(q, "")
		require.Regexp(t, `^\[`+id+`-claim-`+items[0]+` priority-007 revision taken-`+items[0]+`\]$`, fmt.Sprint(w.children("/q")))
		require.NoError(t, claim.Ack(w.ctx))
		require.Equal(t, []string{"priority-007", "revision"}, w.children("/q"))
		require.Equal(t, items[1:], w.children("/q/priority-007"))
	})
}

func TestQueueOrdersByPriorityThenAgeWhateverItListedBefore(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		q := recipes.NewQueue(w.admin, "/q")
		w.put(999, "last")
		w.put(10, "a", "b", "c")
		a := w.take(q, "a")
		w.put(9, "urgent")
		w.finish(q, "urgent", "b")
		require.NoError(t, a.Release(w.ctx))
		w.finish(q, "a", "c", "last")

		waiter := start(w, q.Take)
		waiter.requireBlocked()
		w.put(500, "new")
		require.Equal(t, "new", string(waiter.must().Data()))
	})
}

func TestQueueDoesNotListItsBacklogForEachTake(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		const backlog, consumers = 600, 3
		for i := range backlog {
			w.put(5, fmt.Sprint(i))
		}
		var listings atomic.Int64
		c := counting(w.admin, &listings, func(op coord.Op) bool { return op.Kind == coord.OpChildren && op.Path == "/q/priority-005" })
		var queues []*recipes.Queue
		for range consumers {
			queues = append(queues, recipes.NewQueue(c, "/q"))
		}
		for i := range backlog / 2 {
			w.put(5, "more")
			w.put(0, "urgent")
			w.finish(queues[i%consumers], "urgent", fmt.Sprint(i))
		}
		require.EqualValues(t, consumers, listings.Load())
	})
}

// CURATOR-45, KAFKA-1382
func TestQueueAppliesEachCallOnceWhicheverMessageIsLost(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		c := w.client("a")
		q := recipes.NewQueue(c, "/q")
		w.put(1, "keeps the lane")
		for _, lose := range []func(string) fault.Fault{fault.LoseReply, fault.LoseRequest} {
			next := func() { w.inject(lose("a").At(coord.OpMulti, "", 1)) }
			next()
			require.NoError(t, q.Put(w.ctx, []byte("job"), 0))
			require.Len(t, w.children("/q/priority-000"), 1)
			next()
			claim := w.take(q, "job")
			next()
			require.NoError(t, claim.Release(w.ctx))
			claim = w.take(q, "job")
			next()
			require.NoError(t, claim.Ack(w.ctx))
			require.Empty(t, w.children("/q/priority-000"))
		}
		require.GreaterOrEqual(t, c.Stats().Reconnects, 8)
		w.awaitNoEphemerals()
	})
}

// kazoo 366
func TestQueueDoesNotClaimAnItemThatAnotherHasFinished(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		slow, quick := recipes.NewQueue(w.admin, "/q"), recipes.NewQueue(w.admin, "/q")
		w.put(0, "1", "2", "3")
		w.finish(slow, "1")
		w.finish(quick, "2")
		before := w.statAt("/q").ChildVersion
		w.take(slow, "3")
		require.Equal(t, before+2, w.statAt("/q").ChildVersion, "only the claim's two nodes were ever made")
	})
}

// CURATOR-206, ZOOKEEPER-4508, etcd 11457, KAFKA-6082, zk-ruby 34
func TestQueueReturnsTheItemOfAConsumerThatIsCutOff(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.put(0, "job")
		c := w.client("a")
		stale := w.take(recipes.NewQueue(c, "/q"), "job")
		w.inject(fault.Partition("a"))
		successor := w.take(recipes.NewQueue(w.admin, "/q"), "job")
		require.Error(t, stale.Context().Err())
		require.Greater(t, successor.Token(), stale.Token())

		w.inject(fault.HealClient("a"))
		_, err := w.admin.Multi(w.ctx, stale.Guard())
		require.ErrorIs(t, err, coord.ErrNoNode)
		require.ErrorIs(t, stale.Ack(w.ctx), recipes.ErrLeaseLost)
		require.ErrorIs(t, stale.Release(w.ctx), recipes.ErrLeaseLost)
		_, err = w.admin.Multi(w.ctx, successor.Guard())
		require.NoError(t, err)
		require.NoError(t, successor.Ack(w.ctx))
	})
}

// Curator issue 692
func TestQueueClaimEndsWhenAnOperatorFreesTheItem(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.put(0, "job")
		q := recipes.NewQueue(w.admin, "/q")
		stale := w.take(q, "job")
		require.NoError(t, w.admin.Delete(w.ctx, "/q/taken-"+w.children("/q/priority-000")[0], coord.AnyVersion))
		successor := w.take(q, "job")
		w.await("the claim ends", stale.Context().Done())
		require.ErrorIs(t, stale.Release(w.ctx), recipes.ErrLeaseLost)
		require.NoError(t, successor.Ack(w.ctx))
		w.awaitNoEphemerals()
	})
}

// KAFKA-6082. The first consumer is cut off, so it cannot hear and step down.
func TestQueueFencesAFreedClaimBeforeItsSuccessorBegins(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.put(0, "job", "other")
		stale, bystander := w.take(recipes.NewQueue(w.client("a"), "/q"), "job"), w.take(recipes.NewQueue(w.admin, "/q"), "other")
		w.inject(fault.Partition("a"))
		taken := slices.DeleteFunc(w.children("/q/priority-000"), func(name string) bool { return !strings.HasSuffix(name, "-0000000000") })
		require.NoError(t, w.admin.Delete(w.ctx, "/q/taken-"+taken[0], coord.AnyVersion))

		successor := w.take(recipes.NewQueue(w.admin, "/q"), "job")
		require.ErrorIs(t, onlyErr(w.admin.Multi(w.ctx, stale.Guard())), coord.ErrNoNode)
		require.NoError(t, onlyErr(w.admin.Multi(w.ctx, successor.Guard(), bystander.Guard())))
		require.NoError(t, successor.Ack(w.ctx))
		require.NoError(t, bystander.Ack(w.ctx))
	})
}

func TestQueueClaimEndsOnlyOnce(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		w.put(0, "job")
		q := recipes.NewQueue(w.admin, "/q")
		released := w.take(q, "job")
		require.NoError(t, released.Release(w.ctx))
		require.ErrorIs(t, released.Ack(w.ctx), recipes.ErrLeaseLost)
		acked := w.take(q, "job")
		require.NoError(t, acked.Ack(acked.Context()))
		require.NoError(t, acked.Ack(w.ctx))
		require.NoError(t, acked.Release(w.ctx))
		start(w, q.Take).requireBlocked()
	})
}

// CURATOR-498, CURATOR-696
func TestQueueDoesNotAdoptItsOldSessionsClaim(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		w.put(0, "job")
		c := w.afterLostReply(coord.OpCreate, "/q/taken-*", w.outage)
		claim := w.take(recipes.NewQueue(c, "/q"), "job")
		require.Equal(t, w.sessionOf(c).ID(), w.statAt(claim.Guard().Path).EphemeralOwner)
		require.NoError(t, claim.Ack(w.ctx))
	})
}

// CURATOR-623, CURATOR-724
func TestQueueConsumerOutlastsItsSessionAndItsQueue(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		waiter := start(w, recipes.NewQueue(w.client("a"), "/q").Take)
		w.awaitChildren("/q/idle", 1)
		w.inject(fault.Expire("a"))
		waiter.requireBlocked()
		require.NoError(t, recipes.DeleteAll(w.ctx, w.admin, "/q"))
		waiter.requireBlocked()
		w.put(0, "job")
		require.Equal(t, "job", string(waiter.must().Data()))
	})
}

// CURATOR-43
func TestQueueLeavesForeignNodesAlone(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		foreign := []string{"/q", "/q/lock/x", "/q/priority-high/x", "/q/priority-000/0", "/q/priority-000/item-0000000000", "/q/queue-0000000001"}
		for _, path := range foreign {
			w.write(path, "foreign")
		}
		q := recipes.NewQueue(w.admin, "/q")
		w.put(0, "job")
		w.finish(q, "job")
		start(w, q.Take).requireBlocked()
		for _, path := range foreign {
			require.Equal(t, "foreign", string(w.dataAt(path)), path)
		}
	})
}

// kazoo 730
func TestQueueRefusesAPutOnceSequenceNumbersRunOut(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		q := recipes.NewQueue(w.admin, "/q")
		w.put(0, "first")
		require.NoError(t, w.sim.PresetCounter("/"+w.name+"/q/priority-000", math.MaxInt32-1<<21))
		w.put(0, "second")
		require.NoError(t, w.sim.PresetCounter("/"+w.name+"/q/priority-000", math.MaxInt32))
		require.ErrorIs(t, q.Put(w.ctx, nil, 0), recipes.ErrSequenceExhausted)
		w.finish(q, "first", "second")
		time.Sleep(2 * tick) // The empty lane is swept.
		w.put(0, "third")
		w.finish(q, "third")
	})
}

func TestQueueRefusesBadItems(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		q := recipes.NewQueue(w.admin, "/q")
		require.ErrorIs(t, q.Put(w.ctx, nil, -1), coord.ErrInvalid)
		require.ErrorIs(t, q.Put(w.ctx, nil, 1000), coord.ErrInvalid)
		require.ErrorIs(t, q.Put(w.ctx, make([]byte, 1<<20), 0), coord.ErrTooLarge)
		require.Empty(t, w.children("/q"))
	})
}
