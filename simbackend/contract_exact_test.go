package simbackend_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/simtest"
)

// An exactScenario injects its own faults, if any, so that it can foretell each result.
type exactScenario struct {
	name string
	play simtest.Scenario
	runs int
	only string // the one backend that it suits, or empty
	opts []simtest.Option
}

var exactScenarios = []exactScenario{
	{name: "events", play: everyEvent, runs: 60},
	{name: "results of sets", play: resultsOfSets, runs: 24},
	{name: "slow reader", play: slowReader, runs: 2},
	{name: "ends of watches", play: endsOfWatches, runs: 30},
	{name: "watches on one path", play: watchesOnOnePath, runs: 250},
	{name: "failover", play: failover, runs: 20, opts: []simtest.Option{simtest.WithEnsemble(simbackend.WithServers(5))}},
	{name: "lagging server", play: laggingServer, runs: 12},
	{name: "closing", play: closing, runs: 16},
	{name: "ends of calls", play: endsOfCalls, runs: 30},
	{name: "waiting calls", play: waitingCalls, runs: 16},
	{name: "connecting", play: connecting, runs: 20},
	{name: "fair shares", play: fairShares, runs: 6, opts: []simtest.Option{simtest.WithEnsemble(simbackend.WithLatency(time.Millisecond))}},
	{name: "access", play: access, runs: 20, only: "zk"},
	{name: "ephemerals", play: mostEphemerals, runs: 12, only: "zk"},
}

func oneOf[T any](s *simtest.Sim, from ...T) T { return from[s.Choose(len(from))] }

// succeed makes requests in one batch, none of which may fail.
func succeed(s *simtest.Sim, c coord.Tree, ops ...coord.Op) []coord.Result {
	s.Helper()
	results := c.Batch(s.Context(), ops...)
	for _, r := range results {
		require.NoError(s, r.Err)
	}
	return results
}

func inject(s *simtest.Sim, faults ...fault.Fault) {
	for _, f := range faults {
		require.NoError(s, s.Inject(s.Context(), f))
	}
}

// unread returns the events that have come.
func unread(watch <-chan coord.Event) (events []coord.Event) {
	for range len(watch) {
		events = append(events, <-watch)
	}
	return events
}

// A family is what the node /p and its children should be.
type family struct {
	*simtest.Sim
	children         []string
	created, changes int
	data             []byte
	events           []coord.Event // for each change, as a watch on the tree gets them
}

// write draws a request that succeeds.
func (f *family) write() coord.Op {
	var ops []coord.Op
	note := func(op coord.Op, typ coord.EventType, path string) {
		ops, f.events = append(ops, op), append(f.events, coord.Event{Type: typ, Path: path})
	}
	remove := func(n int) {
		for _, name := range f.children[:n] {
			note(coord.DeleteOp("/p/"+name, coord.AnyVersion), coord.EventDeleted, "/p/"+name)
		}
		f.children, f.changes = f.children[n:], f.changes+n
	}
	switch data := []byte(strings.Repeat("x", oneOf(f.Sim, 0, 5, 600))); f.Choose(6) {
	case 0:
		f.data = data
		note(coord.SetOp("/p", data, coord.AnyVersion), coord.EventDataChanged, "/p")
		return ops[0]
	case 1:
		note(coord.CreateOp("/p/brief", nil), coord.EventCreated, "/p/brief")
		note(coord.DeleteOp("/p/brief", 0), coord.EventDeleted, "/p/brief")
		f.created, f.changes = f.created+1, f.changes+2
		return coord.MultiOp(ops...)
	case 2:
		remove(len(f.children))
		note(coord.DeleteOp("/p", coord.AnyVersion), coord.EventDeleted, "/p")
		note(coord.CreateOp("/p", data), coord.EventCreated, "/p")
		f.created, f.changes, f.data = 0, 0, data
	default:
		remove(min(f.Choose(4), len(f.children)))
	}
	for range f.Choose(4) {
		prefix := fmt.Sprintf("n%03d-", len(f.events))
		name := fmt.Sprintf("%s%010d", prefix, f.created)
		note(coord.CreateOp("/p/"+prefix, nil, coord.Sequential), coord.EventCreated, "/p/"+name)
		f.children, f.created, f.changes = append(f.children, name), f.created+1, f.changes+1
	}
	return coord.MultiOp(ops...)
}

