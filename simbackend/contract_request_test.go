package simbackend_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/internal/zkproto"
	"github.com/paddock/paddock/simbackend/simtest"
)

// wellFormed sends requests at the edge of what is valid, and just beyond it. Only the valid ones reach a server, in the namespace.
func wellFormed(s *simtest.Sim) {
	const limit, longestTTL = 1024, (1<<40 - 1) * time.Millisecond
	ns := oneOf(s, "", "/ns")
	b := newScripted(s, 1, zkRules, coord.WithNamespace(ns), coord.WithMaxRequestSize(limit), coord.WithDigestAuth(strings.Repeat("u", 500), "secret"))
	c, empty := b.connect(), coord.SetOp(ns+"/n", nil, 0)
	room, open := limit-zkproto.RequestSize(&empty), []coord.ACL{coord.WorldACL(coord.PermAll)}
	for _, op := range []coord.Op{
		coord.CreateOp("/n", nil, coord.TTL(time.Millisecond)), coord.CreateOp("/n", nil, coord.TTL(longestTTL), coord.Sequential),
		coord.CreateOp("/n", nil, coord.Container), coord.CreateOp("/n/", nil, coord.Sequential), coord.CreateOp("/", nil, coord.Sequential),
		coord.SetOp("/n", make([]byte, room), 0), coord.SetACLOp("/n", open, 0), coord.GetACLOp("/n"), coord.WatchTreeOp("/n"),
	} {
		require.NoError(s, c.exchange(s.Context(), op, coord.Result{}).Err)
		op.Path = ns + op.Path
		require.Equal(s, []string{describeOp(op)}, c.taken())
	}
	c.exchange(s.Context(), coord.SyncOp(), coord.Result{})
	c.exchange(s.Context(), coord.GetOp("/"), coord.Result{})
	require.Equal(s, []string{"sync /", "get " + max(ns, "/")}, c.taken())

	own := coord.CreateOp("/n", nil, coord.NodeACL(coord.AuthACL(coord.PermAll))) // The server puts the long name in its place.
	for want, more := range map[error][]coord.Op{
		coord.ErrInvalid: {
			coord.CreateOp("/n", nil, coord.TTL(longestTTL+1)), coord.CreateOp("/n", nil, coord.TTL(time.Millisecond-1)),
			coord.CreateOp("/n", nil, coord.TTL(time.Second), coord.Container), coord.CreateOp("n", nil, coord.Sequential),
			coord.MultiOp(empty, coord.DeleteOp("no slash", 0)), coord.MultiOp(coord.MultiOp()), coord.SetACLOp("no slash", open, 0),
		},
		coord.ErrInvalidACL: nil,
		coord.ErrTooLarge:   {coord.SetOp("/n", make([]byte, room+1), 0), coord.MultiOp(own, own, own, own)},
	} {
		ops := slices.Concat(malformed[want], more)
		for i, r := range b.batch(s.Context(), ops...).get() {
			require.ErrorIs(s, r.Err, want, describeOp(ops[i]))
			var named *coord.Error
			require.ErrorAs(s, r.Err, &named)
			require.True(s, ops[i].Kind == coord.OpMulti || named.Path == ops[i].Path, "%v", r.Err)
		}
	}
	require.Empty(s, c.taken())
}

// ownBuffers has a caller reuse its requests while they are on their way. Neither side sees what the other does to them.
func ownBuffers(s *simtest.Sim) {
	b, inMulti := newScripted(s, 1, plainRules, coord.WithNamespace("/ns")), s.Choose(2) == 1
	c := b.connect()
	create := func(path string) coord.Op {
		return coord.CreateOp(path, []byte("data"), coord.NodeACL(coord.WorldACL(coord.PermRead)))
	}
	mine := []coord.Op{create("/n")}
	ctx, cancel := context.WithCancel(s.Context())
	ops := mine
	if inMulti {
		ops = []coord.Op{coord.MultiOp(mine...)}
	}
	results := b.batch(ctx, ops...)
	cancel()
	b.settle(1)
	require.Equal(s, create("/n"), mine[0])
	clear(mine[0].Data)
	clear(mine[0].ACL)
	clear(mine)
	sent := *c.unanswered[0]
	if inMulti {
		sent = sent.Ops[0]
	}
	require.Equal(s, create("/ns/n"), sent)
	c.reply(coord.Result{})
	require.ErrorIs(s, results.get()[0].Err, coord.ErrUnknownOutcome, "a late answer has changed the caller's result")
}

