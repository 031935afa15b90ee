package recipes_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
)

func (w *world) requireLocked(try acquireFunc) {
	w.t.Helper()
	_, err := try(w.ctx)
	require.ErrorIs(w.t, err, recipes.ErrLocked)
}

func idsOf(contenders []recipes.Contender) (ids []string) {
	for _, c := range contenders {
		ids = append(ids, c.ID)
	}
	return ids
}

func TestMutexListsHolderAndWaiters(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		m := recipes.NewMutex(w.client("observer"), "/l")
		require.Empty(t, start(w, m.Contenders).must())
		holder := start(w, recipes.NewMutex(w.admin, "/l", recipes.WithID("z")).TryLock).must()
		var seen []recipes.Contender
		for i, c := range []coord.Coordinator{w.client("b"), w.admin} {
			start(w, recipes.NewMutex(c, "/l", recipes.WithID("yx"[i:i+1])).Lock)
			w.eventually("the waiter is listed", func() bool {
				seen = start(w, m.Contenders).must()
				return len(seen) == i+2
			})
		}
		w.requireLocked(m.TryLock)

		listed := start(w, m.Contenders).must()
		require.Equal(t, seen, listed, "a waiter keeps the place that was listed")
		require.Equal(t, []string{"z", "y", "x"}, idsOf(listed))
		require.Equal(t, recipes.Contender{ID: "z", Path: nodeOf(holder), SessionID: w.sessionOf(w.admin).ID(), Since: w.statAt(nodeOf(holder)).Ctime}, listed[0])
		require.WithinDuration(t, time.Now(), listed[2].Since, patience)
	})
}

func TestMutexRoundTrips(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		w.write("/l", "")
		var log callLog
		m := recipes.NewMutex(coord.Intercept(w.admin, log.intercept), "/l")
		w.release(start(w, m.Lock).must())
		require.Equal(t, []string{"create+children", "delete"}, log.drain(), "uncontended")

		holder := start(w, recipes.NewMutex(w.admin, "/l").Lock).must()
		waiter := start(w, m.Lock)
		waiter.requireBlocked()
		require.Equal(t, []string{"create+children", "get+children+get"}, log.drain(), "waiting")
		w.release(holder)
		lease := waiter.must()
		require.Empty(t, log.drain(), "taking over")
		time.Sleep(time.Minute)
		require.Equal(t, []string{"get"}, log.drain(), "holding")
		w.release(lease)
	})
}

func TestMutexWorksWithOneRequestInFlight(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		m := recipes.NewMutex(w.client("a", coord.WithMaxInFlight(1)), "/a/b/c")
		holder := start(w, m.Lock).must()
		waiter := w.enqueue(m.Lock, "/a/b/c", 2)
		w.release(holder)
		w.release(waiter.must())
	})
}

func TestOversizedIDIsRefused(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		_, err := recipes.NewMutex(w.admin, "/l", recipes.WithID(strings.Repeat("x", 1<<20))).Lock(w.ctx)
		require.ErrorIs(t, err, coord.ErrTooLarge)
		require.Empty(t, w.children("/"))
	})
}

