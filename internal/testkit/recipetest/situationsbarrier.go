package recipetest

import (
	"context"
	"errors"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

var barrierSituations = []situation{
	{"a barrier holds until it has been open", closedBarrier},
	{"a waiter that gives up says whether it may have counted", waiterGivesUp},
	{"a round starts only once all have answered", silentWaiter},
	{"a round does not start with a waiter that has withdrawn", withdrawnWaiter},
	{"a waiter that Curator has counted passes in its next session", countedWhileAway},
	{"a waiter whose node is younger than its round has lost its place", replacedWaiter},
	{"a round costs each participant a few requests", wideRound},
	{"a participant that cannot wait has left all the same", interruptedLeave},
	{"a participant that has left cares about the barrier, and not about its session", troubledLeave},
}

const (
	roundPath = "/app/round"
	// These are waiters that answer roll calls, which a test plays by hand. They sort before and after all others.
	firstWaiter, lastWaiter = "00000000-0000-0000-ca11-000000000000", "ffffffff-ffff-ffff-ca11-ffffffffffff"
)

// realWaiter returns the path of the one waiter at a barrier that is not played by hand, or "".
func (m *modelRun) realWaiter(dir string) string {
	for _, path := range m.below(dir + "/") {
		if m.nodeAt(path).Stat.EphemeralOwner != 0 {
			return path
		}
	}
	return ""
}

// callRoll has firstWaiter call the real waiter, and reports whether that has answered.
func (m *modelRun) callRoll(ctx context.Context, dir string) bool {
	path := m.realWaiter(dir)
	if path == "" {
		return false
	}
	_, err := m.clients[0].Set(ctx, path, []byte("called "+firstWaiter), coord.AnyVersion)
	m.must(except(err, coord.ErrNoNode))
	settleBriefly()
	return string(m.nodeAt(path).Data) == "present "+firstWaiter
}

// answerRoll has the waiter at path answer, if it has been called.
func (m *modelRun) answerRoll(ctx context.Context, path string) {
	if caller, called := strings.CutPrefix(string(m.nodeAt(path).Data), "called "); called {
		m.must(errOf(m.clients[0].Set(ctx, path, []byte("present "+caller), coord.AnyVersion)))
	}
}

func closedBarrier(ctx context.Context, m *situationRun) {
	const gate = "/app/gate"
	m.refused(recipes.NewBarrier(m.clients[0], gate+"/").Set(ctx))
	require.Empty(m, m.below("/app"), "a bad path has had its parents made")
	b := recipes.NewBarrier(m.clients[0], gate)
	m.must(b.Wait(ctx), b.Remove(ctx), b.Set(ctx), b.Set(ctx))
	var older atomic.Int64
	c := coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		results[0].Stat.Czxid -= older.Load()
		return results
	})
	waiting := beginCall(ctx, recipes.NewBarrier(c, gate).Wait)
	m.apply(ctx, overwriteOp(gate, "note"), coord.CreateOp(gate+"/foreign", nil))
	require.ErrorIs(m, b.Remove(ctx), coord.ErrNotEmpty)
	older.Store(vary[int64](m, 0, 1000)) // A restore may bring back an older barrier.
	m.must(m.Inject(ctx, fault.Expire("b")))
	settle()
	require.False(m, waiting.returned(), "it has passed a closed barrier")
	m.apply(ctx, coord.MultiOp(removeOp(gate+"/foreign"), removeOp(gate), coord.CreateOp(gate, nil)))
	m.must(errOf(waiting.result()))
	require.Empty(m, watchesOf(m.clients[1]))
}

// waiterGivesUp has things happen at a double barrier between a waiter's answer and its withdrawal.
func waiterGivesUp(ctx context.Context, m *situationRun) {
	without := overwriteOp(roundPath, firstWaiter)
	m.must(m.Preload(map[string][]byte{roundPath + "/" + firstWaiter: nil}), m.PresetVersion(roundPath, vary[int32](m, 0, -1)))
	var meanwhile []coord.Op
	c := around(m.clients[1], true, func(op coord.Op) bool { return op.Kind == coord.OpDelete }, func() { m.apply(ctx, meanwhile...) })
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	entering := begin(waiting, recipes.NewDoubleBarrier(c, roundPath, 2).Enter)
	for range 2 {
		require.True(m, m.callRoll(ctx, roundPath), "it has not answered")
	}
	each := []struct {
		ops     []coord.Op
		outcome string
	}{
		{nil, "failed"},
		{[]coord.Op{removeOp(roundPath + "/" + firstWaiter)}, "failed"},
		{[]coord.Op{without}, "failed"},
		{[]coord.Op{without, without}, "unknown"},
		{[]coord.Op{overwriteOp(roundPath, "no roster")}, "unknown"},
		{[]coord.Op{removeOp(roundPath + "/" + firstWaiter), removeOp(roundPath), coord.CreateOp(roundPath, nil)}, "unknown"},
		{[]coord.Op{overwriteOp(roundPath, path.Base(m.realWaiter(roundPath)))}, "passed"},
	}[m.nextCase(7)]
	meanwhile = each.ops
	giveUp()
	p, err := entering.result()
	if each.outcome == "passed" {
		m.must(err)
		require.Error(m, p.Context().Err())
		require.ErrorIs(m, p.Leave(ctx), recipes.ErrLeaseLost)
		return
	}
	require.ErrorIs(m, err, context.Canceled)
	require.Equal(m, each.outcome == "unknown", errors.Is(err, coord.ErrUnknownOutcome), err)
}

