package simbackend_test

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest"
)

// followingANode has a client follow a changing node, while its watches start late and report late, its answers are slow, and
// its reads come from a server that is behind. It misses no change, hears of none twice, and never reads what came before an event.
func followingANode(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/n": nil}))
	const last = 5
	ticks := func(n int) time.Duration { return time.Duration(s.Choose(n)) * time.Millisecond }
	probe, slowness, behind := probeStore(s, "a"), ticks(3), int64(s.Choose(3))
	probe.commandDelay, probe.lags = ticks(3), []time.Duration{ticks(3), ticks(3)}
	c, writer := s.Client("a", coord.WithMaxInFlight(2)), s.Client("writer") // A watch and a read then start at one revision.
	probe.delayAnswers(func(*kvstore.Txn) time.Duration { return slowness })
	onRequest(s, func(*ensemble.World, *kvstore.Txn) (int64, error) { return behind, nil })
	if s.Choose(2) == 1 { // With another watch set, answers wait for the store's progress.
		succeed(s, c, oneOf(s, coord.GetOp("/").Watched(), coord.WatchOp("/")))
	}
	s.Go("the writer", func(context.Context) {
		for range last {
			time.Sleep(ticks(6))
			succeed(s, writer, coord.SetOp("/n", nil, coord.AnyVersion))
		}
	})
	time.Sleep(ticks(4))
	read := func() int32 { return succeed(s, c, coord.GetOp("/n"))[0].Stat.Version }
	if s.Choose(3) == 0 {
		first := succeed(s, c, oneOf(s, coord.WatchOp("/n"), coord.WatchTreeOp("/")), coord.GetOp("/n"))
		for heard := first[1].Stat.Version; heard < last; {
			<-first[0].Watch
			heard++
			version := read()
			require.GreaterOrEqual(s, version, heard, "a read is behind an event")
			require.GreaterOrEqual(s, heard+int32(len(first[0].Watch)), version, "an event is behind a read")
		}
		time.Sleep(10 * time.Millisecond)
		require.Empty(s, first[0].Watch)
	} else {
		for seen := int32(-1); seen < last; {
			r := succeed(s, c, coord.GetOp("/n").Watched())[0]
			require.Greater(s, r.Stat.Version, seen, "a watch has fired for no change that a read shows")
			if seen = r.Stat.Version; s.Choose(2) == 1 && read() > seen {
				require.Len(s, r.Watch, 1, "an event is behind a read")
			}
			if seen < last {
				<-r.Watch
			} else {
				time.Sleep(10 * time.Millisecond)
				require.Empty(s, r.Watch)
			}
		}
	}
	inject(s, fault.DropConnection("a"))
	require.EqualValues(s, last, read())
	succeed(s, c, coord.DeleteOp("/n", last))
	require.False(s, succeed(s, c, coord.ExistsOp("/n"))[0].Exists)
}

// deletingAWatchedNode has a client delete a node that it watches, while the store's reports are late. If that is
// all there is to tell, as when a holder releases, it does not wait for them. Otherwise the events keep their order.
func deletingAWatchedNode(s *simtest.Sim, k *caseCounter) {
	require.NoError(s, s.Preload(map[string][]byte{"/other": nil, "/n": nil}))
	probe := probeStore(s, "a")
	c, rival := s.Client("a"), s.Client("b")
	succeed(s, rival, coord.SetOp(eachOf(k, "/n", "/other"), nil, 0))
	watch := succeed(s, c, coord.GetOp("/n").Watched())[0].Watch
	probe.lags = []time.Duration{time.Second}
	want, remove := coord.Event{Type: coord.EventDeleted, Path: "/n"}, coord.DeleteOp("/n", coord.AnyVersion)
	switch k.choose(6) {
	case 0:
		require.Zero(s, elapsed(func() { succeed(s, c, remove) }))
	case 1:
		succeed(s, rival, coord.SetOp("/n", nil, coord.AnyVersion))
		succeed(s, c, remove)
		want.Type = coord.EventDataChanged
	case 2:
		earlier := succeed(s, c, coord.ExistsOp("/earlier").Watched())[0].Watch
		succeed(s, rival, coord.CreateOp("/earlier", nil))
		go c.Batch(s.Context(), remove)
		require.Equal(s, want, <-watch)
		require.Len(s, earlier, 1)
		return
	case 3:
		succeed(s, c, coord.DeleteOp("/other", coord.AnyVersion), coord.CreateOp("/n/child", nil))
		require.Empty(s, watch)
		succeed(s, c, coord.SetOp("/n", nil, coord.AnyVersion))
		want.Type = coord.EventDataChanged
	case 4: // The node is absent at first, and both comes and goes.
		succeed(s, c, remove)
		watch, want.Type = succeed(s, c, coord.ExistsOp("/n").Watched())[0].Watch, coord.EventCreated
		succeed(s, c, coord.MultiOp(coord.CreateOp("/n", nil), remove))
	default: // A watch on the node that takes its place hears nothing of that.
		replace := []coord.Op{remove, coord.CreateOp("/n", nil)}
		succeed(s, c, eachOf(k, replace, []coord.Op{coord.MultiOp(replace...)})...)
		next := succeed(s, c, coord.GetOp("/n").Watched())[0].Watch
		time.Sleep(2 * time.Second)
		require.Empty(s, next)
	}
	require.Equal(s, []coord.Event{want}, unread(watch))
}