// Other versions and other libraries depend on every one of these.
func TestLockLayoutsAreCurators(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		const id = `_c_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}-`
		c, me := w.admin, recipes.WithID("mé")
		for _, layout := range []struct {
			acquire    acquireFunc
			node, data string
		}{
			{recipes.NewMutex(c, "/a/m").Lock, "/a/m/" + id + "lock-", ""},
			{recipes.NewMutex(c, "/a/n", me).Lock, "/a/n/" + id + "lock-", "mé"},
			{recipes.NewRWMutex(c, "/a/r", me).RLock, "/a/r/" + id + "__READ__", "mé"},
			{recipes.NewRWMutex(c, "/a/w", me).Lock, "/a/w/" + id + "__WRIT__", "mé"},
			{recipes.NewSemaphore(c, "/a/s", 2, me).Acquire, "/a/s/leases/" + id + "lease-", "mé"},
			{recipes.NewElection(c, "/a/e", "mé").Campaign, "/a/e/" + id + "latch-", "mé"},
			{recipes.NewHeartbeatLatch(c, "/a/h", "mé", time.Hour).Campaign, "/a/h/" + id + "latch-", "mé"},
		} {
			lease := start(w, layout.acquire).must()
			require.Regexp(t, "^"+layout.node+"0000000000$", nodeOf(lease))
			data, stat, err := c.Get(w.ctx, nodeOf(lease))
			require.NoError(t, err)
			require.Equal(t, []byte(layout.data), data) // Empty, and never nil.
			require.NotZero(t, stat.EphemeralOwner)
			w.release(lease)
		}

		s := recipes.NewSemaphore(c, "/a/s", 1)
		holder := start(w, s.Acquire).must()
		waiter := w.enqueue(s.Acquire, "/a/s/leases", 2)
		require.Regexp(t, "^"+id+`lock-\d{10}$`, w.awaitChildren("/a/s/locks", 1)[0])
		w.release(holder)
		w.release(waiter.must())
		w.awaitChildren("/", 0) // Every parent was a container.
	}, simbackend.WithServers(1))
}

// kazoo 649
func TestReadersShareAndOnlyEarlierWritersBlock(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		m := recipes.NewRWMutex(w.admin, "/l")
		first := start(w, m.Lock).must()
		w.requireLocked(m.TryRLock)
		r1 := w.enqueue(m.RLock, "/l", 2)
		r2 := w.enqueue(m.RLock, "/l", 3)
		writer := w.enqueue(m.Lock, "/l", 4)
		late := w.enqueue(m.RLock, "/l", 5)

		w.release(first)
		require.Greater(t, r1.must().Token(), first.Token())
		w.release(r2.must())
		writer.requireBlocked()
		late.requireBlocked() // A stream of readers cannot starve the writer.
		w.requireLocked(m.TryRLock)

		w.release(r1.must())
		require.Greater(t, writer.must().Token(), max(r1.must().Token(), r2.must().Token()))
		late.requireBlocked()
		w.release(writer.must())
		late.must()
		w.requireLocked(m.TryLock)
		w.release(start(w, m.TryRLock).must())
	})
}

// CURATOR-621
func TestDowngradedReaderWithATiedNumberIsHonoured(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		theirWrite, err := recipes.CreateAll(w.ctx, w.admin, "/l/_c_u-__WRIT__", nil, coord.Ephemeral|coord.Sequential)
		require.NoError(t, err)
		m := recipes.NewRWMutex(w.admin, "/l")
		reader := w.enqueue(m.RLock, "/l", 2)
		writer := w.enqueue(m.Lock, "/l", 3)

		theirRead, err := w.admin.Create(w.ctx, "/l/_c_v-__READ__0000000000", nil, coord.Ephemeral)
		require.NoError(t, err)
		require.NoError(t, w.admin.Delete(w.ctx, theirWrite, coord.AnyVersion))
		w.release(reader.must())
		writer.requireBlocked()
		require.NoError(t, w.admin.Delete(w.ctx, theirRead, coord.AnyVersion))
		writer.must()
	})
}

func TestSemaphoreGivesAnyFreedPermitToTheFirstWaiter(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		s := recipes.NewSemaphore(w.admin, "/s", 3)
		var held []*recipes.Lease
		for range 3 {
			held = append(held, start(w, s.TryAcquire).must())
		}
		w.requireLocked(s.TryAcquire)
		first := w.enqueue(s.Acquire, "/s/leases", 4)
		second := w.enqueue(s.Acquire, "/s/locks", 2)
		first.requireBlocked()

		w.release(held[1])
		require.Greater(t, first.must().Token(), held[2].Token())
		second.requireBlocked()
		w.release(held[0])
		require.Greater(t, second.must().Token(), first.must().Token())
	})
}

func TestSemaphoreNeedsAPermit(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		_, err := recipes.NewSemaphore(w.admin, "/s", 0).Acquire(w.ctx)
		require.ErrorIs(t, err, coord.ErrInvalid)
		require.ErrorContains(t, err, "at least 1")
	})
}
