package recipetest

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// racesModel has a rival act at the one moment when that matters, which chance would rarely hit.
func racesModel(ctx context.Context, m *modelRun) {
	pick[model](m, lateWithdrawal, lateWithdrawal, replacedMember, replacedMember, waiterAtTheGate, spentKey, failedGuard)(ctx, m)
}

// around returns a client that has rival act before or after its first request that matches.
func around(c coord.Coordinator, after bool, matches func(coord.Op) bool, rival func()) coord.Coordinator {
	var struck atomic.Bool
	return coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if len(ops) == 0 || !matches(ops[0]) || struck.Swap(true) {
			return next(ctx, ops...)
		}
		if after {
			defer rival()
		} else {
			rival()
		}
		return next(ctx, ops...)
	})
}

// lateWithdrawal has a waiter at a double barrier give up just before or after the other starts their round. Both pass or neither does.
func lateWithdrawal(ctx context.Context, m *modelRun) {
	m.Heal() // With lost messages as well it may be unable to tell.
	var (
		entering [2]*future[*recipes.Participant]
		cancels  [2]func()
	)
	after := m.Choose(2) == 1
	starts := func(op coord.Op) bool {
		return len(op.Ops) > 0 && op.Ops[len(op.Ops)-1].Path == lockPath+"/"+layout.Ready
	}
	for i, c := range m.clients {
		waiting, cancel := context.WithTimeout(ctx, 5*time.Second+time.Duration(i))
		defer cancel()
		cancels[i] = cancel
		c = around(c, after, starts, func() { cancels[1-i](); settleBriefly() })
		entering[i] = begin(waiting, recipes.NewDoubleBarrier(c, lockPath, 2).Enter)
	}
	time.Sleep(5 * time.Second)
	for _, each := range entering {
		p, err := each.result()
		require.NotErrorIs(m, err, coord.ErrUnknownOutcome)
		if require.Equal(m, after, err == nil, "whether it has passed: %v", err); after {
			defer begin(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, p.Leave(ctx) })
		}
	}
}

// replacedMember has an operator delete a member's node, and another membership on that session take its id.
// The first leaves that one's node alone.
func replacedMember(ctx context.Context, m *modelRun) {
	const path = "/app/group"
	m.Heal()
	m.must(m.Preload(map[string][]byte{path: nil}))
	var second *recipes.Membership
	replace := func() {
		m.evict(ctx, path+"/a")
		second = got(recipes.NewGroup(m.clients[0], path).Join(ctx, "a", []byte("second")))(m)
	}
	if m.Choose(2) == 0 {
		c := around(m.clients[0], true, func(op coord.Op) bool { return op.Kind == coord.OpCreate }, replace)
		soon, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		require.ErrorIs(m, errOf(recipes.NewGroup(c, path).Join(soon, "a", []byte("first"))), context.DeadlineExceeded)
	} else {
		c := around(m.clients[0], false, func(op coord.Op) bool { return op.Kind == coord.OpGet && !op.Watch }, replace)
		m.must(got(recipes.NewGroup(c, path).Join(ctx, "a", []byte("first")))(m).Leave(ctx))
	}
	node, _ := m.Node(path + "/a")
	settle()
	now, _ := m.Node(path + "/a")
	m.must(same("the node", []any{string(node.Data), node.Stat.Czxid}, []any{"second", now.Stat.Czxid}), second.Leave(ctx))
}

// waiterAtTheGate has a try come while another has yet to take the permit that it has waited for.
func waiterAtTheGate(ctx context.Context, m *modelRun) {
	gate := lockPath + "/" + layout.Locks + "/" + layout.Lock.Name(strings.Repeat("0", 36)) + "0000000000"
	m.must(m.Preload(map[string][]byte{gate: nil}))
	require.ErrorIs(m, errOf(recipes.NewSemaphore(m.clients[0], lockPath, 1).TryAcquire(ctx)), recipes.ErrLocked)
	type key struct{}
	lease := got(recipes.NewSemaphore(m.clients[0], lockPath, 2).TryAcquire(context.WithValue(ctx, key{}, "value")))(m)
	m.must(same("the context's value", lease.Context().Value(key{}), "value"), lease.Release(ctx))
}

// spentKey has a put come when the item with its key has had its last delivery. That item must not absorb it.
func spentKey(ctx context.Context, m *modelRun) {
	q := jobsAt(m.clients[0]).WithKey("k")
	m.must(q.Put(ctx, []byte("spent"), 0))
	for range maxDeliveries {
		m.must(got(q.Take(ctx))(m).Release(ctx))
	}
	m.must(q.Put(ctx, []byte("new"), 0))
	claim := got(q.TryTake(ctx))(m)
	m.must(same("the item", string(claim.Data()), "new"), claim.Ack(ctx))

	id := got(q.DeadLetters(ctx))(m)[0].ID
	require.ErrorIs(m, q.WithGuard(coord.CheckOp("/gone", coord.AnyVersion)).Discard(ctx, id), recipes.ErrLeaseLost)
	m.must(q.Discard(ctx, id), q.Discard(ctx, id), same("the dead letters", len(got(q.DeadLetters(ctx))(m)), 0))
}

// failedGuard has work fail on its guard before its lease has heard of the loss. Run starts over.
func failedGuard(ctx context.Context, m *modelRun) {
	m.Heal() // A lost reply would hide the loss from the release.
	calls := 0
	err := recipes.NewMutex(m.clients[0], lockPath).Run(ctx, func(_ context.Context, lease *recipes.Lease) error {
		if calls++; calls == 1 {
			m.evict(ctx, lease.Guard().Path)
		}
		return errOf(m.clients[0].Multi(ctx, lease.Guard()))
	})
	m.must(err, same("the calls", calls, 2))
}