// silentWaiter has the caller of the roll wait for an answer, while something else happens.
func silentWaiter(ctx context.Context, m *situationRun) {
	const silent = roundPath + "/" + lastWaiter
	var t meter
	m.must(m.Preload(map[string][]byte{silent: nil, roundPath + "/foreign": nil}))
	entering := begin(ctx, recipes.NewDoubleBarrier(t.on(m.clients[1]), roundPath, 2).Enter)
	own := m.realWaiter(roundPath)
	switch m.nextCase(7) {
	case 1: // It leaves, and comes again.
		m.apply(ctx, removeOp(silent))
		settle()
		m.apply(ctx, coord.CreateOp(silent, nil))
	case 2:
		m.apply(ctx, overwriteOp(silent, "present "+firstWaiter))
	case 3:
		require.True(m, m.callRoll(ctx, roundPath), "it does not answer while it calls the roll")
	case 4:
		m.apply(ctx, overwriteOp(own, "called by no waiter"))
		settle()
		require.Equal(m, "called by no waiter", string(m.nodeAt(own).Data))
	case 5: // A round starts without it, and it waits for that to end.
		m.apply(ctx, overwriteOp(roundPath, lastWaiter), overwriteOp(silent, ""))
		settle()
		m.apply(ctx, overwriteOp(silent, ""))
		settle()
		require.Empty(m, m.nodeAt(silent).Data, "it calls a participant of the round under way")
		m.apply(ctx, overwriteOp(roundPath, ""))
	case 6:
		m.must(m.Inject(ctx, fault.Expire("b")))
	}
	settle()
	m.must(same("the requests while it waits, and whether it has passed", []any{t.during(settle).requests, entering.returned()}, []any{0, false}))
	require.LessOrEqual(m, len(watchesOf(m.clients[1])), 4)
	m.answerRoll(ctx, silent)
	p := got(entering.result())(m)
	m.must(p.Context().Err(), same("the roster", strings.Fields(string(m.nodeAt(roundPath).Data)), []string{path.Base(own), lastWaiter}))
	m.evict(ctx, silent)
	m.must(p.Leave(ctx))
}

// withdrawnWaiter has the second of two waiters go just before the first starts their round.
func withdrawnWaiter(ctx context.Context, m *situationRun) {
	other := roundPath + "/" + vary(m, lastWaiter, "ffffffff-0000-4000-8000-000000000000") // The second is Curator's.
	var own string
	c := around(m.clients[1], false, setsData, func() {
		if m.apply(ctx, removeOp(other)); path.Base(other) == lastWaiter {
			m.apply(ctx, overwriteOp(own, ""))
		}
	})
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	entering := begin(waiting, recipes.NewDoubleBarrier(c, roundPath, 2).Enter)
	own = m.realWaiter(roundPath)
	m.must(m.PresetVersion(own, vary(m, wrappingVersions...)), m.Preload(map[string][]byte{other: nil}))
	settle()
	m.answerRoll(ctx, other)
	settle()
	m.must(same("who is there, and whether it has passed", []any{m.exists(other), entering.returned()}, []any{false, false}))
	giveUp()
	err := errOf(entering.result())
	require.ErrorIs(m, err, context.Canceled)
	require.NotErrorIs(m, err, coord.ErrUnknownOutcome)
}

// countedWhileAway has Curator create its ready node while a waiter is cut off. One from before
// that waiter came does not count, and nor does that of a round which has started without it.
func countedWhileAway(ctx context.Context, m *situationRun) {
	ready := map[string][]byte{roundPath + "/" + layout.Ready: nil}
	m.must(m.Preload(ready))
	entering := begin(ctx, recipes.NewDoubleBarrier(m.clients[1], roundPath, 2).Enter)
	m.apply(ctx, coord.MultiOp(overwriteOp(roundPath, lastWaiter), removeOp(roundPath+"/"+layout.Ready), coord.CreateOp(roundPath+"/"+layout.Ready, nil)))
	settle()
	require.False(m, entering.returned(), "it has passed alone")
	m.must(m.Inject(ctx, fault.Refuse("b")))
	m.evict(ctx, roundPath+"/"+layout.Ready)
	m.must(m.Preload(ready), m.Inject(ctx, fault.Expire("b")))
	m.Heal()
	m.must(got(entering.result())(m).Leave(ctx))
}

