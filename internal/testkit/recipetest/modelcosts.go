package recipetest

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// A meter counts the requests of some clients, and the names that they list.
type meter struct{ requests, writes, names atomic.Int64 }

func (t *meter) on(c coord.Coordinator) coord.Coordinator {
	return coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		for i, op := range ops {
			t.requests.Add(1)
			t.names.Add(int64(len(results[i].Children)))
			if op.Kind.IsWrite() && (op.Kind != coord.OpMulti || slices.ContainsFunc(op.Ops, func(part coord.Op) bool { return part.Kind != coord.OpCheck })) {
				t.writes.Add(1)
			}
		}
		return results
	})
}

type cost struct{ requests, writes, names int }

func (t *meter) during(f func()) cost {
	requests, writes, names := t.requests.Load(), t.writes.Load(), t.names.Load()
	f()
	return cost{int(t.requests.Load() - requests), int(t.writes.Load() - writes), int(t.names.Load() - names)}
}

// costsModel holds recipes to the costs that the manual gives.
func costsModel(ctx context.Context, m *modelRun) {
	m.Heal()
	var t meter
	c := t.on(m.clients[0])

	counter := recipes.NewCounter(c, "/count")
	add := func() { m.must(errOf(counter.Next(ctx))) }
	for range 2 {
		for range 3 {
			add()
			require.Empty(m, m.below("/count/"), "an occasional write has left a node")
		}
		add()
		m.must(same("the writes of a busy counter", t.during(add).writes, 1))
		settle()
	}

	m.must(m.Preload(map[string][]byte{lockPath: nil}))
	mutex := recipes.NewMutex(c, lockPath)
	var held *recipes.Lease
	m.must(same("the requests of a Lock", t.during(func() { held = got(mutex.Lock(ctx))(m) }).requests, 2))
	waiter := begin(ctx, mutex.Lock)
	m.must(same("the listings of a hand-over", t.during(func() { m.must(held.Release(ctx)); held = got(waiter.result())(m) }).names, 0))
	m.must(same("the requests of a release", t.during(func() { m.must(held.Release(ctx)) }).requests, 1))

	size := pick(m, 33, 60)
	for i := range size {
		m.must(m.Preload(map[string][]byte{fmt.Sprint("/tree/", i): nil}))
	}
	stop := m.start(ctx, recipes.NewCache(c, "/tree", recipes.CacheSubtree).Run)
	require.LessOrEqual(m, t.during(settle).requests, size+5, "the requests that load a cache")
	m.must(same("the cost of a new child", t.during(func() { m.apply(ctx, coord.CreateOp("/tree/new", nil)); settle() }), cost{requests: 1}))
	stop()
	queueCosts(ctx, m, &t, recipes.NewQueue(c, jobsPath))
}

func queueCosts(ctx context.Context, m *modelRun, t *meter, q *recipes.Queue) {
	pass := func(priority int) {
		m.must(q.Put(ctx, nil, priority), got(q.Take(ctx))(m).Ack(ctx))
	}
	for priority := range 6 {
		pass(priority)
	}
	m.must(same("the writes for an item in a steady stream", t.during(func() { pass(5) }).writes, 4), q.Put(ctx, nil, 5))
	var claim *recipes.Claim
	require.LessOrEqual(m, t.during(func() { claim = got(q.Take(ctx))(m) }).requests, 8, "the requests of a take")
	m.must(claim.Ack(ctx))

	producer := recipes.NewQueue(m.clients[1], jobsPath)
	for range 20 {
		m.must(producer.PutAt(ctx, nil, 0, time.Now().Add(time.Hour)))
	}
	stop := m.start(ctx, func(ctx context.Context) error { return errOf(q.Take(ctx)) })
	for i := range 4 {
		spent := t.during(func() { m.must(producer.PutAt(ctx, nil, 0, time.Now().Add(time.Hour))); time.Sleep(2 * time.Second) })
		require.True(m, i < 2 || spent.names < 20, "the delayed items are listed again for each new one")
	}
	stop()
}