// everyEvent has two clients change a node and its children. Reads show just that, and a
// watch on the tree tells of each change to a node once and in order.
func everyEvent(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/p": {}}))
	clients, f := []coord.Coordinator{s.Client("a"), s.Client("b")}, &family{Sim: s, data: []byte{}}
	watch := succeed(s, clients[0], coord.WatchTreeOp(oneOf(s, "/p", "/")))[0].Watch
	for range 8 {
		ops := make([]coord.Op, 1+s.Choose(3))
		for i := range ops {
			ops[i] = f.write()
		}
		if s.Choose(2) == 1 { // The result of a set shows what came before it in its transaction.
			last := &ops[len(ops)-1]
			if set := coord.SetOp("/p", f.data, coord.AnyVersion); last.Kind == coord.OpMulti {
				last.Ops, f.events = append(last.Ops, set), append(f.events, coord.Event{Type: coord.EventDataChanged, Path: "/p"})
			}
		}
		written := succeed(s, oneOf(s, clients...), ops...)[len(ops)-1]
		if n := len(written.Results); n > 0 {
			written = written.Results[n-1]
		}
		reads := succeed(s, oneOf(s, clients...), coord.SyncOp(), coord.GetOp("/p").Watched(), coord.ChildrenOp("/p").Watched())
		stat := reads[1].Stat
		require.Equal(s, fmt.Sprint(f.data, f.children, f.changes, len(f.children)), fmt.Sprint(reads[1].Data, reads[2].Children, stat.ChildVersion, stat.NumChildren))
		require.Contains(s, []coord.Stat{{}, stat}, written.Stat)
		if len(f.children) > 0 {
			youngest := succeed(s, clients[0], coord.SyncOp(), coord.GetOp("/p/"+f.children[len(f.children)-1]))[1]
			require.GreaterOrEqual(s, stat.Pzxid, youngest.Stat.Czxid)
		}
	}
	succeed(s, clients[0], coord.SyncOp(), coord.ExistsOp("/missing"))
	byPath := func(events []coord.Event) []coord.Event {
		slices.SortStableFunc(events, func(a, b coord.Event) int { return strings.Compare(a.Path, b.Path) })
		return events
	}
	require.Equal(s, byPath(f.events), byPath(unread(watch)))
}

// resultsOfSets has a set share its transaction, or its batch, with later changes to its node. Its result shows none of those,
// but does show another client's earlier ones.
func resultsOfSets(s *simtest.Sim) {
	c, other := s.Client("a"), s.Client("b")
	succeed(s, c, coord.CreateOp("/p", nil), coord.CreateOp("/p/0", nil), coord.GetOp("/p"))
	succeed(s, other, coord.CreateOp("/p/1", nil), coord.DeleteOp("/p/0", 0))
	if s.Choose(2) == 1 {
		succeed(s, other, coord.DeleteOp("/p/1", 0))
	}
	want := succeed(s, other, coord.GetOp("/p"))[0].Stat
	ops := []coord.Op{coord.SetOp("/p", nil, 0), coord.CreateOp("/p/2", nil)}
	if want.NumChildren == 0 {
		ops[1] = oneOf(s, ops[1], coord.DeleteOp("/p", 1))
	}
	if s.Choose(2) == 1 {
		ops = []coord.Op{coord.MultiOp(ops...)}
	}
	set := succeed(s, c, ops...)[0]
	if len(set.Results) > 0 {
		set = set.Results[0]
	}
	want.Version, want.Mzxid, want.Mtime = 1, set.Stat.Mzxid, set.Stat.Mtime
	require.Equal(s, want, set.Stat)
}

// slowReader lets more events come than a watch holds. It is told to look again, and then goes on.
func slowReader(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/n": nil}))
	c := s.Client("a")
	watch := succeed(s, c, coord.WatchOp("/n"))[0].Watch
	for range cap(watch) + 5 {
		require.NoError(s, s.Preload(map[string][]byte{"/n": nil}))
	}
	set := coord.SetOp("/n", nil, coord.AnyVersion)
	succeed(s, c, set)
	events := unread(watch)
	require.Equal(s, len(events)-1, slices.Index(events, coord.Event{Type: coord.EventRecheck, Path: "/n"}))
	succeed(s, c, set, set, coord.GetOp("/n"))
	require.Equal(s, slices.Repeat([]coord.Event{{Type: coord.EventDataChanged, Path: "/n"}}, 2), unread(watch))
}

