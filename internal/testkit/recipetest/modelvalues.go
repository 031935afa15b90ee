package recipetest

import (
	"context"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

const settingPath = "/app/setting"

// valuesModel has values, counters and typed queues meet odd data, odd codecs and busy writers.
var valuesModel = eachOf(declinedUpdates, ownCodec, observedValue, restoredValue, counterEdges, busyWriters)

// declinedUpdates has writes that do not happen. They leave no trace, and Update returns its function's error as it is.
func declinedUpdates(ctx context.Context, m *modelRun) {
	v := recipes.NewValue(m.clients[0], settingPath)
	swaps := func(version int64, data string) bool { return got(v.CompareAndSet(ctx, version, []byte(data)))(m) }
	require.False(m, swaps(7, "no"))
	require.Zero(m, got(v.Get(ctx))(m))
	m.must(same("the swaps", []bool{swaps(0, ""), swaps(0, "no")}, []bool{true, false})) // Writing nothing is a write.
	m.must(same("the update", string(got(v.Update(ctx, func([]byte) ([]byte, error) { return []byte("kept"), nil }))(m)), "kept"))
	for _, refusal := range []error{errDone, coord.ErrSessionExpired, coord.ErrBadVersion, coord.ErrUnknownOutcome} {
		data, err := v.Update(ctx, func([]byte) ([]byte, error) { return []byte("no"), refusal })
		require.Same(m, refusal, err)
		require.Nil(m, data)
	}
	require.ErrorIs(m, errOf(v.Update(ctx, func([]byte) ([]byte, error) { return make([]byte, 1<<20), nil })), coord.ErrTooLarge)
	require.Panics(m, func() { _, _ = v.Update(ctx, func([]byte) ([]byte, error) { panic("a bug") }) })
	holds, fails := coord.CheckOp(settingPath, coord.AnyVersion), coord.CheckOp("/app", 7)
	for _, guarded := range []*recipes.Value{v.WithGuard(holds).WithGuard(fails), v.WithGuard(fails).WithGuard(holds)} {
		require.ErrorIs(m, errOf(guarded.Update(ctx, func([]byte) ([]byte, error) { return nil, nil })), recipes.ErrLeaseLost)
	}
	m.must(same("the value", string(got(v.Get(ctx))(m).Data), "kept"))

	// The node is made again, with the same version, during an update. CURATOR-391
	var seen []string
	m.must(errOf(v.Update(ctx, func(old []byte) ([]byte, error) {
		if seen = append(seen, string(old)); len(seen) == 1 {
			m.must(recipes.DeleteAll(ctx, m.clients[1], settingPath), m.Preload(map[string][]byte{settingPath: []byte("new")}), m.PresetVersion(settingPath, 2))
		}
		return old, nil
	})), same("what the update has seen", seen, []string{"kept", "new"}))

	// The node goes while a writer that has lost a race is about to read it again.
	rereads := func(op coord.Op) bool { return op.Kind == coord.OpGet }
	v, seen = recipes.NewValue(around(m.clients[0], false, rereads, func() { m.must(recipes.DeleteAll(ctx, m.clients[1], settingPath), m.clients[0].Sync(ctx)) }), settingPath), nil
	m.must(errOf(v.Update(ctx, func(old []byte) ([]byte, error) {
		if seen = append(seen, string(old)); len(seen) == 1 {
			m.apply(ctx, overwriteOp(settingPath, "rival"))
		}
		return old, nil
	})), same("what the update has seen", seen, []string{"new", ""}))
}

// A hexCodec stores numbers in base 16. It takes no data for -1, and returns that with its errors too.
type hexCodec struct{}

func (hexCodec) Marshal(n int64) ([]byte, error) { return strconv.AppendInt(nil, n, 16), nil }

func (hexCodec) Unmarshal(data []byte) (int64, error) {
	n, err := strconv.ParseInt(string(data), 16, 64)
	if len(data) == 0 {
		return -1, nil
	} else if err != nil {
		return -1, err
	}
	return n, nil
}

func ownCodec(ctx context.Context, m *modelRun) {
	v := recipes.ValueOf[int64](recipes.NewValue(m.clients[0], settingPath)).WithCodec(hexCodec{})
	require.Zero(m, got(v.Get(ctx))(m), "a value that was never written")
	m.must(v.Set(ctx, 15), errOf(v.Update(ctx, func(n int64) (int64, error) { return 2 * n, nil })))
	node := m.nodeAt(settingPath)
	n, err := v.Update(ctx, func(int64) (int64, error) { return 4, errDone })
	m.must(same("the data and a declined update", []any{string(node.Data), n, err}, []any{"1e", 0, errDone}), m.Preload(map[string][]byte{settingPath: []byte("zz")}))
	now, err := v.Get(ctx)
	require.ErrorIs(m, err, recipes.ErrMalformed)
	require.ErrorIs(m, err, strconv.ErrSyntax)
	m.must(same("the value, and the swap that mends it", []any{now.Value, got(v.CompareAndSet(ctx, now.Version, 1))(m)}, []any{0, true}))
	m.refused(errOf(recipes.ValueOf[float64](recipes.NewValue(m.clients[0], settingPath)).Update(ctx, func(float64) (float64, error) { return math.NaN(), nil })))

	raw := jobsAt(m.clients[0])
	q, items := recipes.QueueOf[int64](raw).WithCodec(hexCodec{}), make(chan int64, 3)
	m.must(q.PutAt(ctx, 255, 0, time.Now().Add(time.Second/2)), raw.Put(ctx, []byte("zz"), 0), q.Put(ctx, 2, 1), raw.Put(ctx, []byte("10"), 0))
	stop := m.start(ctx, func(ctx context.Context) error {
		return q.Run(ctx, func(_ context.Context, n int64, _ *recipes.Claim) error { items <- n; return nil })
	})
	settle()
	stop()
	letter := got(raw.DeadLetters(ctx))(m)[0]
	m.must(same("the items, and the deliveries of one that does not decode", []any{<-items, <-items, <-items, letter.Deliveries}, []any{16, 2, 255, 1}))
	require.Contains(m, letter.LastError, recipes.ErrMalformed.Error())
}

// observedValue has an observer yield each version once, also one with the same data or with data that does not decode.
func observedValue(ctx context.Context, m *modelRun) {
	v := numberAt(m.clients[1], settingPath)
	next, stop := iter.Pull2(v.Observe(ctx))
	defer stop()
	observes := func(want int, wantErr error) {
		now, err, _ := next()
		require.ErrorIs(m, err, wantErr)
		m.must(same("what is observed", now, recipes.TypedSnapshot[int]{Value: want, Version: m.nodeAt(settingPath).Stat.Mzxid}))
	}
	observes(0, nil)
	for _, each := range []struct {
		data string
		want int
		err  error
	}{{"1", 1, nil}, {"1", 1, nil}, {"one", 0, recipes.ErrMalformed}, {"\ufeff3\r\n", 3, nil}, {"", 0, nil}} {
		m.must(m.Inject(ctx, pick(m, fault.DropConnection, fault.Expire)("b")))
		time.AfterFunc(time.Second+7, func() { m.must(m.Preload(map[string][]byte{settingPath: []byte(each.data)})) })
		observes(each.want, each.err)
	}
	m.must(recipes.DeleteAll(ctx, m.clients[0], settingPath))
	observes(0, nil)

	// What an observer yields is the caller's, and a node that a first write has only prepared is no change.
	raw, yields := recipes.NewValue(m.clients[1], settingPath), 0
	last, stopRaw := follow(ctx, m, raw.Observe, func() { yields++ })
	settle()
	require.False(m, got(raw.CompareAndSet(ctx, 7, nil))(m))
	settle()
	require.True(m, got(raw.CompareAndSet(ctx, 0, []byte("data")))(m))
	settle()
	clear(last().Data)
	m.must(m.Inject(ctx, fault.Expire("b")))
	settle()
	stopRaw()
	m.must(same("the yields", yields, 2))
}

// restoredValue has other data stored under the version that an observer has seen, as after a restore.
func restoredValue(ctx context.Context, m *modelRun) {
	c := coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		for i := range results {
			results[i].Stat.Mzxid = math.MaxInt64
		}
		return results
	})
	m.must(m.Preload(map[string][]byte{settingPath: []byte("1")}))
	observed, stop := follow(ctx, m, numberAt(c, settingPath).Observe)
	defer stop()
	settle()
	m.must(m.Preload(map[string][]byte{settingPath: []byte("2")}), m.Inject(ctx, fault.Expire("b")))
	settle()
	m.must(same("the value", observed().Value, 2))
}

