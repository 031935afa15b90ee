package simbackend_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest"
)

var storeScenarios = []exactScenario{
	{name: "operator", play: operatorsEdits, runs: 120, only: "store"},
	{name: "full", play: fullStore, runs: 30, only: "store"},
	{name: "signs", play: signsOfLife, runs: 60, only: "store", opts: []simtest.Option{simtest.WithEnsemble(simbackend.WithSessionTimeoutLimits(time.Second, time.Minute))}},
	{name: "held writes", play: heldWrites, runs: 12, only: "store"},
	{name: "isolated member", play: isolatedMember, runs: 4, only: "store", opts: []simtest.Option{simtest.WithEnsemble(simbackend.WithServers(3), simbackend.WithTick(2*time.Second))}},
	{name: "starved", play: starved, runs: 10, only: "store", opts: []simtest.Option{simtest.WithEnsemble(simbackend.WithLatency(20 * time.Millisecond))}},
	{name: "as ZooKeeper", play: storeAsZooKeeper, runs: 100, only: "store"},
	{name: "order of events", play: storeEventsAsZooKeeper, runs: 40, only: "store"},
	{name: "following a node", play: followingANode, runs: 120, only: "store"},
	{name: "flickering sign", play: flickeringSign, runs: 60, only: "store"},
	{name: "outages", play: writesInOutages, runs: 150, opts: []simtest.Option{
		simtest.WithOutages(), simtest.WithFaults(fault.KindThrottle, fault.KindLoseReply, fault.KindRevokeLeases, fault.KindLag),
	}},
}

// edit changes a store's keys behind its clients' backs.
func edit(s *simtest.Sim, writes ...kvstore.Write) {
	host.Of(s.Ensemble).Do(func(w *ensemble.World) { w.EditStore(&kvstore.Txn{Writes: writes}) })
}

// operatorsEdits has an operator, a later release or a stranger change the keys under a live client.
func operatorsEdits(s *simtest.Sim) {
	ctx, c := s.Context(), s.Client("a")
	session, err := c.Session(ctx)
	require.NoError(s, err)
	first := succeed(s, c, coord.CreateOp("/n", nil), coord.CreateOp("/ttl", nil, coord.TTL(2*time.Second)), coord.CreateOp("/e", nil, coord.Ephemeral), coord.GetOp("/n"))[3].Stat
	if s.Choose(2) == 1 {
		inject(s, fault.DropConnection("a"))
	}
	request := oneOf(s, coord.SetOp("/n", nil, coord.AnyVersion), coord.CreateOp("/n/child", nil), coord.CreateOp("/n", nil), coord.DeleteOp("/n", 0))
	outcome := func(op coord.Op) error {
		r := c.Batch(ctx, op)[0]
		if errors.Is(r.Err, coord.ErrUnknownOutcome) { // It has met the end of the connection.
			r = c.Batch(ctx, op)[0]
		}
		return r.Err
	}
	switch s.Choose(6) {
	case 5:
		time.Sleep(time.Second)
		edit(s, kvtree.Forget(session.ID()).Writes...)
		time.Sleep(time.Second / 4)
		require.ErrorIs(s, session.Err(), coord.ErrSessionExpired)
		edit(s, kvstore.Write{Key: "a", End: "z", Delete: true}) // Nobody would remove its node.
		s.Client("b")
	case 0:
		edit(s, kvtree.MetaWrite(true, 0))
		require.ErrorIs(s, outcome(request), coord.ErrNoAuth)
		time.Sleep(20 * time.Second)
		succeed(s, c, coord.GetOp("/ttl"))
		require.NoError(s, c.Close())
		require.Len(s, s.Nodes(), 2, "a session's nodes go even from a closed root")
		edit(s, kvtree.MetaWrite(false, 0))
		s.Client("b")
		time.Sleep(time.Second)
		require.Len(s, s.Nodes(), 1)
	case 1:
		const offset = 1 << 40
		edit(s, kvtree.MetaWrite(false, offset))
		<-session.Done()
		first.Czxid, first.Mzxid, first.Pzxid = first.Czxid+offset, first.Mzxid+offset, first.Pzxid+offset
		require.Equal(s, first, succeed(s, c, coord.GetOp("/n"))[0].Stat)
	case 2:
		const foreign = "not written by Paddock"
		meta := oneOf(s, [][2]string{
			{`{"version":3,"zxidOffset":1}`, "version 3"}, {`{"version":1}`, "version 1"}, {`{}`, foreign}, {`text`, foreign}, {`{"version":2,"closed":0}`, foreign},
		}...)
		value, says := meta[0], meta[1]
		edit(s, kvstore.Write{Key: kvtree.MetaWrite(false, 0).Key, Value: []byte(value)})
		require.ErrorContains(s, outcome(request), says)
		require.NoError(s, session.Err())
		edit(s, kvtree.MetaWrite(false, 0))
	case 3:
		watch := succeed(s, c, coord.GetOp("/n").Watched())[0].Watch
		record := oneOf(s, "\x00", "\x7e\x00\x00\x00\x00\x00\x00\x00\x00", "\x00\x00\x00\x00\x00\x00\x00\x00\x00extra")
		edit(s, kvstore.Write{Key: kvtree.NodeKey("/n"), Value: []byte(record)})
		<-watch
		require.ErrorContains(s, outcome(coord.GetOp("/n")), "not written by Paddock")
		require.ErrorContains(s, outcome(request), "not written by Paddock")
		edit(s, kvstore.Write{Key: kvtree.NodeKey("/n"), Value: make([]byte, 9)})
	default:
		edit(s, kvstore.Write{Key: "a", End: "z", Delete: true})
		<-session.Done()
		require.Empty(s, succeed(s, c, coord.ChildrenOp("/"))[0].Children)
	}
}

