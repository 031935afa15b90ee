package simbackend_test

import (
	"context"
	"errors"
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
	{name: "ephemerals", play: mostEphemerals, runs: 30, only: "zk"},
	{name: "lease left", play: leaseRunsDown, runs: 4},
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
	err = <-waiting
	require.True(s, errors.Is(err, coord.ErrClosed) || err == nil && way == 3, "%v", err)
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
