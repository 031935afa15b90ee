package simbackend_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest"
)

// createMany creates n empty children of parent, whose names sort by their number.
func createMany(s *simtest.Sim, c coord.Tree, parent string, n int, opts ...coord.CreateOption) {
	ops := []coord.Op{coord.CreateOp(parent, nil)}
	for i := range n {
		ops = append(ops, coord.CreateOp(fmt.Sprintf("%s/%03d", parent, i), nil, opts...))
	}
	for some := range slices.Chunk(ops, 40) {
		succeed(s, c, coord.MultiOp(some...))
	}
}

// halfEnded leaves a session ended and some of its nodes not yet deleted, as its client does if it dies while it closes.
func halfEnded(s *simtest.Sim, parent string) (die func()) {
	probe := probeStore(s, parent)
	owner := s.Client(parent)
	probe.lags = []time.Duration{time.Hour} // It helps no other session to end.
	createMany(s, owner, parent, 40, coord.Ephemeral)
	return func() {
		probe.intercept = func(port kvtree.Port, txn *kvstore.Txn, done func(*kvstore.Result, error)) {
			if len(txn.Writes) > 0 { // That is its last.
				probe.intercept = func(kvtree.Port, *kvstore.Txn, func(*kvstore.Result, error)) {}
			}
			port.Txn(txn, done)
		}
		go owner.Close()
		time.Sleep(time.Millisecond)
		inject(s, fault.CrashClient(parent))
	}
}

// nodesGoTogether has a large session's client die midway through its end. No request sees the nodes that are left,
// and another client removes them unasked.
func nodesGoTogether(s *simtest.Sim, k *caseCounter) {
	owners := []func(){halfEnded(s, "/p")}
	if k.choose(2) == 1 {
		owners = slices.Insert(owners, 0, halfEnded(s, "/first"))
	}
	probe := probeStore(s, "a")
	ctx, c := s.Context(), s.Client("a")
	succeed(s, c, slices.Repeat([]coord.Op{coord.GetOp("/p/039"), coord.GetOp("/p")}, k.choose(2))...)
	way := k.choose(8)
	if way > 0 { // It does not hear of the end.
		probe.lags = []time.Duration{time.Hour}
	}
	for _, die := range owners {
		die()
	}
	require.Equal(s, way == 0, len(s.Nodes()) == len(owners))
	switch way {
	case 1:
		require.Empty(s, succeed(s, c, coord.ChildrenOp("/p"))[0].Children)
	case 2:
		succeed(s, c, eachOf(k, coord.CreateOp("/p/039", nil), coord.DeleteOp("/p", 0)))
	case 3:
		require.ErrorIs(s, c.Batch(ctx, coord.SetOp("/p/039", nil, eachOf[int32](k, 0, 1)))[0].Err, coord.ErrNoNode)
	case 4:
		require.False(s, succeed(s, s.Client("new"), coord.ExistsOp("/p/039"))[0].Exists)
	case 5:
		require.False(s, succeed(s, c, coord.SyncOp(), coord.ExistsOp("/p/039"))[1].Exists)
	case 6: // It may not finish the end, so it cannot answer.
		onRequest(s, refuseDeletions(coord.ErrNoAuth))
		require.ErrorIs(s, c.Batch(ctx, eachOf(k, coord.GetOp("/p/039"), coord.SetOp("/p/039", nil, 0)))[0].Err, coord.ErrNoAuth)
	case 7:
		require.NoError(s, c.Close())
		require.Empty(s, s.Sessions())
	}
}

func refuseDeletions(refusal error) func(*ensemble.World, *kvstore.Txn) (int64, error) {
	return func(_ *ensemble.World, txn *kvstore.Txn) (int64, error) {
		if txn != nil && slices.ContainsFunc(txn.Writes, func(w kvstore.Write) bool { return w.Delete }) {
			return 0, refusal
		}
		return 0, nil
	}
}

