package recipetest

import (
	"context"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// takesModel has a queue change between two requests of one call.
var takesModel = eachOf(lostRevision, refilledPriority, sweptDirectories, freedWhileReleased, silentLedger, sharedQueue)

// lostRevision has an operator delete the revision between a take's look and its claim. It still gets the oldest item.
func lostRevision(ctx context.Context, m *modelRun) {
	m.preloadItems(140) // Too many to list again at once.
	q := jobsAt(around(m.clients[1], false, claimsAnItem, func() { m.evict(ctx, jobsPath+"/"+layout.Revision) }))
	m.must(q.Put(ctx, nil, 0)) // A put does without one.
	m.takesNext(ctx, q.Take, "0", "1")
}

// refilledPriority has a better item come just as a take deletes its empty directory. It gets that one.
func refilledPriority(ctx context.Context, m *modelRun) {
	q, dir := jobsAt(m.clients[0]), jobsPath+"/"+layout.PriorityDir(0)
	m.must(m.Preload(map[string][]byte{dir: nil}), q.Put(ctx, []byte("worse"), 1))
	c := around(m.clients[1], false, func(op coord.Op) bool { return op.Kind == coord.OpDelete }, func() { m.must(q.Put(ctx, []byte("better"), 0)) })
	m.takesNext(ctx, jobsAt(c).TryTake, "better", "worse")
}

// sweptDirectories has the servers remove an empty directory just before a failed job's item is moved there.
func sweptDirectories(ctx context.Context, m *modelRun) {
	for i, result := range []error{recipes.NoRetry(errDone), recipes.RetryAfter(nil, time.Hour)} {
		dir := jobsPath + "/" + []string{layout.Dead, layout.Delayed}[i]
		m.must(m.Preload(map[string][]byte{dir: nil}), jobsAt(m.clients[0]).Put(ctx, nil, 0))
		q := jobsAt(around(m.clients[1], false, endsAClaim, func() { m.evict(ctx, dir) }))
		m.runFor(ctx, slack, q, func(*recipes.Claim) error { return result })
		m.must(same("the queue", countsOf(got(q.Stats(ctx))(m)), [4]int{0, 0, i, 1}))
	}
}

// freedWhileReleased has an operator free an item just as its consumer gives it back. A Release says that the claim
// was lost. The delivery of an interrupted job then counts, as that of any lost claim does.
func freedWhileReleased(ctx context.Context, m *modelRun) {
	freeing := func() *recipes.Queue {
		return recipes.NewQueue(around(m.clients[1], false, endsAClaim, func() { m.freeItem(ctx) }), jobsPath)
	}
	q := recipes.NewQueue(m.clients[0], jobsPath)
	m.must(q.Put(ctx, nil, 0))
	freed := got(freeing().Take(ctx))(m)
	require.ErrorIs(m, freed.Release(ctx), recipes.ErrLeaseLost)
	require.False(m, m.exists(freed.Guard().Path), "its guard still holds")
	running, stop := context.WithCancel(ctx)
	defer stop()
	require.ErrorIs(m, freeing().Run(running, func(context.Context, *recipes.Claim) error { stop(); return errDone }), context.Canceled)
	claim := got(q.TryTake(ctx))(m)
	m.must(same("the deliveries", claim.Deliveries(), 3), claim.Ack(ctx))
}

// silentLedger has a ledger that does not answer for a while. A first delivery does not need it. A
// later one waits for it without haste, and uses up no delivery meanwhile.
func silentLedger(ctx context.Context, m *modelRun) {
	ledger := &ledgerClient{Coordinator: m.clients[1]}
	ledger.failures.Store(5)
	q, began := recipes.NewQueue(ledger, jobsPath), time.Now()
	m.must(q.Put(ctx, nil, 0), got(q.Take(ctx))(m).Release(ctx), same("the answers that it has yet to miss", ledger.failures.Load(), 5))
	claim := got(q.Take(ctx))(m)
	require.WithinRange(m, time.Now(), began.Add(time.Second/4), began.Add(5*time.Second))
	m.must(same("the deliveries and the path", []any{claim.Deliveries(), strings.HasPrefix(got(claim.Pin())(m), jobsPath)}, []any{2, true}), claim.Ack(ctx))
}

// sharedQueue has two takes on one Queue, of which one is cancelled while the other reads the
// delayed items. That one gets its item, whose age counts from when it fell due.
func sharedQueue(ctx context.Context, m *modelRun) {
	due := time.Now().Add(time.Second)
	m.must(jobsAt(m.clients[0]).PutAt(ctx, nil, 0, due))
	var q *recipes.Queue
	q = jobsAt(around(m.clients[1], false, func(op coord.Op) bool { return op.Path == delayedPath }, func() {
		require.ErrorIs(m, callWithin(ctx, 4*time.Second, func(ctx context.Context) error { return errOf(q.Take(ctx)) }), context.DeadlineExceeded)
	}))
	claim := got(q.Take(ctx))(m)
	require.WithinDuration(m, due, got(q.Stats(ctx))(m).Oldest, time.Second)
	m.must(claim.Ack(ctx))
}