// shapesOfResults has a server answer with more than was asked for. A result holds what the method of its name
// returns, with the caller's paths.
func shapesOfResults(s *simtest.Sim) {
	type results = []coord.Result
	b := newScripted(s, 1, plainRules, coord.WithNamespace("/ns"))
	c, stat := b.connect(), coord.Stat{Czxid: 1, Mzxid: 2, Pzxid: 3}
	create, set := coord.CreateOp("/d/n", nil), coord.SetOp("/m", nil, 0)
	failure := func(kind coord.OpKind, path string, err error) error {
		return &coord.Error{Op: kind, Path: path, Err: err}
	}
	createFailed, setFailed := failure(coord.OpCreate, "/d/n", coord.ErrNodeExists), failure(coord.OpSet, "/m", coord.ErrBadVersion)
	for _, each := range []struct {
		op           coord.Op
		answer, want coord.Result
	}{
		{coord.ExistsOp("/n"), coord.Result{Stat: stat}, coord.Result{Exists: true, Stat: stat}},
		{coord.ExistsOp("/n"), coord.Result{Err: coord.ErrNoNode, Stat: stat}, coord.Result{}},
		{coord.ExistsOp("/"), coord.Result{Err: coord.ErrNoAuth}, coord.Result{Err: failure(coord.OpExists, "/", coord.ErrNoAuth)}},
		{coord.GetOp("/n").Watched(), coord.Result{Err: coord.ErrNoNode, Stat: stat}, coord.Result{Err: failure(coord.OpGet, "/n", coord.ErrNoNode)}},
		{coord.ChildrenOp("/n"), coord.Result{Children: []string{"b", "c", "a"}}, coord.Result{Children: []string{"a", "b", "c"}}},
		{coord.ChildrenOp("/n"), coord.Result{Children: []string{}}, coord.Result{}},
		{create, coord.Result{Path: "/ns/d/n", Stat: stat}, coord.Result{Path: "/d/n"}},
		{coord.SyncOp(), coord.Result{Path: "/"}, coord.Result{}},
		{coord.WatchOp("/n"), coord.Result{Stat: stat}, coord.Result{}},
		{coord.MultiOp(), coord.Result{Results: results{}}, coord.Result{}},
		{coord.MultiOp(), coord.Result{Err: coord.ErrThrottled}, coord.Result{Err: failure(coord.OpMulti, "", coord.ErrThrottled)}},
		{coord.MultiOp(create, set), coord.Result{Results: results{{Path: "/ns/d/n"}, {Stat: stat}}}, coord.Result{Results: results{{Path: "/d/n"}, {Stat: stat}}}},
		{coord.MultiOp(set), coord.Result{Err: coord.ErrThrottled}, coord.Result{Err: failure(coord.OpMulti, "/m", coord.ErrThrottled)}},
		{coord.MultiOp(set), coord.Result{Err: coord.ErrThrottled, Results: results{{}}}, coord.Result{Err: failure(coord.OpMulti, "/m", coord.ErrThrottled)}},
		{
			coord.MultiOp(create, set), coord.Result{Err: coord.ErrBadVersion, Results: results{{}, {Err: coord.ErrBadVersion}}},
			coord.Result{Err: setFailed, Results: results{{Err: failure(coord.OpCreate, "/d/n", coord.ErrAborted)}, {Err: setFailed}}},
		},
		{
			coord.MultiOp(create, set), coord.Result{Err: coord.ErrNodeExists, Results: results{{Err: coord.ErrNodeExists}, {Err: errReset}}},
			coord.Result{Err: createFailed, Results: results{{Err: createFailed}, {Err: failure(coord.OpSet, "/m", coord.ErrAborted)}}},
		},
	} {
		got := c.exchange(s.Context(), each.op, each.answer)
		require.Equal(s, each.op.Watch && each.want.Err == nil, got.Watch != nil)
		each.want.SessionID, each.want.Watch = c.SessionID, got.Watch
		require.Equal(s, each.want, got, describeOp(each.op))
	}
}