// endOfASession closes a session with few or many nodes. It takes few transactions, and no pause unless it must try again.
func endOfASession(s *simtest.Sim, k *caseCounter) {
	probe := probeStore(s, "a")
	c := s.Client("a")
	probe.lags = []time.Duration{time.Hour} // The news of its own end would have it read more.
	time.Sleep(time.Millisecond)
	switch k.choose(5) {
	case 4: // That news does not cut a long end short.
		probe.lags = []time.Duration{0}
		createMany(s, c, "/p", 130, coord.Ephemeral)
		require.NoError(s, c.Close())
		require.Len(s, s.Nodes(), 1)
	case 0:
		size := eachOf(k, [3]int{0, 1, 2}, [3]int{32, 1, 3}, [3]int{33, 2, 9}, [3]int{200, 7, 28}) // nodes, revisions, transactions
		createMany(s, c, "/p", size[0], coord.Ephemeral)
		require.LessOrEqual(s, revisionsDuring(s, func() {
			require.LessOrEqual(s, probe.count(func() { require.Zero(s, elapsed(func() { _ = c.Close() })) }), size[2])
		}), size[1])
		require.Len(s, s.Nodes(), 1)
		entries, _ := storeContents(s)
		for _, e := range entries {
			require.NotRegexp(s, `^[slo]/|ending`, e.Key+string(e.Value))
		}
	case 1: // A rival puts a node of its own in the place of one, or gives the parent children, at any moment.
		createMany(s, c, "/p", 3, coord.Ephemeral)
		nth, rival := len(probe.txns)+1+k.choose(3), eachOf(k,
			coord.MultiOp(coord.DeleteOp("/p/001", 0), coord.CreateOp("/p/001", nil)),
			coord.MultiOp(coord.DeleteOp("/p/001", 0), coord.CreateOp("/p/x", nil), coord.CreateOp("/p/y", nil), coord.CreateOp("/p/z", nil), coord.DeleteOp("/p/x", 0), coord.DeleteOp("/p/y", 0)))
		onRequest(s, func(w *ensemble.World, _ *kvstore.Txn) (int64, error) {
			if len(probe.txns) == nth {
				directTree(w).Do(rival)
			}
			return 0, nil
		})
		require.Less(s, elapsed(func() { _ = c.Close() }), 5*time.Millisecond)
		require.Len(s, s.Nodes(), 2)
	case 2: // It loses every race for a second, and backs off.
		createMany(s, c, "/p", 1, coord.Ephemeral)
		until := time.Now().Add(time.Second)
		onRequest(s, func(w *ensemble.World, txn *kvstore.Txn) (int64, error) {
			if len(txn.Writes) > 0 && time.Now().Before(until) {
				directTree(w).Do(coord.SetOp("/p/000", nil, coord.AnyVersion))
			}
			return 0, nil
		})
		require.Less(s, probe.count(func() { require.Less(s, elapsed(func() { _ = c.Close() }), 1300*time.Millisecond) }), 60)
		require.Len(s, s.Nodes(), 1)
	default: // The store takes not even one deletion, or read of a node. The client gives up, and tries fewer only if that may help.
		createMany(s, c, "/p", 4, coord.Ephemeral)
		refusal, most := coord.ErrTooLarge, 9
		if k.choose(2) == 1 {
			refusal, most = coord.ErrNoAuth, 3
		}
		onRequest(s, eachOf(k, refuseDeletions(refusal), func(_ *ensemble.World, txn *kvstore.Txn) (int64, error) {
			if kvtree.ConcernsNodes(txn) {
				return 0, refusal
			}
			return 0, nil
		}))
		require.LessOrEqual(s, probe.count(func() { require.Zero(s, elapsed(func() { _ = c.Close() })) }), most)
		require.Len(s, s.Nodes(), 5)
	}
}

// sweepRaces has a rival give a node a reason to stay, at each moment of the sweep that was to remove it.
func sweepRaces(s *simtest.Sim, k *caseCounter) {
	probe := probeStore(s, "a")
	c, ttl := s.Client("a"), k.choose(2) == 1
	if succeed(s, c, coord.CreateOp("/due", nil, coord.TTL(time.Second))); ttl {
		succeed(s, c, coord.CreateOp("/n", nil, coord.TTL(time.Second)))
	} else {
		succeed(s, c, coord.CreateOp("/n", nil, coord.Container), coord.CreateOp("/n/c", nil), coord.DeleteOp("/n/c", 0))
	}
	replace := func(opts ...coord.CreateOption) coord.Op {
		return coord.MultiOp(coord.DeleteOp("/n", 0), coord.CreateOp("/n", nil, opts...))
	}
	emptied := coord.MultiOp(append(replace().Ops, coord.CreateOp("/n/c", nil), coord.DeleteOp("/n/c", 0))...)
	rivals := []coord.Op{coord.CreateOp("/n/c", nil), replace(), replace(coord.Container), emptied}
	if ttl {
		rivals = append(rivals, coord.SetOp("/n", nil, 0))
	}
	rival, nth := eachOf(k, rivals...), k.choose(3)
	time.Sleep(kvtree.DefaultSweepInterval - time.Millisecond)
	onRequest(s, func(w *ensemble.World, txn *kvstore.Txn) (int64, error) {
		if kvtree.ConcernsNodes(txn) || strings.HasPrefix(txn.Reads[0].Key, "x/") {
			if nth--; nth == -1 {
				require.NoError(s, directTree(w).Do(rival).Err)
			}
		}
		return 0, nil
	})
	time.Sleep(2 * time.Millisecond)
	require.Equal(s, []string{"n"}, succeed(s, c, coord.ChildrenOp("/"))[0].Children)
	require.Equal(s, 1, probe.dials)
}