// endsOfWatches ends a watch in each way. It gives one last event and is closed, and leaves its neighbours alone.
func endsOfWatches(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/d/n": nil}))
	c, other := s.Client("a", coord.WithMaxInFlight(1)), s.Client("b")
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	op := oneOf(s, coord.GetOp("/d/n").Watched(), coord.ChildrenOp("/d/n").Watched(), coord.WatchOp("/d/n"), coord.WatchTreeOp("/d"))
	watch := c.Batch(ctx, op)[0].Watch
	neighbours := succeed(s, c, slices.Repeat([]coord.Op{coord.GetOp("/d").Watched(), coord.ChildrenOp("/").Watched(), coord.GetOp("/").Watched()}, s.Choose(2))...)
	require.Contains(s, c.(interface{ Watches() []string }).Watches(), op.Path)
	want := []coord.Event{{Type: coord.EventRecheck, Path: op.Path}}
	if s.Choose(2) == 1 {
		inject(s, fault.DropConnection("a"))
		succeed(s, c, coord.SyncOp())
		if op.Kind == coord.OpWatch {
			require.Equal(s, want, unread(watch))
		}
	}
	fires := op.Kind != coord.OpWatch && s.Choose(2) == 1
	if !fires {
		cancel()
		time.Sleep(time.Millisecond)
	}
	succeed(s, other, coord.DeleteOp("/d/n", coord.AnyVersion))
	if succeed(s, c, coord.SyncOp(), coord.ExistsOp("/d/n")); fires {
		want[0].Type = coord.EventDeleted
		cancel()
	}
	var events []coord.Event
	for e := range watch {
		events = append(events, e)
	}
	require.Equal(s, want, events)
	succeed(s, c, coord.SyncOp())
	require.False(s, slices.ContainsFunc(s.Watches(), func(w simbackend.Watch) bool { return w.Path == op.Path && op.Path != "/d" }), "a server still has the watch")
	for _, r := range neighbours {
		require.Empty(s, r.Watch)
	}
	succeed(s, other, coord.SetOp("/d", nil, coord.AnyVersion))
	if len(neighbours) > 0 {
		require.Equal(s, coord.EventDataChanged, (<-neighbours[0].Watch).Type)
	}
}

// endsOfCalls ends a batch while its first request is in flight and the rest wait. Only a write that was sent is in doubt.
func endsOfCalls(s *simtest.Sim) {
	c := s.Client("a", coord.WithMaxInFlight(1), coord.WithSessionTimeout(4*time.Second))
	session, err := c.Session(s.Context())
	require.NoError(s, err)
	alive, err := session.Alive(s.Context())
	require.NoError(s, err)
	time.Sleep(5 * time.Second)
	require.InDelta(s, 2, c.Stats().LeaseLeft.Seconds(), 1.9)
	id, err := session.NewID(s.Context())
	require.NoError(s, err)
	require.Regexp(s, `^\w{8}(-\w{4}){3}-\w{12}$`, id)
	errCause := errors.New("the cause")
	ctx, cancel := context.WithTimeoutCause(s.Context(), 100*time.Millisecond, errCause)
	defer cancel()
	first, reason := oneOf(s, coord.MultiOp(coord.CreateOp("/first", nil)), coord.GetOp("/first")), context.DeadlineExceeded
	inject(s, fault.Partition("a"))
	if s.Choose(2) == 1 {
		ctx, reason = alive, context.Canceled
	}
	results := c.Batch(ctx, first, coord.GetOp("no slash"), coord.CreateOp("/second", nil))
	require.Equal(s, first.Kind.IsWrite(), errors.Is(results[0].Err, coord.ErrUnknownOutcome))
	require.ErrorContains(s, results[0].Err, `"/first"`)
	require.Equal(s, []int64{session.ID(), 0}, []int64{results[0].SessionID, results[2].SessionID})
	require.ErrorIs(s, results[1].Err, coord.ErrInvalid)
	require.NotErrorIs(s, results[2].Err, coord.ErrUnknownOutcome)
	if !first.Kind.IsWrite() || ctx != alive { // Otherwise the connection is given up first.
		require.ErrorIs(s, results[2].Err, reason)
		require.ErrorContains(s, results[2].Err, context.Cause(ctx).Error())
		require.NotErrorIs(s, results[2].Err, context.Cause(ctx))
	}
	require.True(s, ctx != alive || !first.Kind.IsWrite() || errors.Is(results[2].Err, coord.ErrAborted))
	s.Heal()
	exists, _, err := c.Exists(s.Context(), "/second")
	require.NoError(s, err)
	require.False(s, exists)
}

