package recipetest

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

// laggingModel has a client whose server is behind. What it reads and takes is up to date all the same.
func laggingModel(ctx context.Context, m *modelRun) {
	m.Heal()
	server := 1
	for server == got(m.Leader(ctx))(m) || server == m.ServerOf("a") {
		server++
	}
	c := got(m.ConnectTo(ctx, []int{server}, coord.WithName("lagging"), coord.WithSessionTimeout(40*time.Second)))(m)
	defer c.Close()
	q, stale := jobsAt(m.clients[0]), jobsAt(c)
	behind := func(write func()) {
		time.Sleep(1100 * time.Millisecond)
		m.must(m.Inject(ctx, fault.Lag(server, time.Second)))
		write()
	}
	put := func(item string, priority int) func() { return func() { m.must(q.Put(ctx, []byte(item), priority)) } }
	require.ErrorIs(m, errOf(q.TryTake(ctx)), recipes.ErrEmpty)
	behind(put("only", 5))
	m.takesNext(ctx, stale.TryTake, "only")
	behind(put("later", 5))
	m.must(same("the length", got(stale.Len(ctx))(m), 1))
	put("held", 1)()
	held := got(q.Take(ctx))(m)
	for _, priority := range []int{2, 1} { // One that has no directory, and one that has.
		behind(put("urgent", priority))
		m.takesNext(ctx, stale.Take, "urgent")
	}
	behind(func() { m.must(held.Release(ctx)) })
	m.takesNext(ctx, stale.Take, "held")
	behind(func() { m.must(numberAt(m.clients[0], "/app/n").Set(ctx, 7)) })
	m.must(same("the value", got(numberAt(c, "/app/n").Get(ctx))(m).Value, 7))

	// The server hides that a schedule has begun, whose last time has passed since.
	var once listed
	behind(func() {
		once = listed{time.Now().Add(70 * time.Millisecond)}
		stop := m.start(ctx, func(ctx context.Context) error {
			return recipes.NewSchedule(m.clients[0], schedulePath, once).Run(ctx, "a", nil)
		})
		settleBriefly()
		stop()
		settleBriefly()
	})
	ran := 0
	m.must(recipes.NewSchedule(c, schedulePath, once).Run(ctx, "b", func(context.Context, time.Time, *recipes.Lease) error { ran++; return nil }))
	m.must(same("the runs", ran, 1))
}
