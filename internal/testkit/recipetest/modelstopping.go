package recipetest

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// stoppingModel stops a Run whose functions are slow to return. It waits for them, and nobody else has to.
func stoppingModel(ctx context.Context, m *modelRun) {
	pick[model](m, stoppedSchedule, stoppedMember, returningShard, stoppedJobs, refusedJobs)(ctx, m)
}

// A slowWork counts its calls under way. Each returns a while after its context has ended.
type slowWork struct{ active atomic.Int32 }

func (w *slowWork) do(ctx context.Context, linger time.Duration) error {
	w.active.Add(1)
	defer w.active.Add(-1)
	<-ctx.Done()
	time.Sleep(linger)
	return ctx.Err()
}

func stoppedSchedule(ctx context.Context, m *modelRun) {
	var w slowWork
	overlap := pick(m, 1, 2, 3)
	s := recipes.NewSchedule(m.clients[0], schedulePath, recipes.Every(time.Second)).WithOverlap(overlap)
	stop := m.start(ctx, func(ctx context.Context) error {
		return s.Run(ctx, "a", func(ctx context.Context, at time.Time, _ *recipes.Lease) error {
			return w.do(ctx, time.Duration(at.Second())*time.Second/4) // Runs that end together would race.
		})
	})
	time.Sleep(5*time.Second + slack)
	m.must(same("the runs under way", w.active.Load(), overlap))
	stop()
	m.must(same("the runs under way", w.active.Load(), 0))
}

func stoppedMember(ctx context.Context, m *modelRun) {
	var leaver, stayer slowWork
	m.must(recipes.NewPartitioner(m.clients[0], shardPath).SetShards(ctx, []string{"quick", "slow"}))
	member := func(c coord.Coordinator, w *slowWork) (stop func()) {
		return m.start(ctx, func(ctx context.Context) error {
			return recipes.NewPartitioner(c, shardPath).Run(ctx, "", func(ctx context.Context, shard string, _ *recipes.Lease) error {
				return w.do(ctx, map[string]time.Duration{"slow": 10 * time.Second}[shard])
			})
		})
	}
	stop := member(m.clients[0], &leaver)
	settle()
	leaving := begin(ctx, func(context.Context) (struct{}, error) { stop(); return struct{}{}, nil })
	defer member(m.clients[1], &stayer)()
	time.Sleep(4 * time.Second)
	m.must(same("who works, and whether Run has returned", []any{leaver.active.Load(), stayer.active.Load(), leaving.returned()}, []any{1, 1, false}))
	time.Sleep(6 * time.Second)
	m.must(same("who works, and whether Run has returned", []any{leaver.active.Load(), stayer.active.Load(), leaving.returned()}, []any{0, 2, true}))
}

// returningShard has a member lose a shard and its lease, and get it back while the old work has yet to return.
func returningShard(ctx context.Context, m *modelRun) {
	var w slowWork
	p := recipes.NewPartitioner(m.clients[0], shardPath)
	defer m.start(ctx, func(ctx context.Context) error {
		return p.Run(ctx, "a", func(ctx context.Context, _ string, _ *recipes.Lease) error { return w.do(ctx, 10*time.Second) })
	})()
	setShards := func(shards ...string) {
		m.must(p.SetShards(ctx, shards))
		settle()
		m.must(same("the calls under way", w.active.Load(), 1))
	}
	setShards("x")
	m.evict(ctx, got(p.Shards(ctx))(m)[0].Owner.Path)
	setShards()
	setShards("x")
	time.Sleep(10 * time.Second)
	setShards("x")
}

// stoppedJobs interrupts jobs. Their items keep their places, and those deliveries do not count.
func stoppedJobs(ctx context.Context, m *modelRun) {
	var w slowWork
	q, due := jobsAt(m.clients[0]), time.Now().Add(time.Second/2)
	m.must(q.PutAt(ctx, []byte("first"), 0, due))
	settle()
	require.WithinDuration(m, due, got(q.Stats(ctx))(m).Oldest, time.Second)
	m.must(q.PutAt(ctx, []byte("second"), 0, due)) // It is due, but must not overtake.
	for range 3 {
		stop := m.start(ctx, func(ctx context.Context) error {
			return q.WithConcurrency(2).Run(ctx, func(ctx context.Context, claim *recipes.Claim) error {
				return w.do(ctx, time.Duration(len(claim.Data()))*time.Second/4)
			})
		})
		settle()
		m.must(same("the jobs under way", w.active.Load(), 2))
		stop()
		m.must(same("the jobs under way", w.active.Load(), 0))
		settle()
	}
	for _, want := range []string{"first", "second"} {
		claim := got(q.TryTake(ctx))(m)
		m.must(same("the item and its deliveries", []any{string(claim.Data()), claim.Deliveries()}, []any{want, 1}), claim.Ack(ctx))
	}
}

// refusedJobs has a Run's guard fail while a job is under way. That job is stopped.
func refusedJobs(ctx context.Context, m *modelRun) {
	var w slowWork
	q := jobsAt(m.clients[0])
	m.must(m.Preload(map[string][]byte{"/guard": nil}), q.Put(ctx, nil, 0))
	running := begin(ctx, func(ctx context.Context) (struct{}, error) {
		guarded := q.WithGuard(coord.CheckOp("/guard", coord.AnyVersion)).WithConcurrency(2)
		return struct{}{}, guarded.Run(ctx, func(ctx context.Context, _ *recipes.Claim) error { return w.do(ctx, 0) })
	})
	m.evict(ctx, "/guard")
	m.must(q.Put(ctx, nil, 0))
	require.ErrorIs(m, errOf(running.result()), recipes.ErrLeaseLost)
}
