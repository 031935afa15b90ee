package recipetest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// lossesModel has a holder lose its lease in each way. Its trace and its calls must name the reason.
func lossesModel(ctx context.Context, m *modelRun) {
	const beats = 30 * time.Second
	var (
		lost                 atomic.Value
		expected, unexpected atomic.Int32
	)
	m.Heal() // Each fault here has a reason of its own.
	bare := m.Client("holder", coord.WithSessionTimeout(sessionTimeout))
	c := recipes.Traced(coord.Intercept(bare, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		for _, r := range results {
			if recipes.Expected(ctx, r.Err) {
				expected.Add(1)
			} else if r.Err != nil {
				unexpected.Add(1)
			}
		}
		return results
	}), recipes.Trace{Held: func(_ context.Context, h recipes.Hold) { lost.Store(h.Lost) }})

	latch := recipes.NewHeartbeatLatch(c, "/latch", "a", beats)
	lease := got(latch.Campaign(ctx))(m)
	m.must(same("the errors that were expected and not", []int32{expected.Load(), unexpected.Load()}, []int32{2, 0})) // The parent was missing.
	require.ErrorIs(m, errOf(recipes.NewGroup(c, "/missing").Next(ctx)), recipes.ErrNoMembers)
	require.Error(m, c.Delete(ctx, "/missing", 0))
	m.must(same("the errors that were expected and not", []int32{expected.Load(), unexpected.Load()}, []int32{3, 1}))
	waiting, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	var used []string
	traced := recipes.Traced(c, recipes.Trace{Used: func(path string, _ *recipes.Queue) { used = append(used, path) }})
	require.ErrorIs(m, errOf(recipes.NewQueue(traced, "/idle").Take(waiting)), context.DeadlineExceeded)
	require.ErrorIs(m, errOf(recipes.NewGroup(c, "/missing").Next(waiting)), context.DeadlineExceeded)
	m.refused(recipes.NewQueue(traced, "no slash").Put(ctx, nil, 0))
	require.ErrorIs(m, c.Sync(waiting), context.DeadlineExceeded)
	m.must(recipes.NewQueue(traced, "/put").Put(ctx, nil, 0), recipes.NewQueue(traced, "/with").PutWith(ctx, nil, 0))
	m.must(same("the unexpected errors, and the queues used", []any{unexpected.Load(), used}, []any{3, []string{"/idle", "/put", "/with"}}))
	time.Sleep(beats / 2)
	m.must(latch.Beat(lease))

	ways := []struct {
		name   string
		reason error
		cause  func()
	}{
		{"no beat", recipes.ErrLeaseLost, func() { time.Sleep(beats * 2 / 3); m.must(lease.Context().Err()); time.Sleep(beats / 3) }},
		{"deleted", coord.ErrNoNode, func() { m.evict(ctx, lease.Guard().Path) }},
		{"closed", coord.ErrClosed, func() { m.must(bare.Close()) }},
		{"expired", coord.ErrSessionExpired, func() {
			m.must(m.Inject(ctx, fault.Refuse("holder").For(time.Second/4)), m.Inject(ctx, fault.Expire("holder")))
		}},
		{"in doubt", coord.ErrSessionInDoubt, func() { m.must(m.Inject(ctx, fault.Partition("holder"))); time.Sleep(sessionTimeout); m.Heal() }},
	}
	way := pick(m, ways...)
	way.cause()
	settle()
	m.must(same("the loss", lost.Load(), way.name))
	for _, err := range []error{latch.Beat(lease), lease.Release(ctx)} {
		require.ErrorIs(m, err, recipes.ErrLeaseLost)
		require.ErrorIs(m, err, way.reason)
	}
	deadHolder(ctx, m)
	freedItem(ctx, m)
}

// deadHolder has a try wait for the session of a holder that has died, which on a store takes somebody's watching it.
func deadHolder(ctx context.Context, m *modelRun) {
	got(mutexAt(m.Client("dead", coord.WithSessionTimeout(10*time.Second)), lockPath)(ctx))(m)
	m.must(m.Inject(ctx, fault.CrashClient("dead")))
	time.Sleep(5 * time.Second)
	lease, err := recipes.NewMutex(m.clients[1], lockPath).TryLock(ctx)
	if onStore := errors.Is(m.PresetVersion("/missing", 0), errors.ErrUnsupported); onStore {
		m.must(err, lease.Release(ctx))
	} else {
		require.ErrorIs(m, err, recipes.ErrLocked)
	}
}

// freedItem has an operator free an item whose consumer does not hear of it. Its guard must fail once another has the item.
func freedItem(ctx context.Context, m *modelRun) {
	m.must(jobsAt(m.clients[0]).Put(ctx, nil, 0))
	first := got(jobsAt(m.Client("deaf", coord.WithSessionTimeout(40*time.Second))).Take(ctx))(m)
	m.must(m.Inject(ctx, fault.Partition("deaf")))
	m.evict(ctx, m.below(jobsPath + "/" + layout.Taken(""))[0])
	second := got(jobsAt(m.clients[0]).Take(ctx))(m)
	require.ErrorIs(m, errOf(m.clients[0].Multi(ctx, first.Guard())), coord.ErrNoNode)
	time.AfterFunc(time.Second, m.Heal)
	require.ErrorIs(m, first.Ack(ctx), recipes.ErrLeaseLost)
	m.must(second.Ack(ctx))
}

// A ledgerClient records acknowledgements outside the tree, as a client of PostgreSQL does.
type ledgerClient struct {
	coord.Coordinator
	acked sync.Map
	// failures is how many of the next questions it leaves unanswered.
	failures atomic.Int32
}

func (l *ledgerClient) Acked(_ context.Context, item string) (bool, error) {
	if l.failures.Add(-1) >= 0 {
		return false, errRefused
	}
	_, acked := l.acked.Load(item)
	return acked, nil
}

// ledgerModel has a job commit in a ledger, or try to, and then fail. One that has committed never comes again.
func ledgerModel(ctx context.Context, m *modelRun) {
	const backoff = 2 * time.Second
	ledger, retried := &ledgerClient{Coordinator: m.clients[0]}, 0
	q := recipes.NewQueue(recipes.Traced(ledger, recipes.Trace{Failed: func(context.Context, recipes.Failure) { retried++ }}), jobsPath)
	q = q.WithKey("k").WithBackoff(backoff, backoff).WithMaxDeliveries(3)
	m.must(q.Put(ctx, nil, 0))
	commitsAt, releases, failures := m.Choose(3), m.Choose(2) == 1, pick[int32](m, 0, 2)
	var (
		paths []string
		began []time.Time
	)
	stop := m.start(ctx, func(ctx context.Context) error {
		return q.Run(ctx, func(ctx context.Context, claim *recipes.Claim) error {
			paths, began = append(paths, got(claim.Pin())(m)), append(began, time.Now())
			if ledger.failures.Store(failures); len(paths) > commitsAt {
				ledger.acked.Store(paths[commitsAt], true)
			}
			if releases {
				return claim.Release(ctx)
			}
			return errDone
		})
	})
	time.Sleep(15 * time.Second)
	stop()
	m.must(same("the deliveries", paths, slices.Repeat(paths[:1], commitsAt+1)), same("the queue", got(q.Stats(ctx))(m), recipes.QueueStats{}))
	require.Empty(m, m.below(jobsPath+"/"+layout.Keys+"/"))
	if !releases {
		require.GreaterOrEqual(m, began[commitsAt].Sub(began[0]), backoff*time.Duration(commitsAt))
		require.Equal(m, commitsAt+int(min(failures, 1)), retried)
	}
}
