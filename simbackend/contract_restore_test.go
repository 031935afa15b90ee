package simbackend_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/zkrules"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A heldRead is a watched read of a scripted client, with each of its callers' channels.
type heldRead struct {
	op      coord.Op
	stat    coord.Stat
	cancel  context.CancelFunc
	watches []<-chan coord.Event
}

// holdReads has one or two callers each watch the data or the children of n nodes, and returns the latest write that any saw.
func holdReads(c *scriptedConn, n int) (reads []*heldRead, latest int64) {
	s := c.backend.sim
	for i := range n {
		ctx, cancel := context.WithCancel(s.Context())
		r := &heldRead{cancel: cancel, stat: coord.Stat{Czxid: 1, Mzxid: int64(2 + s.Choose(50)), Pzxid: int64(2 + s.Choose(50))}}
		r.op = coord.Op{Kind: oneOf(s, coord.OpGet, coord.OpExists, coord.OpChildren), Path: fmt.Sprint("/", i), Watch: true}
		for range 1 + s.Choose(2) {
			r.watches = append(r.watches, c.exchange(ctx, r.op, coord.Result{Stat: r.stat}).Watch)
		}
		if r.op.Kind == coord.OpChildren {
			latest = max(latest, r.stat.Pzxid)
		} else {
			r.op.Kind, latest = coord.OpGet, max(latest, r.stat.Mzxid) // An exists would leave a watch on a node that is gone.
		}
		reads = append(reads, r)
	}
	return reads, latest
}

// answerAgain answers the read on a new connection, after a drawn change, and returns the event that is due.
func (r *heldRead) answerAgain(c *scriptedConn) (want coord.EventType) {
	s, answer := c.backend.sim, coord.Result{Stat: r.stat}
	switch s.Choose(6) {
	case 1:
		if answer.Stat.Mzxid = 100; r.op.Kind == coord.OpGet {
			want = coord.EventDataChanged
		}
	case 2:
		if answer.Stat.Pzxid = 100; r.op.Kind == coord.OpChildren {
			want = coord.EventChildrenChanged
		}
	case 3:
		answer.Stat, want = coord.Stat{Czxid: 100, Mzxid: 100, Pzxid: 100}, coord.EventDeleted
	case 4:
		answer.Err, want = coord.ErrNoNode, coord.EventDeleted
	case 5:
		answer.Err, want = coord.ErrNoAuth, coord.EventRecheck
	}
	require.Equal(s, describeOp(r.op), c.reply(answer))
	return want
}

// hasFired fails unless each caller has got that event, or none for zero.
func (r *heldRead) hasFired(s *simtest.Sim, want coord.EventType) {
	for _, watch := range r.watches {
		if events := unread(watch); want == 0 {
			require.Empty(s, events)
		} else {
			require.Equal(s, []coord.Event{{Type: want, Path: r.op.Path}}, events)
		}
	}
}

// restoredWatches reconnects a client with watches. It sets many in bulk if it can, and otherwise reads each node
// again within its window. Persistent watches follow, and only then a caller's request. A watch fires just if its
// node has changed, or was absent.
func restoredWatches(s *simtest.Sim) {
	window := 1 + s.Choose(2)
	b := newScripted(s, 2, plainRules, coord.WithMaxInFlight(window))
	c := b.connect()
	b.noBulk = s.Choose(2) == 1
	stream := c.exchange(s.Context(), coord.WatchOp("/stream"), coord.Result{}).Watch
	absent := c.exchange(s.Context(), coord.ExistsOp("/absent").Watched(), coord.Result{Err: coord.ErrNoNode}).Watch
	reads, latest := holdReads(c, s.Choose(8))
	c.Lost(errReset)
	b.batch(s.Context(), coord.GetOp("/next"))
	if s.Choose(3) == 2 { // The first attempt gets only so far.
		b.dialed().accept().Lost(errReset)
	}
	c = b.dialed().accept()
	require.Equal(s, []coord.Event{{Type: coord.EventRecheck, Path: "/absent"}}, unread(absent))
	var want, watching []string
	paths, bulk := map[coord.OpKind][]string{}, len(reads) > 2*window
	for _, r := range reads {
		paths[r.op.Kind] = append(paths[r.op.Kind], r.op.Path)
	}
	if bulk {
		want = append(want, fmt.Sprint("rewatch ", paths[coord.OpGet], paths[coord.OpChildren], latest))
	}
	for i, r := range reads {
		var event coord.EventType
		if !bulk || b.noBulk {
			require.LessOrEqual(s, b.client.Stats().InFlight, window)
			if last := reads[len(reads)-1]; i == 0 && len(reads) > window && s.Choose(2) == 1 { // It gives up before its turn.
				last.cancel()
				b.settle(1)
				last.op.Watch = false
			}
			if event = coord.EventRecheck; r.op.Watch {
				event, want = r.answerAgain(c), append(want, describeOp(r.op))
			}
		}
		if r.hasFired(s, event); event == 0 {
			watching = append(watching, slices.Repeat([]string{r.op.Path}, len(r.watches))...)
		}
	}
	require.Equal(s, append(want, "watch /stream", "get /next"), c.taken())
	require.Equal(s, append(watching, "/stream"), b.client.Watches())
	require.Equal(s, 1, b.client.Stats().InFlight)
	require.Empty(s, stream)
}

