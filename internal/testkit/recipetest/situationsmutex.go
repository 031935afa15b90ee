package recipetest

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/handover"
	"github.com/paddock/paddock/recipes"
)

var mutexSituations = []situation{
	{"a hand-over costs at most one round trip after the release", handOverCosts},
	{"a mutex is handed over under any access list", handOverUnderAccessLists},
	{"a waiter lists where it cannot trust a watch", handOverWithoutAWatch},
	{"a winner's write of its node may fail", failedAnnouncement},
	{"a watch beside a waiter's outlasts a reconnect", watchBesideAWaiter},
	{"a try is refused by the living, and fails on what it cannot read", refusedTry},
}

// A distantMutex is a mutex each of whose batches takes a millisecond, and is counted.
type distantMutex struct {
	*recipes.Mutex
	meter
	batches atomic.Int64
}

func newDistantMutex(c coord.Coordinator) *distantMutex {
	d := &distantMutex{}
	d.Mutex = recipes.NewMutex(coord.Intercept(d.on(c), func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if !ops[0].Watch || len(ops) > 1 { // A lone watch is not on the way to a grant.
			d.batches.Add(1)
		}
		time.Sleep(time.Millisecond)
		return next(ctx, ops...)
	}), lockPath)
	return d
}

// handOverCosts has a waiter between two holders and a follower.
func handOverCosts(ctx context.Context, m *situationRun) {
	m.must(m.Preload(map[string][]byte{lockPath: nil}))
	mutex, multi := recipes.NewMutex(m.clients[0], lockPath).Lock, recipes.NewMultiMutex(m.clients[0], []string{lockPath}).Lock
	slow := recipes.NewMutex(coord.Intercept(m.clients[0], oneByOne(800*time.Microsecond)), lockPath).Lock
	each := vary(m, []struct {
		first, second   acquireFunc
		firstHold, hold time.Duration
		batches, writes int // the waiter's, from the first release to its grant
	}{
		{mutex, mutex, time.Second, time.Second, 1, 0},
		{mutex, mutex, 2 * time.Millisecond, 0, 1, 1},
		{mutex, mutex, time.Second, 0, 2, 1}, // The line has been slow, so the waiter does not expect to win.
		{mutex, multi, time.Second, time.Second, 1, 1},
		{multi, slow, time.Second, 0, 2, 1}, // The second wins on a listing that is later than the waiter's.
	}...)
	first := got(each.first(ctx))(m)
	tokens := make(chan int64, 3)
	takeTurn := func(lock acquireFunc, hold time.Duration, granted func()) {
		go func() {
			lease := got(lock(ctx))(m)
			granted()
			tokens <- lease.Token()
			time.Sleep(hold)
			m.must(lease.Release(ctx))
		}()
		time.Sleep(1200 * time.Microsecond)
	}
	waiter := newDistantMutex(m.clients[1])
	takeTurn(each.second, each.hold, func() {})
	takeTurn(waiter.Lock, time.Second, func() {
		m.must(same("its batches and writes", []int64{waiter.batches.Load() - 1, waiter.writes.Load() - 1}, []int{each.batches, each.writes}))
	})
	takeTurn(mutex, 0, func() {})
	time.Sleep(each.firstHold - 1500*time.Microsecond)
	m.must(first.Release(ctx))
	for last := first.Token(); len(m.below(lockPath+"/")) > 0 || len(tokens) > 0; settle() {
		token := <-tokens
		require.Greater(m, token, last)
		last = token
	}
}

// handOverWithoutAWatch has a waiter that may not read its own node or the holder's, or whose watch may be restored.
func handOverWithoutAWatch(ctx context.Context, m *situationRun) {
	m.must(m.Preload(map[string][]byte{lockPath: nil}))
	var t meter
	secretive := m.patientClient("secretive", coord.WithDefaultACL(coord.WorldACL(coord.PermAll&^coord.PermRead)))
	forgetful := coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		return next(context.WithValue(ctx, handover.EndAtReconnect, nil), ops...)
	})
	pair := vary(m, [][2]coord.Coordinator{{secretive, m.clients[1]}, {m.clients[0], secretive}, {m.clients[0], forgetful}}...)
	held := got(recipes.NewMutex(pair[0], lockPath).Lock(ctx))(m)
	waiter := begin(ctx, recipes.NewMutex(t.on(pair[1]), lockPath).Lock)
	require.False(m, waiter.returned())
	require.Positive(m, t.during(func() { m.must(held.Release(ctx)); time.Sleep(time.Millisecond) }).names, "it has not listed")
	m.must(got(waiter.result())(m).Release(ctx))
}

