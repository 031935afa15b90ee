package recipetest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

var leaseSituations = []situation{
	{"each look at a lease asks its session", overdueLease},
	{"a lease follows a node that it may not read", unreadableLease},
	{"a node that may not be deleted is reported", undeletableLease},
	{"a trace is told of each wait and hold", tracedLeases},
	{"a deadline is expected unless a request hangs", expectedDeadlines},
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
	_, hold := pickHolding(m)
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

func tracedLeases(ctx context.Context, m *situationRun) {
	type key struct{}
	recipe, hold := pickHolding(m)
	told := make(chan string, 9)
	tell := func(ctx context.Context, what string, start time.Time, words ...any) {
		told <- fmt.Sprint(what, " ", ctx.Value(key{}), " ", time.Since(start).Truncate(time.Second), " ", words)
	}
	c := recipes.Traced(m.clients[1], recipes.Trace{
		Waited: func(ctx context.Context, w recipes.Wait) {
			tell(ctx, "waited", w.Start, w.Recipe, w.Path, w.Err != nil)
		},
		Held: func(ctx context.Context, h recipes.Hold) { tell(ctx, "held", h.Start, h.Recipe, h.Path, h.Lost) },
	})
	c, ctx = new(meter).on(c), context.WithValue(ctx, key{}, "value")
	m.must(hold(ctx, c, func(leased context.Context) {
		m.must(same("the context's value", leased.Value(key{}), "value"))
		settle()
	}))
	want := []string{"waited value 0s [" + recipe + " " + lockPath + " false]", "held value 1s [" + recipe + " " + lockPath + " ]"}
	require.ErrorIs(m, callWithin(ctx, 2*time.Second, func(ctx context.Context) error {
		return errOf(recipes.NewDoubleBarrier(c, roundPath, 2).Enter(ctx))
	}), context.DeadlineExceeded)
	settle()
	close(told)
	var all []string
	for line := range told {
		all = append(all, line)
	}
	require.Equal(m, append(want, "waited value 2s [DoubleBarrier "+roundPath+" true]"), all)
	m.must(hold(ctx, recipes.Traced(m.clients[0], recipes.Trace{}), func(context.Context) {}))
}

func expectedDeadlines(ctx context.Context, m *situationRun) {
	var unexpected atomic.Int32
	c := recipes.Traced(coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		for _, r := range results {
			if expected := recipes.Expected(ctx, r.Err); r.Err != nil && !expected {
				unexpected.Add(1)
			} else {
				require.Equal(m, r.Err != nil, expected, "whether %v is expected", r.Err)
			}
		}
		return results
	}), recipes.Trace{})
	m.must(recipes.SetAll(ctx, c, "/a/b", nil), errOf(recipes.CreateAll(ctx, c, "/a/c/d", nil)), recipes.DeleteAll(ctx, c, "/a"))
	m.must(same("the unexpected errors", unexpected.Load(), 0))
	wait := vary(m,
		recipes.NewBarrier(c, "/gate").Wait,
		func(ctx context.Context) error { return errOf(recipes.NewDoubleBarrier(c, roundPath, 2).Enter(ctx)) },
		func(ctx context.Context) error { return errOf(recipes.NewGroup(c, groupPath).Join(ctx, "a", nil)) },
		func(ctx context.Context) error { return recipes.NewCache(c, treePath, recipes.CacheNode).Run(ctx) },
	)
	m.must(m.Inject(ctx, fault.Partition("b")))
	defer m.Heal()
	for _, limit := range []time.Duration{time.Second / 2, 2 * time.Second} {
		require.ErrorIs(m, callWithin(ctx, limit, wait), context.DeadlineExceeded)
		require.Equal(m, limit > time.Second, unexpected.Load() > 0, "whether a deadline after %v is unexpected", limit)
	}
}
