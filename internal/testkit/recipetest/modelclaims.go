package recipetest

import (
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// eachOf returns a model that plays all of the given ones, each on an empty tree and with no random fault.
func eachOf(models ...model) model {
	return func(ctx context.Context, m *modelRun) {
		m.Heal()
		for _, play := range models {
			play(ctx, m)
			settle()
			for _, n := range m.Nodes() {
				require.Zero(m, n.Stat.EphemeralOwner, "%s is left", n.Path)
			}
			m.must(recipes.DeleteAll(ctx, m.clients[0], "/app"))
		}
	}
}

// claimsModel has something befall a claim while it is made or ended.
var claimsModel = eachOf(freedClaim, lateAck, freedOnItsWay, ackInTheBackground, uncountedTake, stalledTake, unsentAck, spentItem, vouchingSpare, restoredItem)

// freeItem deletes the node that keeps other consumers off the one claimed item, as an operator would.
func (m *modelRun) freeItem(ctx context.Context) {
	m.evict(ctx, m.below(jobsPath + "/" + layout.Taken(""))[0])
}

// freedClaim has an operator free an item whose consumer does not hear. That one is fenced off before the
// next begins, and however its claim then ends, it leaves the next one's alone. KAFKA-6082
func freedClaim(ctx context.Context, m *modelRun) {
	for i, end := range []func(*recipes.Claim, context.Context) error{(*recipes.Claim).Ack, (*recipes.Claim).Release, nil} {
		q := recipes.NewQueue(m.clients[i%2], jobsPath)
		c, hear := unaware(m.clients[1-i%2])
		m.must(q.Put(ctx, nil, 0))
		stale := got(recipes.NewQueue(c, jobsPath).Take(ctx))(m)
		m.freeItem(ctx)
		successor := got(q.Take(ctx))(m)
		require.ErrorIs(m, errOf(m.clients[0].Multi(ctx, stale.Guard())), coord.ErrNoNode)
		if end != nil {
			require.ErrorIs(m, end(stale, ctx), recipes.ErrLeaseLost)
		}
		hear()
		settle()
		require.Error(m, stale.Context().Err())
		m.must(successor.Context().Err(), same("its deliveries", successor.Deliveries(), 2), successor.Ack(ctx))
	}
}

// lateAck has a freed claim's Ack come between its successor's reads and the fence, and an operator delete the revision.
func lateAck(ctx context.Context, m *modelRun) {
	c, _ := unaware(m.clients[1])
	q := jobsAt(m.clients[0])
	m.must(q.Put(ctx, []byte("first"), 0), q.Put(ctx, []byte("next"), 0), q.Put(ctx, []byte("last"), 0))
	stale := got(jobsAt(c).Take(ctx))(m)
	m.freeItem(ctx)
	fences := func(op coord.Op) bool { return op.Path == stale.Guard().Path }
	m.takesNext(ctx, jobsAt(around(m.clients[0], false, fences, func() { m.must(stale.Ack(ctx)) })).Take, "next")

	claim := got(q.Take(ctx))(m)
	m.evict(ctx, jobsPath+"/"+layout.Revision)
	m.must(claim.Release(ctx))
	m.takesNext(ctx, q.TryTake, "last")
}

// freedOnItsWay has an operator free an item before a take has read it or counted its delivery, and another
// consumer claim it. The take gets the next item, and the other keeps its own.
func freedOnItsWay(ctx context.Context, m *modelRun) {
	q := jobsAt(m.clients[0])
	for i, moment := range []func(coord.Op) bool{claimsAnItem, countsADelivery} {
		m.must(q.Put(ctx, []byte("first"), 0), q.Put(ctx, []byte("second"), 0))
		var other *recipes.Claim
		m.takesNext(ctx, jobsAt(around(m.clients[1], i == 0, moment, func() {
			m.freeItem(ctx)
			other = got(q.Take(ctx))(m)
			m.must(m.clients[1].Sync(ctx))
		})).Take, "second")
		m.must(same("the other's deliveries", other.Deliveries(), 1), other.Ack(ctx))
	}
}

// ackInTheBackground has an AckWith outlive its call, whose arguments the caller then reuses.
func ackInTheBackground(ctx context.Context, m *modelRun) {
	q := jobsAt(around(m.clients[1], false, writesTo(coord.OpCreate, donePath), func() { time.Sleep(2 * time.Second) }))
	m.must(q.Put(ctx, nil, 0))
	claim, ops := got(q.Take(ctx))(m), []coord.Op{coord.CreateOp(donePath, []byte("done"))}
	data := ops[0].Data
	soon, cancel := context.WithTimeout(ctx, time.Second/4)
	defer cancel()
	err := claim.AckWith(soon, ops...)
	require.ErrorIs(m, err, coord.ErrUnknownOutcome)
	require.ErrorIs(m, err, context.DeadlineExceeded)
	copy(data, "oops")
	require.Equal(m, "oops", string(ops[0].Data), "it has changed the caller's operations")
	m.must(claim.Ack(ctx), claim.Release(ctx))
	m.must(same("what it has written", string(m.nodeAt(donePath).Data), "done"), same("the length", got(q.Len(ctx))(m), 0))
}

// ackWhenFull has the database fill. An Ack only gives something up, so it goes on once there is
// room. An AckWith is a new write, so it fails and its item goes back.
func ackWhenFull(ctx context.Context, m *modelRun) {
	q := jobsAt(m.clients[1])
	for left, ops := range [][]coord.Op{nil, {coord.CreateOp(donePath, nil)}} {
		m.must(q.Put(ctx, nil, 0))
		claim := got(q.Take(ctx))(m)
		m.must(m.Inject(ctx, fault.ExceedQuota("b").For(3*time.Second)))
		err := claim.AckWith(ctx, ops...)
		require.ErrorIs(m, err, coord.ErrQuotaExceeded)
		require.Equal(m, ops == nil, except(err, coord.ErrUnknownOutcome) == nil, "whether the outcome is unknown: %v", err)
		time.Sleep(5 * time.Second)
		m.must(same("the queue", countsOf(got(q.Stats(ctx))(m)), [4]int{left}), same("that it has written", m.exists(donePath), false))
	}
}

// uncountedTake has a take cancelled and cut off just as it counts its delivery. It hands out no item uncounted.
func uncountedTake(ctx context.Context, m *modelRun) {
	q := jobsAt(m.clients[0])
	m.must(q.Put(ctx, nil, 0))
	taking, cancel := context.WithCancel(ctx)
	defer cancel()
	c := around(m.Client("cancelled", coord.WithSessionTimeout(4*time.Second)), false, countsADelivery, func() {
		m.must(m.Inject(ctx, fault.Partition("cancelled")))
		cancel()
	})
	require.ErrorIs(m, errOf(jobsAt(c).Take(taking)), context.Canceled)
	claim := got(q.Take(ctx))(m)
	m.must(same("the deliveries", claim.Deliveries(), 1), claim.Ack(ctx), m.Inject(ctx, fault.HealClient("cancelled")))
}

// stalledTake has a take cut off while it counts its delivery, until its session is in doubt or has gone. It does not return a dead claim.
func stalledTake(ctx context.Context, m *modelRun) {
	c := m.Client("stalled", coord.WithSessionTimeout(10*time.Second))
	defer c.Close()
	for _, f := range []fault.Fault{fault.Throttle("stalled").For(13 * time.Second), fault.Expire("stalled")} {
		q := recipes.NewQueue(around(c, false, countsADelivery, func() { m.must(m.Inject(ctx, f)) }), jobsPath)
		m.must(q.Put(ctx, nil, 0))
		claim := got(q.Take(ctx))(m)
		m.must(claim.Context().Err(), claim.Ack(ctx))
	}
}

// unsentAck has a session expire, or a client close, before an Ack is sent. That says that the item may come again.
func unsentAck(ctx context.Context, m *modelRun) {
	c := m.Client("closing")
	for _, end := range []func(){func() { m.must(m.Inject(ctx, fault.Expire("closing"))); settle() }, func() { m.must(c.Close()) }} {
		q := jobsAt(around(c, false, endsAClaim, end))
		m.must(q.Put(ctx, nil, 0))
		require.ErrorIs(m, got(q.Take(ctx))(m).Ack(ctx), recipes.ErrLeaseLost)
	}
}

// losingTicket returns a client whose first transaction that ends a claim is lost on its way, just as somebody deletes its ticket.
func (m *modelRun) losingTicket(ctx context.Context, c coord.Coordinator) coord.Coordinator {
	lost := false
	return coord.Intercept(c, func(sending context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if !slices.ContainsFunc(ops, endsAClaim) || lost {
			return next(sending, ops...)
		}
		lost = true
		m.evict(ctx, ops[0].Ops[0].Path)
		return []coord.Result{{Err: coord.ErrUnknownOutcome}}
	})
}

// spentItem has a take lose its ticket or its item while it sets that aside. It tries again, and goes on to the next.
func spentItem(ctx context.Context, m *modelRun) {
	q := jobsAt(m.clients[0])
	for i, c := range []coord.Coordinator{m.losingTicket(ctx, m.clients[1]), around(m.clients[1], false, endsAClaim, func() { m.freeItem(ctx) })} {
		m.must(q.Put(ctx, nil, 0), q.Put(ctx, []byte("next"), 0), got(q.Take(ctx))(m).Release(ctx))
		m.takesNext(ctx, jobsAt(c).WithMaxDeliveries(1).TryTake, "next")
		m.must(same("the queue", countsOf(got(q.Stats(ctx))(m)), [4]int{3: i + 1}))
	}
}

// vouchingSpare has a busy consumer's Ack lost with its ticket. A spare receipt from an earlier write must not make that a success.
func vouchingSpare(ctx context.Context, m *modelRun) {
	q := jobsAt(m.losingTicket(ctx, m.clients[1]))
	for range 5 {
		m.must(q.Put(ctx, nil, 0))
	}
	require.ErrorIs(m, got(q.Take(ctx))(m).Ack(ctx), coord.ErrUnknownOutcome)
	settle()
	m.must(same("the queue", countsOf(got(q.Stats(ctx))(m)), [4]int{5}))
}

// restoredItem has items end out of order, and then a restore from a backup bring one back and end the session. Each keeps its place.
func restoredItem(ctx context.Context, m *modelRun) {
	m.preloadItems(140) // Too many to list again at once.
	q := jobsAt(m.clients[1])
	first := got(q.Take(ctx))(m)
	m.takesNext(ctx, q.Take, "1")
	m.must(first.Release(ctx))
	m.takesNext(ctx, q.Take, "0", "2")
	m.preloadItems(1)
	m.must(m.Inject(ctx, fault.Expire("b")))
	m.takesNext(ctx, q.Take, "0", "3")
}