func counterEdges(ctx context.Context, m *modelRun) {
	c := recipes.NewCounter(m.clients[0], settingPath)
	m.must(same("the ids", []int64{got(c.Next(ctx))(m), got(c.Reserve(ctx, 1))(m), got(c.Reserve(ctx, math.MaxInt64-2))(m)}, []int{1, 2, 3}))
	first, err := c.Reserve(ctx, 5)
	require.ErrorIs(m, err, recipes.ErrOverflow)
	m.must(same("the first id and the count", []int64{first, got(c.Add(ctx, 0))(m)}, []int64{0, math.MaxInt64}))
}

// busyWriters has many writes at once on one recipe. It keeps a few spare tickets for as long as it
// is busy, also across an expiry, and none once it has paused for 500 ms.
func busyWriters(ctx context.Context, m *modelRun) {
	var t meter
	c, spares := recipes.NewCounter(t.on(m.clients[1]), settingPath), func() int { return len(m.below(settingPath + "/")) }
	add := func() { m.must(errOf(c.Next(ctx))) }
	v := recipes.NewValue(m.clients[1], settingPath)
	var nest func(depth int)
	nest = func(depth int) { // Each write is under way until those inside it are done.
		m.must(errOf(v.Update(ctx, func([]byte) ([]byte, error) {
			if inner := depth - 1; inner > 0 {
				depth = 0
				nest(inner)
			}
			return nil, nil
		})))
	}
	nest(13)
	require.InDelta(m, 5, spares(), 3)
	settle()
	for range 4 {
		add()
	}
	for range 4 {
		time.Sleep(400 * time.Millisecond)
		m.must(same("the cost of a busy write", t.during(add), cost{requests: 3, writes: 1}))
	}
	for _, expires := range []bool{false, true} {
		if expires {
			m.must(m.Inject(ctx, fault.Expire("b")), m.clients[1].Sync(ctx))
		}
		add()
		time.Sleep(600 * time.Millisecond)
		require.Zero(m, spares())
		require.Zero(m, t.during(settle).requests)
		for range 5 {
			add()
		}
		m.must(same("the spares and the cost", []any{spares(), t.during(add)}, []any{1, cost{requests: 3, writes: 1}}))
	}
	m.must(same("the count", got(c.Get(ctx))(m), 22))
}