// fullStore has a store refuse writes for a while. Reads go on, no refused write has applied, and what it could not clean up goes afterwards.
func fullStore(s *simtest.Sim) {
	ctx, c := s.Context(), s.Client("a")
	succeed(s, s.Client("dead"), coord.CreateOp("/e", nil, coord.Ephemeral))
	succeed(s, c, coord.CreateOp("/ttl", nil, coord.TTL(time.Second)))
	inject(s, fault.CrashClient("dead"), fault.ExceedQuota("a"))
	if s.Choose(2) == 1 {
		inject(s, fault.RevokeLeases("a"))
	}
	time.Sleep(oneOf(s, 0, 15*time.Second))
	succeed(s, c, coord.ChildrenOp("/"))
	require.Zero(s, c.Stats().Expiries)
	_, err := c.Create(ctx, "/n", nil)
	_, applied := s.Node("/n")
	require.True(s, errors.Is(err, coord.ErrQuotaExceeded) && !applied || errors.Is(err, coord.ErrUnknownOutcome) && applied, "%v", err)
	s.Heal()
	time.Sleep(20 * time.Second)
	require.Subset(s, []string{"n"}, succeed(s, c, coord.ChildrenOp("/"))[0].Children)
}

// signsOfLife has sessions idle, lose their signs, and meet a server whose watches stall.
func signsOfLife(s *simtest.Sim) {
	c, other := s.Client("a"), s.Client("b")
	owner := succeed(s, c, coord.CreateOp("/e", nil, coord.Ephemeral))[0].SessionID
	revision := func() int64 { return succeed(s, other, coord.SetOp("/", nil, coord.AnyVersion))[0].Stat.Mzxid >> 20 }
	expiring := func() bool { return succeed(s, other, coord.ExistsOp("/e"))[0].Expiring }
	before := revision()
	time.Sleep(12 * time.Second)
	require.Equal(s, before+1, revision(), "idle sessions write")
	switch s.Choose(8) {
	case 7: // It writes without its sign, and then dies.
		onRequest(s, func(_ *ensemble.World, txn *kvstore.Txn) (int64, error) {
			if txn == nil {
				return 0, coord.ErrQuotaExceeded
			}
			return 0, nil
		})
		inject(s, fault.RevokeLeases("a"))
		time.Sleep(time.Second)
		succeed(s, c, coord.SetOp("/e", nil, 0))
		inject(s, fault.CrashClient("a"))
		time.Sleep(18 * time.Second)
		require.Empty(s, s.Nodes())
	case 5: // The other sees the sign lapse, and does not see it come back.
		inject(s, fault.Partition("a").For(time.Second), fault.RevokeLeases("a"))
		time.Sleep(time.Second / 2)
		inject(s, fault.LagWatches(s.ServerOf("b")))
		time.Sleep(15 * time.Second)
		require.Len(s, s.Nodes(), 1)
	case 6: // It can read, but not show its sign again.
		watchLeases(s)(s.Context(), c)
		inject(s, fault.ExceedQuota("a"), fault.RevokeLeases("a"))
		time.Sleep(15 * time.Second)
		s.Heal()
	case 3:
		inject(s, fault.RevokeLeases("a"))
		time.Sleep(time.Millisecond)
		require.False(s, expiring(), "a live client does not show its sign again at once")
	case 4:
		inject(s, fault.CrashClient("a"), fault.RevokeLeases("a"))
		time.Sleep(8390 * time.Millisecond)
		require.Len(s, s.Nodes(), 1, "the session has ended before its grace period and a twentieth")
		time.Sleep(200 * time.Millisecond)
		require.Empty(s, s.Nodes())
	case 0:
		inject(s, fault.Partition("a").For(time.Second), fault.RevokeLeases("a"))
		time.Sleep(time.Second / 2)
		require.True(s, expiring())
		time.Sleep(15 * time.Second)
		require.False(s, expiring())
		require.Equal(s, owner, succeed(s, c, coord.GetOp("/e"))[0].Stat.EphemeralOwner)
	case 1: // The wait for a dead session does not start over with each connection.
		inject(s, fault.CrashClient("a"))
		for range 13 {
			time.Sleep(time.Second)
			inject(s, fault.DropConnection("b"))
		}
		require.Empty(s, s.Nodes())
	default:
		watch := succeed(s, c, coord.ExistsOp("/n").Watched())[0].Watch
		inject(s, fault.LagWatches(s.ServerOf("a")))
		succeed(s, other, coord.CreateOp("/n", nil))
		began := time.Now()
		if require.True(s, succeed(s, c, coord.SyncOp(), coord.ExistsOp("/n"))[1].Exists || s.Size() == 1); s.Size() > 1 {
			require.Len(s, watch, 1)
			require.LessOrEqual(s, time.Since(began), 10*time.Second)
		}
	}
}