// slowStore has each step of a handshake, an answer or a report take long. The client stays for as long as it hears
// something, and leaves a server whose watches have been silent for half a timeout.
func slowStore(s *simtest.Sim, k *caseCounter) {
	probe, way := probeStore(s, "a"), k.choose(5)
	if way == 0 { // A handshake may be silent for 2.5 s.
		probe.dialDelay, probe.grantDelay = 2*time.Second, time.Second
		probe.delayAnswers(func(txn *kvstore.Txn) time.Duration { return time.Duration(2-min(len(txn.Writes), 1)) * time.Second })
	}
	c := s.Client("a")
	watch := succeed(s, c, coord.ExistsOp("/n").Watched())[0].Watch
	keepTalking := func(say func(kvstore.Link)) {
		for range 14 {
			time.Sleep(time.Second)
			probe.report(s, say)
		}
	}
	dials := 1
	switch way {
	case 0:
		probe.dialDelay = 0
		succeed(s, c, coord.GetOp("/"))
		inject(s, fault.LoseRequest("a"))
		require.ErrorIs(s, c.Batch(s.Context(), coord.CreateOp("/lost", nil))[0].Err, coord.ErrUnknownOutcome)
		time.Sleep(2500 * time.Millisecond)
		probe.intercept, probe.grantDelay = nil, 0
		dials++
	case 1:
		probe.delayAnswers(func(*kvstore.Txn) time.Duration { return 4 * time.Second })
		go keepTalking(kvstore.Link.Heard)
		time.Sleep(7 * time.Second)
		probe.intercept = nil
	case 2:
		probe.lags = []time.Duration{4900 * time.Millisecond}
	case 3:
		probe.lags = []time.Duration{12 * time.Second}
		go keepTalking(eachOf(k, kvstore.Link.Heard, func(link kvstore.Link) { link.Progress(1) }))
	default:
		probe.lags = []time.Duration{time.Hour}
		time.AfterFunc(4*time.Second, func() { probe.lags = []time.Duration{0} })
		dials++
	}
	succeed(s, s.Client("b"), coord.CreateOp("/n", nil))
	took := elapsed(func() { succeed(s, c, coord.SyncOp(), coord.GetOp("/n")) })
	require.Len(s, watch, 1)
	require.True(s, way != 4 || took == 5*time.Second, "it has left after %v", took)
	time.Sleep(15 * time.Second)
	require.Equal(s, dials, probe.dials)
}

// storeReports has a store say how full it is, and which servers it has.
func storeReports(s *simtest.Sim, _ *caseCounter) {
	probe := probeStore(s, "a")
	c, err := s.ConnectTo(s.Context(), []int{1}, coord.WithName("a"))
	require.NoError(s, err)
	probe.report(s, func(link kvstore.Link) {
		link.Filled(0.75)
		link.SetServers([]string{"server 2"})
	})
	time.Sleep(time.Millisecond)
	require.InDelta(s, 0.75, c.Stats().Filled, 0)
	inject(s, fault.DropConnection("a"))
	succeed(s, c, coord.SyncOp())
	require.Equal(s, 2, s.ServerOf("a"))
}