// waitingCalls has calls wait out a lost connection. They keep their order, and none creates an ephemeral node in a later session.
func waitingCalls(s *simtest.Sim) {
	c, expires := s.Client("a", coord.WithMaxInFlight(1)), s.Choose(2) == 1
	inject(s, fault.Partition("a"))
	ops := []coord.Op{coord.ExistsOp("/0"), coord.CreateOp("/0", nil), coord.CreateOp("/0/1", nil, coord.Ephemeral), coord.CreateOp("/0/2", nil)}
	results := make([]chan coord.Result, len(ops))
	for i, op := range ops {
		results[i] = make(chan coord.Result, 1)
		go func() { results[i] <- c.Batch(s.Context(), op)[0] }()
		time.Sleep(time.Millisecond)
	}
	if inject(s, fault.Refuse("a")); expires {
		inject(s, fault.Expire("a"))
	}
	time.Sleep(time.Second)
	s.Heal()
	require.False(s, (<-results[0]).Exists)
	require.NoError(s, errors.Join((<-results[1]).Err, (<-results[3]).Err))
	require.Equal(s, expires, errors.Is((<-results[2]).Err, coord.ErrSessionExpired))
}

// watchesOnOnePath sets any few watches on one node, which changes while the client is there or away. Each gets its own event.
func watchesOnOnePath(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/n": nil}))
	c, ops := s.Client("a"), make([]coord.Op, 1+s.Choose(3))
	for i := range ops {
		ops[i] = oneOf(s, coord.GetOp("/n").Watched(), coord.ChildrenOp("/n").Watched(), coord.WatchOp("/n"), coord.WatchTreeOp("/n"))
	}
	results := succeed(s, c, ops...)
	change := oneOf(s, coord.SetOp("/n", nil, 0), coord.CreateOp("/n/child", nil), coord.DeleteOp("/n", 0))
	away := s.Choose(3) == 2
	if succeed(s, c, coord.SyncOp()); away {
		inject(s, fault.Refuse("a").For(time.Second/2))
	}
	succeed(s, s.Client("b"), change)
	succeed(s, c, coord.SyncOp(), coord.ExistsOp("/missing"))
	for i, op := range ops {
		e := coord.Event{Type: map[coord.OpKind]coord.EventType{
			coord.OpSet: coord.EventDataChanged, coord.OpCreate: coord.EventChildrenChanged, coord.OpDelete: coord.EventDeleted,
		}[change.Kind], Path: "/n"}
		want := []coord.Event{e}
		switch {
		case op.Kind == coord.OpWatch && away:
			want[0].Type = coord.EventRecheck
		case op.Recursive && change.Kind == coord.OpCreate:
			want[0] = coord.Event{Type: coord.EventCreated, Path: change.Path}
		case op.Kind == coord.OpGet && change.Kind == coord.OpCreate, op.Kind == coord.OpChildren && change.Kind == coord.OpSet:
			want = nil
		}
		require.Equal(s, want, unread(results[i].Watch), "watch %d of %v", i, ops)
	}
}

// failover has a holder's server die while another is silent. It must be through to a third within a share of its timeout.
func failover(s *simtest.Sim) {
	asked := oneOf(s, time.Second, 10*time.Second, time.Hour)
	c := s.Client("a", coord.WithSessionTimeout(asked))
	session, err := c.Session(s.Context())
	require.NoError(s, err)
	timeout := session.Timeout()
	require.InDelta(s, min(max(asked, 3*time.Second), 40*time.Second), timeout, float64(time.Second))
	leader, err := s.Leader(s.Context())
	require.NoError(s, err)
	if next := s.ServerOf("a")%s.Size() + 1; next != leader {
		inject(s, fault.Freeze(next))
	}
	time.Sleep(time.Millisecond)
	began := time.Now()
	inject(s, fault.DropConnection("a"))
	succeed(s, c, coord.ExistsOp("/"))
	require.LessOrEqual(s, time.Since(began), timeout/5+time.Millisecond)
	require.Equal(s, 1, c.Stats().Reconnects)
}

