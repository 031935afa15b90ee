package recipetest

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

const delayedPath = jobsPath + "/" + layout.Delayed

// preloadNeverDue stores n delayed items in the queue at path, which no run lasts long enough to see due.
func (m *modelRun) preloadNeverDue(path string, n int) {
	for i := range n {
		m.must(m.Preload(map[string][]byte{fmt.Sprintf("%s/%s/9000000000000000-000-%036d", path, layout.Delayed, i): nil}))
	}
}

// takesNext fails unless a take gets these items, which it acknowledges.
func (m *modelRun) takesNext(ctx context.Context, take func(context.Context) (*recipes.Claim, error), items ...string) {
	for _, want := range items {
		claim := got(take(ctx))(m)
		m.must(same("the item", string(claim.Data()), want), claim.Ack(ctx))
	}
}

// delayedBacklogModel has a consumer among many delayed items. Whatever befalls it, it gets each new one on
// time. It does not list them again while it is in use, and soon after that it stops watching them.
func delayedBacklogModel(ctx context.Context, m *modelRun) {
	m.Heal()
	const backlog = 16
	m.preloadNeverDue(jobsPath, backlog)
	var (
		t      meter
		during = func([]coord.Op) {}
	)
	producer := recipes.NewQueue(m.clients[0], jobsPath)
	q := recipes.NewQueue(coord.Intercept(t.on(m.clients[1]), func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if len(ops) > 1 && ops[1].Kind == coord.OpWatch { // Something can come between the watch and the listing.
			results := next(ctx, ops[:2]...)
			during(ops)
			return append(results, next(ctx, ops[2:]...)...)
		}
		return next(ctx, ops...)
	}), jobsPath)
	delay := func(d time.Duration) { m.must(producer.PutAt(ctx, []byte("item"), 0, time.Now().Add(d))) }
	pass := func(work time.Duration) (listed bool) {
		delay(30 * time.Millisecond)
		settleBriefly()
		began, before := time.Now(), t.names.Load()
		taking, cancel := context.WithCancel(ctx)
		claim := got(q.TryTake(taking))(m)
		cancel()
		require.WithinDuration(m, began, time.Now(), slack)
		time.Sleep(work)
		m.must(claim.Ack(ctx))
		return t.names.Load()-before >= backlog+10
	}
	after := func(what string, lists bool, event func()) func() {
		return func() {
			event()
			require.True(m, !pass(0) || lists, "it has listed the delayed items after %s", what)
			pass(0)
			require.False(m, pass(0), "it keeps listing the delayed items after %s", what)
		}
	}
	inject := func(f fault.Fault) func() { return func() { m.must(m.Inject(ctx, f)); settle() } }
	after("its start", true, func() {
		require.ErrorIs(m, errOf(q.TryTake(ctx)), recipes.ErrEmpty)
		require.Empty(m, watchesOf(m.clients[1]), "a single take has left a watch")
	})()
	m.inAnyOrder(
		after("a long job", false, func() { pass(3 * time.Second) }),
		after("a short pause", false, func() { time.Sleep(800 * time.Millisecond) }),
		after("edits", false, func() {
			item := m.below(delayedPath + "/")[0]
			m.apply(ctx, coord.SetOp(item, nil, coord.AnyVersion), coord.CreateOp(item+"/notes", nil), coord.DeleteOp(item+"/notes", coord.AnyVersion))
			m.apply(ctx, coord.CreateOp(delayedPath+"/0", nil), coord.DeleteOp(delayedPath+"/0", coord.AnyVersion), coord.CreateOp(delayedPath+"/1", nil))
		}),
		after("a disconnection", true, func() {
			m.must(m.Inject(ctx, fault.Refuse("b").For(time.Second/10)))
			delay(time.Hour)
			time.Sleep(slack)
		}),
		after("an event that never comes", true, func() { // A watch does not tell of a node that may not be read.
			m.apply(ctx, coord.Op{Kind: coord.OpCreate, Path: delayedPath + "/hidden", ACL: unreadable})
			require.ErrorIs(m, callWithin(ctx, 2*time.Second, func(ctx context.Context) error { return errOf(q.TryTake(ctx)) }), recipes.ErrEmpty)
		}),
		after("an expiry", true, inject(fault.Expire("b"))),
		after("a new start", true, func() { m.must(recipes.DeleteAll(ctx, m.clients[0], jobsPath)); m.preloadNeverDue(jobsPath, backlog) }),
		after("a long pause", true, func() {
			time.Sleep(1200 * time.Millisecond)
			require.Empty(m, watchesOf(m.clients[1]))
			during = func([]coord.Op) { during = func([]coord.Op) {}; delay(time.Hour) }
		}),
	)
	time.Sleep(2 * time.Second)
	m.must(q.PutAt(ctx, nil, 0, time.Now().Add(-time.Second))) // It too looks among the delayed items.
	time.Sleep(2 * time.Second)
	require.Empty(m, watchesOf(m.clients[1]))
}