// replacedWaiter has a waiter's node deleted, and its round start just before it makes another.
func replacedWaiter(ctx context.Context, m *situationRun) {
	var own string
	c := around(m.clients[1], false, func(op coord.Op) bool { return op.Kind == coord.OpCreate && op.Path == own }, func() {
		m.apply(ctx, overwriteOp(roundPath, path.Base(own)))
	})
	entering := begin(ctx, recipes.NewDoubleBarrier(c, roundPath, 2).Enter)
	own = m.realWaiter(roundPath)
	m.evict(ctx, own)
	p := got(entering.result())(m)
	require.Error(m, p.Context().Err())
	require.ErrorIs(m, p.Leave(ctx), recipes.ErrLeaseLost)
}

func wideRound(ctx context.Context, m *situationRun) {
	const size = 8
	var t meter
	m.must(m.Preload(map[string][]byte{roundPath: nil}), m.PresetVersion(roundPath, -1))
	c := coord.Intercept(t.on(m.clients[1]), func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		require.True(m, len(ops) == 0 || len(ops[0].Ops) < size, "a transaction grows with the round")
		return next(ctx, ops...)
	})
	var entering []*future[*recipes.Participant]
	for i := range size {
		spent := t.during(func() { entering = append(entering, begin(ctx, recipes.NewDoubleBarrier(c, roundPath, size).Enter)) })
		require.True(m, spent.requests <= 15 || i == size-1, "an arrival has cost %d requests", spent.requests)
	}
	var leaving []*future[struct{}]
	for i, each := range entering {
		m.must(each.err)
		spent := t.during(func() { leaving = append(leaving, beginCall(ctx, each.value.Leave)) })
		require.True(m, spent.requests <= 8 || i == size-1, "a departure has cost %d requests", spent.requests)
		require.Equal(m, i == size-1, leaving[0].returned(), "whether the first has left")
	}
	for _, each := range leaving {
		m.must(errOf(each.result()))
	}
	require.Empty(m, m.below(roundPath+"/"))
}

// interruptedLeave has a participant run out of time in Leave, and call it again once the next round has started.
func interruptedLeave(ctx context.Context, m *situationRun) {
	other := roundPath + "/" + vary(m, "00000000", "ffffffff") + "-0000-4000-8000-000000000000"
	m.must(m.Preload(map[string][]byte{other: nil}))
	p := got(recipes.NewDoubleBarrier(m.clients[1], roundPath, 2).Enter(ctx))(m)
	lost := vary(m, false, true)
	if lost {
		m.evict(ctx, m.realWaiter(roundPath))
		settle()
	}
	began := time.Now()
	err := callWithin(ctx, time.Second, p.Leave)
	require.ErrorIs(m, err, context.DeadlineExceeded)
	require.NotErrorIs(m, err, recipes.ErrLeaseLost)
	require.WithinRange(m, time.Now(), began.Add(time.Second), began.Add(time.Second*3/2))
	m.evict(ctx, other)
	next := got(recipes.NewDoubleBarrier(m.clients[0], roundPath, 1).Enter(ctx))(m)
	err = p.Leave(ctx)
	m.must(except(err, recipes.ErrLeaseLost), same("that it has lost its place", err != nil, lost))
	require.True(m, m.exists(roundPath+"/"+layout.Ready), "Curator's participants of the next round wait for that node")
	m.must(next.Leave(ctx), recipes.DeleteAll(ctx, m.clients[0], roundPath), except(p.Leave(ctx), recipes.ErrLeaseLost))
}

// troubledLeave has a participant's session expire while it waits for another, or the barrier become unreadable.
func troubledLeave(ctx context.Context, m *situationRun) {
	other := roundPath + "/" + vary(m, "00000000", "ffffffff") + "-0000-4000-8000-000000000000"
	m.must(m.Preload(map[string][]byte{other: nil}))
	leaving := beginCall(ctx, got(recipes.NewDoubleBarrier(m.clients[1], roundPath, 2).Enter(ctx))(m).Leave)
	want := vary(m, nil, coord.ErrNoAuth)
	if want != nil {
		m.apply(ctx, coord.SetACLOp(roundPath, []coord.ACL{coord.WorldACL(coord.PermDelete)}, coord.AnyVersion))
	}
	m.must(m.Inject(ctx, fault.Expire("b")))
	settle()
	require.Equal(m, want != nil, leaving.returned(), "whether Leave has returned")
	m.evict(ctx, other)
	require.ErrorIs(m, errOf(leaving.result()), want)
}