// laggingServer has a client move to a server that lacks a write which it has seen. It must not go back in time.
func laggingServer(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/n": nil}))
	leader, err := s.Leader(s.Context())
	require.NoError(s, err)
	servers := slices.Compact([]int{leader, leader%s.Size() + 1})
	c, err := s.ConnectTo(s.Context(), servers, coord.WithName("a"))
	require.NoError(s, err)
	if len(servers) > 1 {
		inject(s, fault.Lag(servers[1], time.Second))
	}
	for version := range int32(3) {
		succeed(s, c, coord.SetOp("/n", nil, version))
		inject(s, fault.DropConnection("a"))
		require.Equal(s, version+1, succeed(s, c, coord.GetOp("/n"))[0].Stat.Version)
	}
}

// closing closes a client that has no server, or no session either. Only a silent server makes that wait.
func closing(s *simtest.Sim) {
	c := s.Client("a", coord.WithSessionTimeout(4*time.Second))
	session, err := c.Session(s.Context())
	require.NoError(s, err)
	var takes time.Duration
	way := s.Choose(4)
	switch way {
	case 0:
		inject(s, fault.Refuse("a"))
	case 1:
		inject(s, fault.Partition("a"))
		<-session.Done()
	case 2:
		inject(s, fault.Partition("a"))
		takes = session.Timeout() / 2
	default:
		inject(s, fault.Refuse("a").For(100*time.Millisecond))
	}
	waiting := make(chan error)
	go func() { waiting <- c.Sync(s.Context()) }()
	time.Sleep(100*time.Millisecond + 1)
	began := time.Now()
	require.NoError(s, c.Close())
	require.LessOrEqual(s, time.Since(began), takes+10*time.Millisecond)
	require.ErrorIs(s, <-waiting, coord.ErrClosed)
	<-session.Done()
	require.True(s, way < 3 || len(s.Sessions()) == 0, "the servers were to be had, and have not been told")
}

// connecting fails in each way, with a message that names the cause, and no sooner than it should.
func connecting(s *simtest.Sim) {
	timeout, c := oneOf(s, 2*time.Second, 8*time.Second), s.Client("a")
	began := time.Now()
	if s.Choose(2) == 0 {
		inject(s, fault.CrashServer(fault.AllServers))
		_, err := s.Connect(context.Background(), coord.WithSessionTimeout(timeout))
		require.ErrorIs(s, err, context.DeadlineExceeded)
		require.Equal(s, s.Size(), strings.Count(err.Error(), "server "), "%v", err)
		require.InDelta(s, max(timeout, 5*time.Second), time.Since(began), float64(time.Millisecond))
		return
	}
	inject(s, fault.FailLogin("a"), fault.DropConnection("a"))
	require.ErrorIs(s, c.Sync(s.Context()), coord.ErrAuthFailed)
	s.Heal()
	succeed(s, c, coord.SyncOp())
	require.Less(s, time.Since(began), 2*time.Second)
}

// fairShares has a write come after many reads, and another's busy writes. It must wait for only a few of them.
func fairShares(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/hot": nil, "/cold": nil}))
	c, busy := s.Client("a", coord.WithMaxInFlight(2)), s.Client("busy")
	for range 60 {
		go c.Batch(s.Context(), coord.GetOp("/cold"))
	}
	time.Sleep(time.Millisecond)
	require.Equal(s, [2]int{2, 58}, [2]int{c.Stats().InFlight, c.Stats().Waiting})
	hot, cold := coord.SetOp("/hot", nil, coord.AnyVersion), coord.SetOp("/cold", nil, coord.AnyVersion)
	succeed(s, c, cold)
	require.Greater(s, c.Stats().Waiting, 40)
	time.Sleep(time.Second)

	ctx, stop := context.WithTimeout(s.Context(), 2*time.Second)
	defer stop()
	go func() {
		for ctx.Err() == nil {
			busy.Batch(ctx, hot)
		}
	}()
	time.Sleep(23 * time.Millisecond)
	for _, op := range []coord.Op{hot, oneOf(s, coord.MultiOp(append(creates(30), hot)...), coord.MultiOp(cold, hot), coord.DeleteOp("/hot", coord.AnyVersion))} {
		began := time.Now()
		succeed(s, c, op)
		require.Less(s, time.Since(began), 600*time.Millisecond)
	}
	stop()
	time.Sleep(10 * time.Millisecond)
	began := time.Now()
	succeed(s, busy, coord.SetOp("/cold", nil, coord.AnyVersion), coord.CreateOp("/new", nil))
	require.Less(s, time.Since(began), 20*time.Millisecond, "it still yields to a write that is over")
}

