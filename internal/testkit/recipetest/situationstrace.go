package recipetest

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

var traceSituations = []situation{
	{"a trace is told of each wait and hold", tracedLeases},
	{"a deadline is expected unless a request hangs", expectedDeadlines},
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
	m.must(m.Preload(map[string][]byte{"/pair/00000000-0000-4000-8000-000000000000": nil}))
	p := got(recipes.NewDoubleBarrier(c, "/pair", 2).Enter(ctx))(m)
	require.ErrorIs(m, callWithin(ctx, 2*time.Second, p.Leave), context.DeadlineExceeded)
	m.apply(ctx, coord.CreateOp("/secret", nil, coord.NodeACL(secretACL)))
	require.ErrorIs(m, recipes.SetAll(ctx, c, "/secret", nil), coord.ErrNoAuth)
	m.must(same("the unexpected errors", unexpected.Swap(0), 1))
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
