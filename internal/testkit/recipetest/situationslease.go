package recipetest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

var leaseSituations = []situation{
	{"each look at a lease asks its session", overdueLease},
	{"a lease follows a node that it may not read", unreadableLease},
	{"a node that may not be deleted is reported", undeletableLease},
	{"a lease whose node is out of reach is lost", unreachableLease},
	{"a contender that cannot look for its node makes no second one", unsettledCreate},
	{"Run begins no work once it is stopped, and releases on a panic", abortedRun},
}

// An overdueClient's sessions are in doubt once overdue is set, but like those
// of a process that has just been continued, they find out only when asked.
type (
	overdueClient struct {
		coord.Coordinator
		overdue *atomic.Bool
	}
	overdueSession struct {
		coord.Session
		overdue *atomic.Bool
	}
	overdueContext struct {
		context.Context
		cancel  context.CancelCauseFunc
		overdue *atomic.Bool
	}
)

func (c overdueClient) Session(ctx context.Context) (coord.Session, error) {
	s, err := c.Coordinator.Session(ctx)
	return overdueSession{s, c.overdue}, err
}

func (s overdueSession) Alive(ctx context.Context) (context.Context, error) {
	alive, err := s.Session.Alive(ctx)
	if err != nil {
		return nil, err
	}
	alive, cancel := context.WithCancelCause(alive)
	return overdueContext{alive, cancel, s.overdue}, nil
}

func (c overdueContext) Err() error {
	if c.overdue.Load() {
		c.cancel(coord.ErrSessionInDoubt)
	}
	return c.Context.Err()
}

// whileHolding has one kind of recipe get a lease, and calls f with the context that stands for that.
type whileHolding func(ctx context.Context, c coord.Coordinator, f func(context.Context)) error

// holdings go by the recipes' names, as a trace gives them.
var holdings = map[string]whileHolding{
	"Mutex": func(ctx context.Context, c coord.Coordinator, f func(context.Context)) error {
		lease, err := recipes.NewMutex(c, lockPath).Lock(ctx)
		if err != nil {
			return err
		}
		f(lease.Context())
		return lease.Release(ctx)
	},
	"Election": func(ctx context.Context, c coord.Coordinator, f func(context.Context)) error {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		return except(recipes.NewElection(c, lockPath, "").Run(ctx, func(term context.Context, _ *recipes.Lease) error {
			f(term)
			stop()
			return nil
		}), context.Canceled)
	},
	"Queue": func(ctx context.Context, c coord.Coordinator, f func(context.Context)) error {
		q := recipes.NewQueue(c, lockPath)
		err := q.Put(ctx, nil, 0)
		if err != nil {
			return err
		}
		claim, err := q.Take(ctx)
		if err != nil {
			return err
		}
		f(claim.Context())
		return claim.Ack(ctx)
	},
	"DoubleBarrier": func(ctx context.Context, c coord.Coordinator, f func(context.Context)) error {
		p, err := recipes.NewDoubleBarrier(c, lockPath, 1).Enter(ctx)
		if err != nil {
			return err
		}
		f(p.Context())
		return p.Leave(ctx)
	},
}

func pickHolding(m *situationRun) (recipe string, hold whileHolding) {
	recipe = vary(m, slices.Sorted(maps.Keys(holdings))...)
	return recipe, holdings[recipe]
}

func overdueLease(ctx context.Context, m *situationRun) {
	recipe, hold := pickHolding(m)
	ended := vary(m,
		func(ctx context.Context) bool { return ctx.Err() != nil },
		func(ctx context.Context) bool { return context.Cause(ctx) != nil },
		func(ctx context.Context) bool {
			select {
			case <-ctx.Done():
				return true
			default:
				return false
			}
		},
		nil, // The holder does not look before it releases.
	)
	var overdue atomic.Bool
	var derived context.Context
	err := hold(ctx, overdueClient{m.clients[1], &overdue}, func(leased context.Context) {
		settle()
		var cancel func()
		derived, cancel = context.WithCancel(leased)
		time.AfterFunc(time.Second, cancel)
		m.must(leased.Err())
		overdue.Store(true)
		require.True(m, ended == nil || ended(leased))
	})
	if recipe == "Mutex" || recipe == "DoubleBarrier" { // Run drops a loss, and an Ack may still apply.
		require.ErrorIs(m, err, recipes.ErrLeaseLost)
	}
	m.must(except(err, recipes.ErrLeaseLost))
	if ended != nil || err != nil {
		require.ErrorIs(m, context.Cause(derived), coord.ErrSessionInDoubt)
	}
	settle()
}

