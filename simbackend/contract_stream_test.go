package simbackend_test

import (
	"context"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/simtest"
)

// lastEvents ends a watch in two ways at once: by its context, and by an event or an expiry. A one-shot watch gets just
// one event, a persistent one ends with a recheck, and both are closed. Only a persistent one needs removing from the server.
func lastEvents(s *simtest.Sim) {
	b := newScripted(s, 1, plainRules)
	c, op := b.connect(), oneOf(s, coord.GetOp("/n").Watched(), coord.ChildrenOp("/n").Watched(), coord.WatchOp("/n"))
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	watch, ends := c.exchange(ctx, op, coord.Result{}).Watch, []func(){cancel, oneOf(s, c.Expired, func() {
		c.Notified(coord.Event{Type: coord.EventDeleted, Path: "/n"})
	})}
	c.taken()
	first := s.Choose(2)
	ends[first]()
	require.True(s, first == 0 || op.Kind == coord.OpWatch || len(watch) == 1)
	ends[1-first]()
	var events []coord.Event
	for e := range watch {
		events = append(events, e)
	}
	if b.settle(1); op.Kind == coord.OpWatch {
		require.Equal(s, len(events)-1, slices.Index(events, coord.Event{Type: coord.EventRecheck, Path: "/n"}))
	} else {
		require.Len(s, events, 1)
		require.Empty(s, c.taken())
	}
	require.Empty(s, b.client.Watches())
}

// abandonedStream gives up a persistent watch. Its next event removes it from the server, once, unless some other
// watch on that path is held or on its way.
func abandonedStream(s *simtest.Sim) {
	b := newScripted(s, 1, oneOf(s, plainRules, zkRules))
	c := b.connect()
	ctx, cancel := context.WithCancel(s.Context())
	c.exchange(s.Context(), coord.WatchOp("/elsewhere"), coord.Result{})
	c.exchange(ctx, coord.WatchOp("/n/a"), coord.Result{Err: coord.ErrNoAuth}) // This one leaves nothing to remove.
	c.exchange(ctx, coord.WatchTreeOp("/n"), coord.Result{})
	cancel()
	path := oneOf(s, "/n", "/n", "/m")
	other := oneOf(s, coord.GetOp(path), coord.GetOp(path).Watched(), coord.ChildrenOp(path).Watched(), coord.WatchOp(path))
	if b.batch(s.Context(), other); s.Choose(2) == 1 {
		c.reply(coord.Result{})
	}
	c.taken()
	for range 2 {
		c.Notified(coord.Event{Type: coord.EventDataChanged, Path: "/n/a/b"})
	}
	if other.Watch && path == "/n" {
		require.Empty(s, c.taken())
		return
	}
	b.batch(s.Context(), coord.GetOp("/n").Watched())
	require.Equal(s, []string{"unwatch /n", "get /n watched"}, c.taken(), "a read can no longer count on it")
}

// watchesThatInterfere sets a one-shot and a persistent watch on one path of ZooKeeper, where each may replace the other.
// A listing's watch is set again beside a recursive one, and a read that counted on a watch that was refused is woken.
func watchesThatInterfere(s *simtest.Sim) {
	b := newScripted(s, 1, zkRules)
	c, stream := b.connect(), oneOf(s, coord.WatchOp("/n"), coord.WatchTreeOp("/n"))
	read, refusal := oneOf(s, coord.GetOp("/n"), coord.ChildrenOp("/n")).Watched(), oneOf(s, nil, coord.ErrThrottled)
	ops, at := []coord.Op{stream}, s.Choose(2)
	results := b.batch(s.Context(), slices.Insert(ops, at, read)...)
	c.taken()
	for _, err := range slices.Insert([]error{refusal}, at, nil) {
		c.reply(coord.Result{Err: err})
	}
	watch := results.get()[at].Watch
	var want []string
	if refusal == nil && stream.Recursive && read.Kind == coord.OpChildren {
		want = []string{"children /n watched"}
	}
	require.Equal(s, want, c.taken())
	require.Equal(s, refusal != nil, len(watch) > 0)
	if refusal != nil {
		return
	}
	c.Lost(errReset)
	c = b.dialed().accept()
	c.reply(coord.Result{})
	c.reply(coord.Result{})
	require.Equal(s, append([]string{describeOp(read), describeOp(stream)}, want...), c.taken())
}

// wideningWatch has a child come or go while a recursive watch is on its way. That may have replaced the
// watches on its parent already, and they must still tell of the change.
func wideningWatch(s *simtest.Sim) {
	b := newScripted(s, 1, zkRules)
	c := b.connect()
	watch := c.exchange(s.Context(), oneOf(s, coord.ChildrenOp("/n").Watched(), coord.WatchOp("/n")), coord.Result{}).Watch
	b.batch(s.Context(), coord.WatchTreeOp("/n"))
	c.Notified(coord.Event{Type: oneOf(s, coord.EventCreated, coord.EventDeleted), Path: "/n/child"})
	require.Equal(s, []coord.Event{{Type: coord.EventChildrenChanged, Path: "/n"}}, unread(watch))
}