// restoreIsLogged has a store lose many writes. A client that had seen them, if only by a renewal, ends its session
// and says that tokens will repeat.
func restoreIsLogged(s *simtest.Sim, k *caseCounter) {
	var log strings.Builder
	edit(s, kvtree.MetaWrite(false, eachOf[int64](k, 0, 1<<40)))
	c, other := s.Client("a", coord.WithLogger(slog.New(slog.NewTextHandler(&log, nil)))), s.Client("b")
	time.Sleep(2 * time.Second)
	writer := eachOf(k, c, other)
	for range 20 {
		succeed(s, writer, coord.SetOp("/", nil, coord.AnyVersion))
	}
	if k.choose(2) == 0 {
		succeed(s, c, coord.GetOp("/"))
	} else {
		time.Sleep(600 * time.Millisecond)
	}
	inject(s, fault.Restore(time.Second))
	time.Sleep(5 * time.Second)
	require.Equal(s, 1, c.Stats().Expiries)
	require.NoError(s, c.Close())
	require.Equal(s, 1, strings.Count(log.String(), "level=ERROR msg=\"the ensemble has lost writes"), log.String())
}

// isolatedMember has a holder read from a member that is cut off. Those answers must not keep it from moving on in time.
func isolatedMember(s *simtest.Sim) {
	c := s.Client("a")
	leader, err := s.Leader(s.Context())
	require.NoError(s, err)
	if s.ServerOf("a") == leader { // An election can outlast a lease.
		inject(s, fault.DropConnection("a"))
		succeed(s, c, coord.SyncOp())
	}
	alive := watchLeases(s)(s.Context(), c)
	inject(s, fault.Isolate(s.ServerOf("a")))
	for range 40 {
		succeed(s, c, coord.ExistsOp("/"))
		time.Sleep(500 * time.Millisecond)
	}
	require.NoError(s, alive.Err())
}

// writesInOutages has clients write while the database is full, logins fail and signs of life lapse.
func writesInOutages(s *simtest.Sim) {
	admin := s.Client("admin")
	history, err := linearizability.NewTree(s.Context(), admin)
	require.NoError(s, err)
	s.Check(history)
	alive := watchLeases(s)
	for _, name := range []string{"a", "b"} {
		c := history.Wrap(name, s.Client(name))
		s.Go(name, func(ctx context.Context) {
			soon, cancel := context.WithTimeout(ctx, time.Minute)
			defer cancel()
			if name == "a" {
				alive(soon, c)
			}
			for i := range 4 {
				c.Batch(soon, coord.CreateOp(fmt.Sprint("/", i), nil, oneOf(s, 0, coord.Ephemeral)), coord.ChildrenOp("/"))
				time.Sleep(oneOf(s, 0, 3*time.Second))
			}
		})
	}
	s.Wait()
	succeed(s, history.Wrap("admin", admin), coord.SyncOp(), coord.ChildrenOp("/"))
}