// sameMomentModel has producers delay items for one moment, with and without keys, and some only once it has passed. They
// come out in the order of their puts. One that is overdue for another moment or priority does not wait for them.
func sameMomentModel(ctx context.Context, m *modelRun) {
	producers, due := []*recipes.Queue{jobsAt(m.clients[0]), jobsAt(m.clients[1])}, time.Now().Add(5*time.Second)
	want := []string{"before", "after"}
	for i := range 9 {
		if i == 7 {
			time.Sleep(time.Until(due))
		}
		want = append(want, fmt.Sprint(i))
		m.must(pick(m, producers[0], producers[0], producers[1]).WithKey(pick(m, "", "", fmt.Sprint(i))).PutAt(ctx, fmt.Append(nil, i), 1, due))
	}
	settle()
	m.must(producers[0].PutAt(ctx, []byte("before"), 1, due.Add(-time.Second)), producers[0].PutAt(ctx, []byte("after"), 1, due.Add(time.Second/2)))
	m.must(same("the items that are yet to be moved", len(m.below(delayedPath+"/")), 9))
	m.takesNext(ctx, pick(m, producers[1].Take, producers[1].TryTake), want...)
	require.Empty(m, m.below(jobsPath+"/"+layout.Keys+"/"))
}

// contestedMoveModel has a rival get to the first of the items that are due, and then stop. A take still gets
// the best of the others, and is not kept from it by more that fall due.
func contestedMoveModel(ctx context.Context, m *modelRun) {
	m.Heal()
	producer := jobsAt(m.clients[0])
	for _, take := range []func(*recipes.Queue, context.Context) (*recipes.Claim, error){(*recipes.Queue).TryTake, (*recipes.Queue).Take} {
		due := time.Now().Add(time.Second / 2)
		for _, item := range []string{"gone", "second", "third"} {
			m.must(producer.PutAt(ctx, []byte(item), 1, due))
		}
		settle()
		first := m.below(delayedPath + "/")[0]
		q := jobsAt(around(m.clients[1], m.Choose(2) == 1, func(op coord.Op) bool { return op.Path == first }, func() { m.evict(ctx, first) }))
		began := time.Now()
		m.takesNext(ctx, func(ctx context.Context) (*recipes.Claim, error) { return take(q, ctx) }, "second", "third")
		require.WithinDuration(m, began, time.Now(), slack)
	}

	l := loser{losses: 5}
	fallDue := func() {
		m.must(producer.PutAt(ctx, nil, 1, time.Now().Add(time.Millisecond)))
		settleBriefly()
	}
	fallDue()
	m.must(producer.Put(ctx, []byte("best"), 0))
	m.takesNext(ctx, jobsAt(l.on(m.clients[1], writesTo(coord.OpDelete, delayedPath), fallDue)).Take, "best")
	require.Equal(m, 4, l.losses, "it has gone on moving items")
}

// stuckItemModel has a due item that cannot be moved, since its priority has run out of numbers. The
// others are still served, and taking them is the cure.
func stuckItemModel(ctx context.Context, m *modelRun) {
	m.Heal() // A take tries only once to delete the directory.
	q := jobsAt(m.clients[0])
	m.must(q.Put(ctx, []byte("first"), 0), q.PutAt(ctx, []byte("due"), 0, time.Now().Add(time.Second/2)))
	m.must(m.PresetCounter(jobsPath+"/"+layout.PriorityDir(0), math.MaxInt32))
	settle()
	take := pick(m, q.Take, q.TryTake)
	claim := got(take(ctx))(m)
	require.ErrorIs(m, errOf(take(ctx)), recipes.ErrSequenceExhausted)
	m.must(same("the item", string(claim.Data()), "first"), claim.Ack(ctx))
	m.takesNext(ctx, take, "due")
}