func unreadableLease(ctx context.Context, m *situationRun) {
	var t meter
	m.must(m.Preload(map[string][]byte{lockPath: nil}))
	c := m.patientClient("secretive", coord.WithDefaultACL(coord.WorldACL(coord.PermAll&^coord.PermRead)))
	var node string
	gone := m.nextCase(3)
	if gone > 0 { // The node goes between the refusal and the listing, and its parent may too.
		c = around(c, false, func(op coord.Op) bool { return op.Kind == coord.OpChildren && op.Watch }, func() {
			m.apply(ctx, []coord.Op{removeOp(node), removeOp(lockPath)}[:gone]...)
		})
	}
	lease := got(leaderAt(t.on(c), lockPath)(ctx))(m)
	node = lease.Guard().Path
	if settle(); gone == 0 {
		m.apply(ctx, coord.CreateOp(lockPath+"/notes", nil))
		settle()
		m.must(lease.Context().Err(), same("the requests while it holds", t.during(settle).requests, 0))
		m.evict(ctx, node)
		settle()
	}
	require.ErrorIs(m, context.Cause(lease.Context()), coord.ErrNoNode)
	require.ErrorIs(m, lease.Release(ctx), recipes.ErrLeaseLost)
}

func undeletableLease(ctx context.Context, m *situationRun) {
	m.apply(ctx, coord.CreateOp("/kept", nil, coord.NodeACL(coord.WorldACL(coord.PermRead|coord.PermCreate))))
	mutex := recipes.NewMutex(m.clients[1], "/kept")
	result := vary(m, nil, errDone)
	err := mutex.Run(ctx, func(context.Context, *recipes.Lease) error { return result })
	require.ErrorIs(m, err, cmp.Or(result, coord.ErrNoAuth))
	require.NotErrorIs(m, err, recipes.ErrLeaseLost)
	_, err = mutex.TryLock(ctx)
	require.ErrorIs(m, err, recipes.ErrLocked)
	require.ErrorIs(m, err, coord.ErrNoAuth)
	m.must(m.clients[1].Close())
}

// unreachableLease has a lease's watch refused, or its release find the client closing or the node gone.
func unreachableLease(ctx context.Context, m *situationRun) {
	kind, reason := coord.OpDelete, vary(m, errRefused, coord.ErrClosed, coord.ErrNoNode)
	if errors.Is(reason, errRefused) {
		kind = coord.OpGet
	}
	lost := make(chan string, 1)
	c := recipes.Traced(coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if ops[0].Kind == kind {
			return []coord.Result{{Err: reason}}
		}
		return next(ctx, ops...)
	}), recipes.Trace{Held: func(_ context.Context, h recipes.Hold) { lost <- h.Lost }})
	lease := got(leaderAt(c, lockPath)(ctx))(m)
	settle()
	err := lease.Release(ctx)
	require.ErrorIs(m, err, recipes.ErrLeaseLost)
	require.ErrorIs(m, err, reason)
	m.must(same("the loss", <-lost, map[coord.OpKind]string{coord.OpGet: "error"}[kind]), m.clients[1].Close())
}

// unsettledCreate loses the reply to a contender's create, and refuses the listing that would settle it.
func unsettledCreate(ctx context.Context, m *situationRun) {
	m.must(m.Preload(map[string][]byte{lockPath: nil}))
	failures := []error{coord.ErrUnknownOutcome, errRefused}
	c := coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		if len(failures) > 0 {
			results[0], failures = coord.Result{Err: failures[0]}, failures[1:]
		}
		return results
	})
	require.ErrorIs(m, errOf(begin(ctx, leaderAt(c, lockPath)).result()), errRefused)
	require.Empty(m, m.below(lockPath+"/"))
}

func abortedRun(ctx context.Context, m *situationRun) {
	explode := func(context.Context, *recipes.Lease) error { panic(errDone) }
	running, stop := context.WithCancel(ctx)
	defer stop()
	c := recipes.Traced(m.clients[0], recipes.Trace{Waited: func(context.Context, recipes.Wait) { stop() }})
	require.ErrorIs(m, recipes.NewElection(c, lockPath, "").Run(running, explode), context.Canceled)
	require.PanicsWithValue(m, errDone, func() { _ = recipes.NewElection(c, lockPath, "").Run(ctx, explode) })
	require.Empty(m, m.below(lockPath+"/"))
}
