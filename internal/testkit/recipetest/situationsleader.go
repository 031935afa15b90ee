package recipetest

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

var leaderSituations = []situation{
	{"an observer yields each leader once", leadersInTurn},
	{"an observer of a crowd trusts only a good hint", hintedLeader},
	{"a candidate in a crowd stores a hint where there is no other data", storedHint},
	{"a leader has the whole timeout for each beat", punctualLeader},
}

func latchName(place int) string { return layout.WithSequence("latch-", int64(place)) }

// latchNodes returns the nodes of other programs' candidates. The id of each is its place in line.
func latchNodes(dir string, first, count int) map[string][]byte {
	nodes := map[string][]byte{}
	for place := first; place < first+count; place++ {
		nodes[dir+"/"+latchName(place)] = fmt.Append(nil, place)
	}
	return nodes
}

// frontHint returns the data with which an election's node names its first candidates.
func frontHint(places ...int) []byte {
	hint := []byte("front\n")
	for _, place := range places {
		hint = fmt.Appendln(hint, latchName(place))
	}
	return hint
}

// withdrawLatches deletes the candidates in a range of places at one stroke.
func withdrawLatches(first, count int) coord.Op {
	var ops []coord.Op
	for _, path := range slices.Sorted(maps.Keys(latchNodes(lockPath, first, count))) {
		ops = append(ops, removeOp(path))
	}
	return coord.MultiOp(ops...)
}

func leadersInTurn(ctx context.Context, m *situationRun) {
	var t meter
	at := func(place int) string { return lockPath + "/" + latchName(place) }
	m.must(m.Preload(latchNodes(lockPath, 0, 30)))
	news, stop := transcribe(ctx, m, recipes.NewElection(t.on(m.clients[1]), lockPath, "").Observe, contenderID)
	defer stop()
	m.must(same("the leader", news(), "[0]"))
	for i, step := range []struct {
		op       coord.Op
		yields   string
		requests int // at most
		lists    bool
	}{
		{overwriteOp(at(1), "renamed"), "[]", 0, false},
		{overwriteOp(at(0), "0"), "[]", 1, false},
		{overwriteOp(at(0), "renamed"), "[renamed]", 1, false},
		{removeOp(at(0)), "[renamed]", 2, false},
		{withdrawLatches(1, 5), "[6]", 7, false},
		{withdrawLatches(6, 21), "[27]", 13, true},
		{removeOp(at(27)), "[28]", 2, false},
		{withdrawLatches(28, 2), "[]", 5, false},
	} {
		var yields []any
		spent := t.during(func() { m.apply(ctx, step.op); yields = news() })
		require.Equal(m, step.yields, fmt.Sprint(yields), "step %d", i)
		require.LessOrEqual(m, spent.requests, step.requests, "the requests of step %d", i)
		require.Equal(m, step.lists, spent.names > 0, "whether step %d lists the candidates", i)
		require.Len(m, watchesOf(m.clients[1]), 1)
	}
}

func hintedLeader(ctx context.Context, m *situationRun) {
	const grace = 500 * time.Millisecond
	cases := []struct {
		candidates  int
		hint, later []byte
		wait        time.Duration
		lists       bool
	}{
		{32, frontHint(5, 6), nil, 0, false},
		{32, frontHint(4, 5), nil, 0, false},
		{32, frontHint(1, 2), frontHint(5, 6), grace / 2, false},
		{32, frontHint(1, 2), frontHint(3, 4), grace, true},
		{32, frontHint(1, 2), nil, grace, true}, // Curator's candidates store none.
		{31, frontHint(1, 2), nil, 0, true},
		{32, []byte(latchName(6)), nil, 0, true},
		{32, []byte("front\n../" + latchName(5)), nil, 0, true},
	}
	each := vary(m, cases...)
	m.must(m.Preload(latchNodes(lockPath, 5, each.candidates)), m.Preload(map[string][]byte{lockPath: each.hint}))
	if each.later != nil {
		time.AfterFunc(grace/2, func() { m.must(m.Preload(map[string][]byte{lockPath: each.later})) })
	}
	var t meter
	began := time.Now()
	for leader, err := range recipes.NewElection(t.on(m.clients[1]), lockPath, "").Observe(ctx) {
		m.must(err, same("the leader, and whether it has listed", []any{leader.ID, t.names.Load() > 0}, []any{5, each.lists}))
		require.WithinDuration(m, began.Add(each.wait), time.Now(), grace/10)
		settle()
		require.Equal(m, []string{leader.Path}, watchesOf(m.clients[1]))
		break
	}
}

func storedHint(ctx context.Context, m *situationRun) {
	m.must(m.Preload(latchNodes(lockPath, 0, 31)))
	want := frontHint(0, 1, 2, 3)
	if data := vary(m, nil, frontHint(0), []byte{}, []byte("settings")); data != nil {
		if m.apply(ctx, overwriteOp(lockPath, string(data))); !bytes.HasPrefix(data, frontHint()) {
			want = data
		}
	}
	c, before := m.clients[1], m.nodeAt(lockPath).Data
	if vary(m, false, true) { // It cannot tell what is there.
		want = before
		c = coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
			if ops[0].Kind == coord.OpGet && ops[0].Path == lockPath {
				return []coord.Result{{Err: errRefused}}
			}
			return next(ctx, ops...)
		})
	}
	defer m.start(ctx, func(ctx context.Context) error { return errOf(leaderAt(c, lockPath)(ctx)) })()
	settle()
	require.Equal(m, string(want), string(m.nodeAt(lockPath).Data))
}

func punctualLeader(ctx context.Context, m *situationRun) {
	timeout := vary[time.Duration](m, time.Second, math.MaxInt64)
	latch := recipes.NewHeartbeatLatch(m.clients[0], lockPath, "a", timeout)
	lease := got(latch.Campaign(ctx))(m)
	for range 3 {
		time.Sleep(time.Second)
		m.must(latch.Beat(lease))
	}
	time.Sleep(time.Second + time.Microsecond)
	m.must(same("that it is deposed", latch.Beat(lease) != nil, timeout == time.Second), except(lease.Release(ctx), recipes.ErrLeaseLost))
}