func handOverUnderAccessLists(ctx context.Context, m *situationRun) {
	const unwritable = coord.PermAll &^ coord.PermWrite
	each := vary(m, []struct {
		acl   []coord.ACL
		lists bool
	}{
		{[]coord.ACL{coord.WorldACL(unwritable)}, true},
		{[]coord.ACL{coord.WorldACL(coord.PermAll &^ coord.PermRead)}, true},
		{[]coord.ACL{coord.WorldACL(coord.PermRead), coord.AuthACL(coord.PermAll)}, false},
		{[]coord.ACL{coord.DigestACL(coord.PermAll, "ours", "secret")}, false},
		{[]coord.ACL{coord.WorldACL(unwritable), coord.DigestACL(coord.PermAll, "ours", "another secret")}, true},
	}...)
	m.must(m.Preload(map[string][]byte{lockPath: nil}))
	var t meter
	mutex := recipes.NewMutex(t.on(m.patientClient("guarded", coord.WithDigestAuth("ours", "secret"), coord.WithDefaultACL(each.acl...))), lockPath)
	held := got(mutex.Lock(ctx))(m)
	waiters := []*future[*recipes.Lease]{begin(ctx, mutex.Lock), begin(ctx, mutex.Lock), begin(ctx, mutex.Lock)}
	for i, waiter := range waiters {
		require.False(m, waiter.returned())
		last := held
		spent := t.during(func() { m.must(held.Release(ctx)); held = got(waiter.result())(m) })
		require.Greater(m, held.Token(), last.Token())
		require.True(m, i < len(waiters)-1 || each.lists == (spent.names > 0), "whether the last hand-over lists")
	}
	m.must(held.Release(ctx))
}

// failedAnnouncement has a waiter win on a listing that shows a follower.
func failedAnnouncement(ctx context.Context, m *situationRun) {
	failure, failures := vary(m, coord.ErrUnknownOutcome, coord.ErrQuotaExceeded, coord.ErrNoNode, coord.ErrNoAuth, errRefused), 2
	if errors.Is(failure, coord.ErrNoAuth) {
		failures = math.MaxInt
	}
	c := coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		at := slices.IndexFunc(ops, func(op coord.Op) bool { return op.Kind == coord.OpSet })
		if at < 0 || failures == 0 {
			return next(ctx, ops...)
		}
		failures--
		return slices.Insert(next(ctx, slices.Delete(slices.Clone(ops), at, at+1)...), at, coord.Result{Err: failure})
	})
	mutex, other := recipes.NewMutex(c, lockPath), recipes.NewMutex(m.clients[0], lockPath)
	for round := range 2 { // The second time, the failures have passed or the mutex makes no write.
		holder := got(other.TryLock(ctx))(m)
		served := []*future[*recipes.Lease]{begin(ctx, mutex.Lock), begin(ctx, other.Lock)}
		m.must(holder.Release(ctx))
		if round == 0 && except(failure, coord.ErrNoNode, coord.ErrNoAuth) == nil { // An operator has been at its node, so it starts again.
			slices.Reverse(served)
		} else if round == 0 && errors.Is(failure, errRefused) {
			require.ErrorIs(m, errOf(served[0].result()), errRefused)
			served = served[1:]
		}
		for _, call := range served {
			lease := got(call.result())(m)
			require.Greater(m, lease.Token(), holder.Token())
			holder = lease
			m.must(lease.Release(ctx))
		}
	}
}

// watchBesideAWaiter has a caller watch the node that a waiter on its client watches too.
func watchBesideAWaiter(ctx context.Context, m *situationRun) {
	holder := got(recipes.NewMutex(m.clients[0], lockPath).Lock(ctx))(m)
	var (
		waiter *future[*recipes.Lease]
		watch  coord.Result
	)
	steps := []func(){
		func() { waiter = begin(ctx, recipes.NewMutex(m.clients[1], lockPath).Lock) },
		func() { watch = m.clients[1].Batch(ctx, coord.GetOp(holder.Guard().Path).Watched())[0] },
	}
	first := m.nextCase(2)
	steps[first]()
	steps[1-first]()
	m.must(watch.Err, m.Inject(ctx, fault.DropConnection("b")))
	settle()
	require.Empty(m, watch.Watch, "it has fired with no change")
	require.False(m, waiter.returned())
	m.must(holder.Release(ctx), got(waiter.result())(m).Release(ctx))
	require.Equal(m, coord.EventDeleted, (<-watch.Watch).Type)
}

// refusedTry has a semaphore's try meet holders of which some seem to be expiring, as on a store.
func refusedTry(ctx context.Context, m *situationRun) {
	const permits = 2
	held := []*recipes.Lease{}
	for range permits {
		held = append(held, got(recipes.NewSemaphore(m.clients[0], lockPath, permits).Acquire(ctx))(m))
	}
	expiring, refused := m.nextCase(permits+1), vary(m, 0, coord.OpExists, coord.OpGet)
	c := coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		for i, op := range ops {
			results[i].Expiring = slices.ContainsFunc(held[:expiring], func(l *recipes.Lease) bool { return l.Guard().Path == op.Path }) && results[i].Exists
			if op.Kind == refused && strings.Contains(op.Path, "lease-") {
				results[i] = coord.Result{Err: errRefused}
			}
		}
		return results
	})
	room := permits - m.nextCase(2)*(expiring%permits) // With less, the one living holder fills it.
	try := begin(ctx, recipes.NewSemaphore(c, lockPath, room).TryAcquire)
	switch {
	case refused == coord.OpExists || (refused == coord.OpGet && permits-expiring < room):
		require.ErrorIs(m, errOf(try.result()), errRefused)
	case permits-expiring >= room:
		require.ErrorIs(m, errOf(try.result()), recipes.ErrLocked)
	default:
		require.False(m, try.returned(), "it has not waited for the session to end")
		m.must(held[0].Release(ctx), got(try.result())(m).Release(ctx))
	}
	settle()
	require.Empty(m, watchesOf(m.clients[1]))
	m.must(held[0].Release(ctx), held[1].Release(ctx))
}