// access has a client whose namespace and watches meet access lists.
func access(s *simtest.Sim) {
	admin, ctx := s.Client("admin"), s.Context()
	only := func(p coord.Perm) []coord.ACL { return []coord.ACL{coord.WorldACL(p)} }
	succeed(s, admin, coord.Op{Kind: coord.OpCreate, Path: "/closed", ACL: only(coord.PermRead | coord.PermAdmin)})
	_, err := s.Connect(ctx, coord.WithNamespace(oneOf(s, "/closed/ns", "/closed/ns/deeper")))
	require.Error(s, err)

	c := s.Client("a", coord.WithNamespace("/open/ns"), coord.WithDefaultACL(coord.WorldACL(coord.PermAll&^coord.PermWrite)))
	made := succeed(s, c, coord.CreateOp("/", nil, coord.Sequential), coord.Op{Kind: coord.OpCreate, Path: "/own", ACL: only(coord.PermAll)})
	require.Equal(s, "/0000000000", made[0].Path)
	acls := succeed(s, c, coord.GetACLOp(made[0].Path), coord.GetACLOp("/own"))
	require.Equal(s, [][]coord.ACL{only(coord.PermAll &^ coord.PermWrite), only(coord.PermAll)}, [][]coord.ACL{acls[0].ACL, acls[1].ACL})

	watch := succeed(s, c, oneOf(s, coord.GetOp("/own").Watched(), coord.WatchOp("/own")))[0].Watch
	succeed(s, c, coord.SetACLOp("/own", only(coord.PermAdmin), coord.AnyVersion))
	inject(s, fault.DropConnection("a"))
	require.Equal(s, coord.EventRecheck, (<-watch).Type)

	// A batch that meets no namespace is made again, unless part of it has had an effect.
	succeed(s, admin, coord.DeleteOp("/open/ns/own", coord.AnyVersion), coord.DeleteOp(path.Join("/open/ns", made[0].Path), 0), coord.DeleteOp("/open/ns", 0))
	succeed(s, c, coord.SyncOp())
	before := oneOf(s, coord.ExistsOp("/n"), coord.ExistsOp("/n").Watched(), coord.MultiOp())
	require.Equal(s, before.Watch || before.Kind.IsWrite(), errors.Is(c.Batch(ctx, before, coord.CreateOp("/n", nil))[1].Err, coord.ErrNoNode))
}

// mostEphemerals has a session reach as many ephemeral nodes as its end can list, although messages are lost.
func mostEphemerals(s *simtest.Sim) {
	c := s.Client("a", coord.WithMaxRequestSize(1024)) // The limit is 2,048 bytes: 48, and 100 for each of 20 nodes.
	create := coord.CreateOp("/"+strings.Repeat("n", 85), nil, coord.Ephemeral|coord.Sequential)
	inject(s, oneOf(s, fault.LoseReply("a"), fault.LoseRequest("a")))
	require.ErrorIs(s, c.Batch(s.Context(), create)[0].Err, coord.ErrUnknownOutcome)
	owned := func() (paths []string) {
		for _, n := range s.Nodes() {
			if n.Stat.EphemeralOwner != 0 {
				paths = append(paths, n.Path)
			}
		}
		return paths
	}
	for range 2 {
		var err error
		for err == nil {
			err = c.Batch(s.Context(), create)[0].Err
		}
		require.ErrorIs(s, err, coord.ErrTooLarge)
		require.Len(s, owned(), 20)
		succeed(s, s.Client(fmt.Sprint("other", owned()[0][86:])), coord.DeleteOp(owned()[0], coord.AnyVersion))
		succeed(s, c, coord.SyncOp(), coord.DeleteOp(owned()[0], coord.AnyVersion), create)
	}
}