// distinctIDs asks two sessions for many ids. None repeats, and none takes a request.
func distinctIDs(s *simtest.Sim) {
	b, seen := newScripted(s, 1, plainRules), map[string]bool{}
	b.sessions = oneOf[int64](s, 0, 1<<60)
	for c := b.connect(); len(seen) < 40; c = b.dialed().accept() {
		for range 20 {
			id, err := b.session().NewID(s.Context())
			require.NoError(s, err)
			require.Regexp(s, `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, id)
			require.False(s, seen[id], id)
			seen[id] = true
		}
		require.Empty(s, c.taken())
		b.sessions += oneOf[int64](s, 0, 1<<60-1) // The next id differs in its last digit, or only in its first.
		c.Expired()
	}
}

// placesInLine has writes come after many reads, of which some give up. Each write waits behind a window's worth
// of reads, and nothing else changes places.
func placesInLine(s *simtest.Sim) {
	window := 1 + s.Choose(3)
	b := newScripted(s, 1, plainRules, coord.WithMaxInFlight(window))
	b.connect().Lost(errReset)
	ctx, cancel := context.WithCancel(s.Context())
	var reads, want []string
	for i := range s.Choose(10) {
		if op := coord.GetOp(fmt.Sprint("/", i)); s.Choose(4) == 3 {
			b.batch(ctx, op)
		} else {
			b.batch(s.Context(), op)
			reads = append(reads, describeOp(op))
		}
	}
	cancel()
	b.settle(1)
	require.Equal(s, len(reads), b.client.Stats().Waiting)
	for i := range s.Choose(4) {
		op, ahead := coord.CreateOp(fmt.Sprint("/", i), nil, oneOf(s, 0, coord.Ephemeral)), min(window, len(reads))
		b.batch(s.Context(), op)
		want, reads = append(append(want, reads[:ahead]...), describeOp(op)), reads[ahead:]
	}
	c := b.dialed().accept()
	if len(want) == 0 && s.Choose(2) == 1 { // Reads that are sent again keep their places.
		c.Lost(errReset)
		c = b.dialed().accept()
	}
	want = append(want, reads...)
	for i, request := range want {
		inFlight, stats := min(window, len(want)-i), b.client.Stats()
		require.Equal(s, []int{inFlight, len(want) - i - inFlight}, []int{stats.InFlight, stats.Waiting})
		require.Equal(s, request, c.reply(coord.Result{}))
	}
}

// lostInFlight loses a connection under two batches that take turns. Reads are sent again in their order. A lost
// write ends its batch, and nothing follows it until a renewal is answered.
func lostInFlight(s *simtest.Sim) {
	b := newScripted(s, 2, plainRules, coord.WithMaxInFlight(2))
	c, second := b.connect(), oneOf(s, coord.SetOp("/b", nil, 0), coord.GetOp("/b"))
	b.batch(s.Context(), coord.GetOp("/0"), coord.GetOp("/1"), coord.GetOp("/2"), coord.GetOp("/3"))
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	other := b.batch(ctx, second, coord.GetOp("/c"))
	require.Equal(s, 4, b.client.Stats().Waiting)
	c.reply(coord.Result{})
	c.reply(coord.Result{})
	require.Equal(s, []string{"get /0", "get /1", "get /2", describeOp(second)}, c.taken())
	want, reason := []string{"get /2", "get /3"}, coord.ErrAborted
	if s.Choose(2) == 1 {
		cancel()
		b.settle(1)
		reason = context.Canceled
	} else if !second.Kind.IsWrite() {
		want[1] = "get /b"
	}
	c.Lost(fmt.Errorf("read: %w", context.DeadlineExceeded))
	if c = b.dialed().shake(); second.Kind.IsWrite() {
		results := other.get()
		require.ErrorIs(s, results[0].Err, coord.ErrUnknownOutcome)
		require.NotErrorIs(s, results[0].Err, context.DeadlineExceeded, "that deadline was not the caller's")
		require.ErrorIs(s, results[1].Err, reason)
		c.answerRenewal(driver.Proof{}, coord.ErrThrottled)
		b.await(c.isRenewing)
		require.Empty(s, c.taken())
		c.renew()
	}
	require.Equal(s, want, c.taken())
}

// firstSessionBinds starts a batch between two sessions, and ends the one that it is first sent on. It goes on
// to the third only if it creates no ephemeral node.
func firstSessionBinds(s *simtest.Sim) {
	b, mode := newScripted(s, 1, oneOf(s, plainRules, zkRules), coord.WithMaxInFlight(1)), oneOf(s, 0, coord.Ephemeral)
	b.connect().Expired()
	create := coord.CreateOp("/e", nil, mode)
	results := b.batch(s.Context(), coord.GetOp("/n"), oneOf(s, create, coord.MultiOp(create, coord.CreateOp("/p", nil))))
	b.dialed().accept().Expired()
	if c := b.dialed().accept(); mode == coord.Ephemeral {
		require.ErrorIs(s, results.get()[1].Err, coord.ErrSessionExpired)
	} else {
		require.Equal(s, []string{"get /n"}, c.taken())
	}
}

// expiryWhileCounting ends a session that has as many ephemeral nodes as it may, while a create waits for the client to
// count them. That create must not run on the next session, nor may a later one of the old session when the next is full too.
func expiryWhileCounting(s *simtest.Sim) {
	b := newScripted(s, 1, zkRules, coord.WithMaxRequestSize(1024))
	c, old := b.connect(), b.session()
	create := func(i int) coord.Op { return coord.CreateOp(fmt.Sprintf("/%0900d", i), nil, coord.Ephemeral) } // Two fit.
	fill := func() {
		for i := range 2 {
			require.NoError(s, c.exchange(s.Context(), create(i), coord.Result{Path: create(i).Path}).Err)
		}
		c.taken()
	}
	fill()
	caller := oneOf[coord.Tree](s, b.client, old)
	results := inBackground(b, func() []coord.Result { return caller.Batch(s.Context(), create(2)) })
	require.Contains(s, c.taken(), describeOp(coord.GetOp(create(0).Path).Watched()))
	c.Expired()
	b.settle(1)
	c = b.dialed().accept()
	require.ErrorIs(s, results.get()[0].Err, coord.ErrSessionExpired)
	fill()
	results = inBackground(b, func() []coord.Result { return old.Batch(s.Context(), create(2)) })
	require.ErrorIs(s, results.get()[0].Err, coord.ErrSessionExpired)
	require.Empty(s, c.taken())
}