// consumersModel has idle consumers, the first of which may be cut off. Each item goes to one of the others soon, and few of them look.
func consumersModel(ctx context.Context, m *modelRun) {
	m.Heal()
	var t meter
	size, stuck := pick(m, 2, 3, 8), m.Choose(2) == 1
	claims := make(chan *recipes.Claim, size)
	taking, stop := context.WithCancel(ctx)
	defer stop()
	take := func(c coord.Coordinator) {
		go func() {
			if claim, err := recipes.NewQueue(c, jobsPath).Take(taking); err == nil {
				claims <- claim
			} else if taking.Err() == nil {
				m.Errorf("%v", err)
			}
		}()
		settleBriefly()
	}
	if stuck {
		take(m.Client("stuck", coord.WithSessionTimeout(40*time.Second)))
		m.must(m.Inject(ctx, fault.Partition("stuck")))
		defer m.Heal()
	}
	for range size {
		take(t.on(m.clients[1]))
	}
	q := recipes.NewQueue(m.clients[0], jobsPath)
	for range 3 {
		due := time.Now().Add(pick(m, 0, 0, 2*time.Second))
		m.must(q.PutAt(ctx, nil, 0, due))
		if m.Choose(4) == 3 {
			m.must(m.Inject(ctx, fault.DropConnection("b")))
		}
		claim := <-claims
		require.WithinRange(m, time.Now(), due, due.Add(slack))
		if take(t.on(m.clients[1])); m.Choose(2) == 1 {
			m.must(claim.Release(ctx))
			released := time.Now()
			claim = <-claims
			require.WithinRange(m, time.Now(), released, released.Add(slack))
			take(t.on(m.clients[1]))
		}
		m.must(claim.Ack(ctx))
		settle()
		require.LessOrEqual(m, t.during(settle).requests, 4, "idle consumers are not quiet") // A sweep makes the first look.
	}
	spent := t.during(func() { m.must(q.Put(ctx, nil, 0), (<-claims).Ack(ctx)); settle() })
	require.LessOrEqual(m, spent.requests, 40, "the requests for one item") // It is 31 in the default order.
}

// crowdModel has more candidates than an observer wants to list.
func crowdModel(ctx context.Context, m *modelRun) {
	m.Heal()
	const size = 44
	var t meter
	note := pick(m, "", "", "a note")
	m.must(m.Preload(map[string][]byte{lockPath: []byte(note)}))
	var candidates []*future[*recipes.Lease]
	var withdraw []func()
	for i := range size {
		ctx, cancel := context.WithCancel(ctx)
		candidates, withdraw = append(candidates, begin(ctx, recipes.NewElection(m.clients[0], lockPath, fmt.Sprint(i)).Campaign)), append(withdraw, cancel)
	}
	leader, stop := follow(ctx, m, recipes.NewElection(t.on(m.clients[1]), lockPath, "").Observe)
	first := 0
	for first < 7 {
		next := first + pick(m, 1, 5)
		for _, cancel := range withdraw[first+1 : next] {
			cancel()
		}
		m.must(got(candidates[first].result())(m).Release(ctx))
		settle()
		first = next
		m.must(same("the leader", leader().ID, first))
	}
	stop()
	if node, _ := m.Node(lockPath); note == "" {
		require.Zero(m, t.names.Load(), "the observer has listed the candidates")
	} else {
		require.Equal(m, note, string(node.Data))
	}
	for _, cancel := range withdraw {
		cancel()
	}
	m.must(got(candidates[first].result())(m).Release(ctx))
}

// streamModel has a consumer wait between the items of a steady stream. Each costs four writes, since it
// gets in line among the idle only once the stream pauses, or if it is not alone.
func streamModel(ctx context.Context, m *modelRun) {
	m.Heal()
	var t meter
	producer, consumer := recipes.NewQueue(t.on(m.clients[0]), jobsPath), recipes.NewQueue(t.on(m.clients[1]), jobsPath)
	pass := func(pause, delay time.Duration) (wasInLine bool) {
		claims := make(chan *recipes.Claim)
		go func() { claims <- got(consumer.Take(ctx))(m) }()
		time.Sleep(pause + 11)
		wasInLine = len(m.below(jobsPath+"/"+layout.Idle+"/")) > 0
		due := time.Now().Add(delay)
		m.must(producer.PutAt(ctx, nil, 0, due), (<-claims).Ack(ctx))
		require.WithinRange(m, time.Now(), due, due.Add(2*time.Millisecond))
		return wasInLine
	}
	const brief, long = 100 * time.Millisecond, 600 * time.Millisecond
	m.must(same("whether it has got in line", []bool{pass(brief, 0), pass(long, 0)}, []bool{true, true}))
	for i := range 7 {
		writes := t.during(func() { pass(brief, 0) }).writes
		require.True(m, i < 5 || writes == 4, "an item in a steady stream has cost %d writes", writes)
	}
	for range 2 {
		m.must(same("whether it has got in line", []bool{pass(long, 0), pass(brief, brief), pass(brief, long)}, []bool{true, false, false}))
		m.must(producer.PutAt(ctx, nil, 0, time.Now().Add(time.Hour)))
	}
	for range 4 {
		m.must(producer.PutAt(ctx, nil, 0, time.Now().Add(time.Hour)))
	}
	for _, due := range []time.Time{time.Now().Add(time.Hour), {}} {
		spent := t.during(func() { m.must(producer.PutAt(ctx, nil, 0, due)) })
		require.True(m, spent.writes == 1 && spent.requests <= 4, "a busy producer's put has cost %+v", spent)
	}
	claim := got(producer.Take(ctx))(m)
	m.must(same("whether it has got in line beside another", pass(brief, 0), true), claim.Ack(ctx))
}