// sweepSchedule holds sweeps to their times: every 5 s and at each new session, and less often if they are slow.
func sweepSchedule(s *simtest.Sim, k *caseCounter) {
	probe := probeStore(s, "a")
	c, began := s.Client("a"), time.Now()
	goesAt := func(d time.Duration) {
		for _, want := range []bool{true, false} {
			time.Sleep(time.Until(began.Add(d - time.Millisecond)))
			_, exists := s.Node("/ttl")
			require.Equal(s, want, exists)
			d += 2 * time.Millisecond
		}
	}
	create := func(ttl time.Duration) { succeed(s, c, coord.CreateOp("/ttl", nil, coord.TTL(ttl))) }
	switch k.choose(8) {
	case 0: // A node is due once its whole TTL has passed. It is not even read before.
		create(5 * time.Second)
		probe.txns = nil
		time.Sleep(6 * time.Second)
		require.False(s, slices.ContainsFunc(probe.txns, kvtree.ConcernsNodes))
		goesAt(10 * time.Second)
	case 1:
		create(time.Millisecond)
		time.AfterFunc(time.Second, func() { inject(s, fault.DropConnection("a")) })
		time.AfterFunc(2*time.Second, func() { _, _ = s.Connect(context.Background()) })
		goesAt(2 * time.Second)
	case 2: // A sweep is followed by a pause ten times as long, up to a minute.
		took := eachOf(k, time.Second, 8*time.Second)
		create(6 * time.Second)
		probe.delayAnswers(func(txn *kvstore.Txn) time.Duration {
			if len(txn.Reads) > 0 && strings.HasPrefix(txn.Reads[0].Key, "x/") && time.Since(began) < 6*time.Second {
				return took
			}
			return 0
		})
		goesAt(5*time.Second + took + min(10*took, time.Minute))
	case 3: // More containers than one read returns are not to go, and come first.
		createMany(s, c, "/p", 400, coord.Container)
		create(time.Second)
		require.Less(s, probe.count(func() { goesAt(5 * time.Second) }), 20)
		require.Len(s, s.Nodes(), 401)
	case 4: // The store refuses a sweep, which waits for the next.
		succeed(s, c, coord.CreateOp("/other", nil, coord.TTL(time.Second)))
		create(time.Second)
		onRequest(s, refuseDeletions(eachOf(k, coord.ErrTooLarge, coord.ErrNoAuth)))
		require.Less(s, probe.count(func() { time.Sleep(6 * time.Second) }), 8)
		onRequest(s, refuseDeletions(nil))
		goesAt(10 * time.Second)
	case 5: // Of two clients, one sweeps.
		other := probeStore(s, "b")
		s.Client("b")
		create(time.Second)
		time.Sleep(time.Second)
		require.LessOrEqual(s, other.count(func() { goesAt(5 * time.Second) }), 2, "renewals")
	case 6: // With a tick of an hour, the simulator's clients do not sweep.
		create(time.Second)
		require.NoError(s, c.Close())
		host.Of(s.Ensemble).Do(func(w *ensemble.World) { w.Tick = time.Hour })
		s.Client("b")
		time.Sleep(6 * time.Second)
		require.Len(s, s.Nodes(), 1)
	default: // A closed root is not swept.
		create(time.Second)
		edit(s, kvtree.MetaWrite(true, 0))
		probe.txns = nil
		time.Sleep(6 * time.Second)
		require.False(s, slices.ContainsFunc(probe.txns, kvtree.ConcernsNodes))
		edit(s, kvtree.MetaWrite(false, 0))
		goesAt(10 * time.Second)
	}
}