// givenUpBeforeTheBulk has a caller give up its watch while a lost write holds the new connection back. It is not set again.
func givenUpBeforeTheBulk(s *simtest.Sim) {
	b := newScripted(s, 2, plainRules, coord.WithMaxInFlight(1))
	reads, _ := holdReads(b.connect(), 4)
	b.batch(s.Context(), coord.SetOp("/n", nil, 0))
	b.open.Lost(errReset)
	c, gone := b.dialed().shake(), oneOf(s, reads...)
	gone.cancel()
	b.settle(1)
	c.renew()
	sent := strings.Join(c.taken(), " ")
	for _, r := range reads {
		require.Equal(s, r != gone, strings.Contains(sent, r.op.Path), sent)
	}
}

// restoredStreams reconnects a client with persistent watches, some of them alike, and some given up. It sets each
// path and mode again once, oldest first. A lasting refusal ends just those watches, and any other costs the connection.
func restoredStreams(s *simtest.Sim) {
	b := newScripted(s, 2, plainRules)
	c, watches := b.connect(), map[string][]<-chan coord.Event{}
	ctx, cancel := context.WithCancel(s.Context())
	var requests, paths []string
	for range 1 + s.Choose(6) {
		op := oneOf(s, coord.WatchOp, coord.WatchTreeOp)(oneOf(s, "/c", "/a", "/b"))
		if s.Choose(4) == 3 {
			c.exchange(ctx, op, coord.Result{})
			continue
		}
		request := describeOp(op)
		if watches[request] == nil {
			requests = append(requests, request)
		}
		watches[request], paths = append(watches[request], c.exchange(s.Context(), op, coord.Result{}).Watch), append(paths, op.Path)
	}
	cancel()
	b.settle(1)
	require.Equal(s, paths, b.client.Watches())
	c.Lost(errReset)
	if c = b.dialed().accept(); len(requests) > 0 && s.Choose(2) == 1 {
		c.reply(coord.Result{Err: coord.ErrThrottled})
		require.True(s, c.closed)
		c = b.dialed().accept()
	}
	require.Equal(s, requests, c.taken())
	require.Zero(s, b.client.Stats().InFlight, "they go outside the window")
	for _, request := range requests {
		err, path := oneOf(s, nil, nil, coord.ErrNoAuth, errors.ErrUnsupported), strings.Fields(request)[1]
		for _, watch := range watches[request] {
			unread(watch)
		}
		c.reply(coord.Result{Err: err})
		for _, watch := range watches[request] {
			require.Equal(s, []coord.Event{{Type: coord.EventRecheck, Path: path}}, unread(watch))
		}
		changed := coord.Event{Type: coord.EventDataChanged, Path: path}
		if c.Notified(changed); err != nil {
			changed = coord.Event{} // The channel is closed.
		}
		for _, watch := range watches[request] {
			require.Equal(s, changed, <-watch)
		}
	}
}

// raisedZxids has an operator's offset apply. Callers see raised zxids, and a watch goes by the server's own.
func raisedZxids(s *simtest.Sim) {
	b := newScripted(s, 1, zkRules)
	c, answer := b.connect(), coord.Result{Stat: coord.Stat{Czxid: 1, Mzxid: 2, Pzxid: 3}}
	b.rules.(*zkrules.Rules).NewConnection().Set(map[string]int64{"/app": 100})
	read := c.exchange(s.Context(), oneOf(s, coord.GetOp("/app/n"), coord.ChildrenOp("/app")).Watched(), answer)
	require.Equal(s, coord.Stat{Czxid: 101, Mzxid: 102, Pzxid: 103}, read.Stat)
	c.Lost(errReset)
	b.dialed().accept().reply(answer)
	require.Empty(s, read.Watch)
}
