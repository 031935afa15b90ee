package recipetest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// rivalTrip is the round trip of a loser, by which it measures its pauses.
const rivalTrip = 10*time.Millisecond + 1

// A loser is a client that a rival gets ahead of, at its next few requests that match.
type loser struct {
	losses int // those still to come
	lost   time.Time
	pauses []time.Duration // from each loss to its next request
}

func (l *loser) on(c coord.Coordinator, matches func(coord.Op) bool, rival func()) coord.Coordinator {
	c = distant(c, rivalTrip)
	var mu sync.Mutex // A claim watches its node meanwhile.
	return coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		mu.Lock()
		if !l.lost.IsZero() {
			l.pauses, l.lost = append(l.pauses, time.Since(l.lost)), time.Time{}
		}
		mu.Unlock()
		if len(ops) > 0 && matches(ops[0]) && l.losses > 0 {
			l.losses--
			rival()
			defer func() { l.lost = time.Now() }()
		}
		return next(ctx, ops...)
	})
}

// loses has the next n races lost during call, and returns the pauses after them, shortest first.
func (l *loser) loses(n int, call func()) []time.Duration {
	l.losses, l.pauses = n, nil
	call()
	return slices.Sorted(slices.Values(l.pauses))
}

// preloadItems stores n items, whose data is their number.
func (m *modelRun) preloadItems(n int) {
	items := map[string][]byte{}
	for i := range n {
		items[jobsPath+"/"+layout.PriorityDir(0)+"/"+itemName(i)] = fmt.Append(nil, i)
	}
	m.must(m.Preload(items))
}

// beatenConsumerModel has a consumer lose races for items. It backs off, for longer each time but never for over 2 s, and still
// gets the oldest. Among rivals it reads before it writes. Once they have gone, it is as quick and as cheap as before.
func beatenConsumerModel(ctx context.Context, m *modelRun) {
	for _, holds := range []bool{false, true} {
		eachOf(func(ctx context.Context, m *modelRun) { beatenConsumer(ctx, m, holds) })(ctx, m)
	}
}

// beatenConsumer has the rival hold on to its items, or finish each at once.
func beatenConsumer(ctx context.Context, m *modelRun, holds bool) {
	m.preloadItems(pick(m, 200, 60))
	var (
		t    meter
		l    loser
		held []*recipes.Claim
	)
	rival, next := recipes.NewQueue(m.clients[0], jobsPath), 0
	take := func(q *recipes.Queue) *recipes.Claim {
		claim := got(q.Take(ctx))(m)
		m.must(same("the item", string(claim.Data()), next))
		next++
		return claim
	}
	beat := func() {
		if held = append(held, take(rival)); !holds {
			m.must(held[len(held)-1].Ack(ctx))
		}
	}
	q := recipes.NewQueue(l.on(t.on(m.clients[1]), claimsAnItem, beat), jobsPath)
	pass := func() (spent cost) {
		var claim *recipes.Claim
		spent = t.during(func() { claim = take(q) })
		m.must(claim.Ack(ctx))
		return spent
	}
	pauses := l.loses(14, func() { pass() })
	require.Less(m, pauses[0], 30*rivalTrip)
	require.InDelta(m, 1.25, pauses[13].Seconds(), 0.75)
	for range 2 {
		beat()
		beat()
		m.must(same("the writes of a take among rivals", pass().writes, 2))
	}
	for range 17 {
		pass()
	}
	m.must(same("the requests of a take", pass().requests, 7))
	require.Less(m, l.loses(2, func() { pass() })[0], 30*rivalTrip)
	for _, claim := range held {
		m.must(claim.Ack(ctx))
	}
}

// beatenWritersModel has writers collide. They pause for as long as the size of the crowd calls for, and never for over 2 s.
func beatenWritersModel(ctx context.Context, m *modelRun) {
	m.Heal()
	const path, crowd = "/app/n", 24
	var l loser
	add := func(c coord.Coordinator) func() {
		return func() { m.must(errOf(recipes.NewCounter(c, path).Next(ctx))) }
	}
	beaten := add(l.on(m.clients[1], writesTo(coord.OpSet, path), add(m.clients[0])))
	require.LessOrEqual(m, l.loses(8, beaten)[7], 2*rivalTrip, "the pause beside one rival")
	for i := range 400 { // These stand for the tickets of a crowd.
		m.must(m.Preload(map[string][]byte{fmt.Sprint(path, "/", i): nil}))
	}
	pauses := l.loses(20, beaten)
	require.Less(m, pauses[0], 2*rivalTrip)
	require.InDelta(m, 40, int(pauses[19]/rivalTrip), 24, "the round trips of the longest pause in a crowd")

	var (
		t   meter
		all sync.WaitGroup
	)
	for range crowd {
		all.Go(func() { m.must(errOf(recipes.NewCounter(t.on(m.clients[1]), path+"2").Next(ctx))) })
		m.must(m.clients[0].Sync(ctx))
	}
	all.Wait()
	require.Less(m, int(t.writes.Load()), crowd*crowd/3)

	// A put with a key must know its item's number, so any other put gets in its way.
	putsAnItem, rival := writesTo(coord.OpCreate, string(layout.Item)), func() { m.must(jobsAt(m.clients[0]).Put(ctx, nil, 0)) }
	q := jobsAt(l.on(m.clients[1], putsAnItem, rival))
	pauses = l.loses(20, func() { m.must(q.WithKey("k").Put(ctx, nil, 0)) })
	require.Zero(m, pauses[0])
	require.InDelta(m, 60, int(pauses[19]/rivalTrip), 40, "the round trips of the longest pause of a put")
	l.loses(2, func() { m.must(q.Put(ctx, nil, 0)) })
	m.must(same("the races that a plain put has avoided", l.losses, 1), same("the length", got(q.Len(ctx))(m), 23))
}

// longQueueModel has two consumers take turns at a backlog, which each has listed once. To find
// its place again costs each one failed write, and it lists the backlog again only if that is short.
func longQueueModel(ctx context.Context, m *modelRun) {
	size, faulty := pick(m, 330, 50), m.Choose(3) == 2
	if m.preloadItems(size); !faulty {
		m.Heal()
	}
	var t meter
	queues, next, skipped := []*recipes.Queue{jobsAt(t.on(m.clients[0])), jobsAt(t.on(m.clients[1]))}, 0, 0
	for turn, n := range []int{1, pick(m, 3, 12), 8, 9, 1, 1} {
		for i := range n {
			var claim *recipes.Claim
			spent := t.during(func() { claim = got(queues[turn%2].Take(ctx))(m) })
			m.must(same("the item", string(claim.Data()), next), claim.Ack(ctx))
			next++
			require.True(m, turn < 2 || spent.names < 300, "the backlog is listed again")
			most := cost{requests: 8, writes: 2}
			if i == 0 && turn >= 2 {
				most = cost{requests: 9, writes: 3}
				if size > 300 {
					most.requests += 8 + 2*skipped
				}
			}
			require.True(m, faulty || turn == 0 || spent.requests <= most.requests && spent.writes <= most.writes, "take %d of turn %d has cost %+v", i, turn, spent)
		}
		skipped = n
	}
}
