package simbackend_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A tripCase is a batch, and the most transactions that it may take after some of the client's own requests and then a rival's.
type tripCase struct {
	name              string
	own, rival, batch []coord.Op
	trips             int
	refusal           error
}

func tripCases() []tripCase {
	type ops = []coord.Op
	var (
		get, set, remove  = coord.GetOp("/p"), coord.SetOp("/p", nil, coord.AnyVersion), coord.DeleteOp("/p", coord.AnyVersion)
		next, fresh       = coord.CreateOp("/p/n", nil, coord.Sequential), coord.CreateOp("/new", nil)
		child, root       = coord.CreateOp("/p/c", nil), coord.GetOp("/")
		setNew, removeNew = coord.SetOp("/new", nil, coord.AnyVersion), coord.DeleteOp("/new", coord.AnyVersion)
		under             = func(name string) coord.Op { return coord.CreateOp("/new/"+name, nil) }
		nextNew           = coord.CreateOp("/new/n", nil, coord.Sequential)
		inEach            []coord.Op
	)
	for i := range 10 {
		inEach = append(inEach, coord.CreateOp(fmt.Sprint("/p", i, "/c"), nil))
	}
	return []tripCase{
		{name: "an unknown node", batch: ops{set}, trips: 2},
		{name: "a node that was read", own: ops{get}, batch: ops{set}, trips: 1},
		{name: "a node that was read before another", own: ops{get, root}, batch: ops{set}, trips: 1},
		{name: "a node that was set", own: ops{set}, batch: ops{set}, trips: 1},
		{name: "a node that was created", own: ops{fresh}, batch: ops{setNew}, trips: 1},
		{name: "a node that was deleted", own: ops{fresh, removeNew}, batch: ops{fresh}, trips: 1},
		{name: "a node that was refused", own: ops{coord.SetOp("/p", nil, 9)}, batch: ops{set}, trips: 1},
		{name: "a node that a rival has set", own: ops{get}, rival: ops{set}, batch: ops{set}, trips: 2},
		{name: "a node that has got children", own: ops{get}, rival: ops{next}, batch: ops{set}, trips: 1},
		{name: "children that a set has shown", own: ops{coord.MultiOp(next, next), set}, batch: ops{next}, trips: 1},
		{name: "a parent that a rival has set", own: ops{next}, rival: ops{set, next}, batch: ops{child}, trips: 1},
		{name: "two children beside a rival's", own: ops{next}, rival: ops{next}, batch: ops{child, coord.CreateOp("/p/d", nil)}, trips: 1},
		{name: "sequential children", own: ops{next, next}, batch: ops{next}, trips: 1},
		{name: "a sequential child after a rival's deletion", own: ops{child, get}, rival: ops{coord.DeleteOp("/p/c", 0)}, batch: ops{next}, trips: 1},
		{name: "a child of a new node", own: ops{root, coord.MultiOp(fresh, under("a"))}, batch: ops{nextNew}, trips: 1},
		{name: "a later child of a new node", own: ops{fresh, nextNew, nextNew}, batch: ops{under("a")}, trips: 1},
		{name: "deleting a node", own: ops{get}, batch: ops{remove}, trips: 1},
		{name: "deleting a node that was emptied", own: ops{child, get}, rival: ops{coord.DeleteOp("/p/c", 0)}, batch: ops{remove}, trips: 2},
		{name: "writes share", own: ops{root}, batch: creates(19), trips: 1},
		{name: "a node and its children share", own: ops{root}, batch: ops{fresh, under("a"), under("b")}, trips: 1},
		{name: "sets share", own: ops{get, fresh}, batch: ops{set, setNew}, trips: 1},
		{name: "a set shares with its child's", own: ops{child}, batch: ops{coord.SetOp("/p/c", nil, 0), set}, trips: 1},
		{name: "more writes than share", own: ops{root}, batch: creates(76), trips: 7},
		{name: "large writes", own: ops{root}, batch: slices.Repeat(ops{coord.CreateOp("/n", make([]byte, 600<<10), coord.Sequential)}, 3), trips: 3},
		{name: "reads share a write's", own: ops{get}, batch: append(ops{set}, slices.Repeat(ops{coord.ChildrenOp("/p")}, 10)...), trips: 1},
		{name: "more reads than do", own: ops{get}, batch: append(creates(10), slices.Repeat(ops{coord.ChildrenOp("/")}, 40)...), trips: 3},
		{name: "reads share", batch: slices.Repeat(ops{coord.ChildrenOp("/p")}, 80), trips: 2},
		{name: "a Multi of unknown nodes", batch: ops{coord.MultiOp(set, coord.SetOp("/p0", nil, 0), coord.CreateOp("/p1/c", nil))}, trips: 2},
		{name: "a Multi under unknown parents", batch: ops{coord.MultiOp(inEach...)}, trips: 2},
		{name: "a wide Multi", batch: append(ops{coord.MultiOp(append(creates(110), set)...)}, slices.Repeat(ops{get}, 10)...), trips: 4},
		{name: "a refusal", batch: ops{coord.SetOp("/p", nil, 9)}, trips: 1, refusal: coord.ErrBadVersion},
		{name: "a refusal that a rival causes", own: ops{get}, rival: ops{next}, batch: ops{remove}, trips: 1, refusal: coord.ErrNotEmpty},
		{name: "a refusal that is foreseen", batch: ops{setNew}, trips: 1, refusal: coord.ErrNoNode},
	}
}

// roundTrips counts the transactions of a batch. A client remembers the nodes that it has seen, so a write needs no read
// first, and requests share a transaction. With no watch set, it waits for nothing else. A refusal writes nothing.
func roundTrips(s *simtest.Sim, k *caseCounter) {
	each, nodes := eachOf(k, tripCases()...), map[string][]byte{"/p": nil}
	for i := range 10 {
		nodes[fmt.Sprint("/p", i)] = nil
	}
	require.NoError(s, s.Preload(nodes))
	probe := probeStore(s, "a")
	c := s.Client("a", coord.WithMaxInFlight(100))
	for _, op := range each.own {
		c.Batch(s.Context(), op)
	}
	succeed(s, s.Client("rival"), each.rival...)
	var trips int
	revisions := revisionsDuring(s, func() {
		require.Zero(s, elapsed(func() {
			trips = probe.count(func() { require.ErrorIs(s, c.Batch(s.Context(), each.batch...)[0].Err, each.refusal, each.name) })
		}), each.name)
	})
	require.LessOrEqual(s, trips, each.trips, each.name)
	require.False(s, each.refusal != nil && revisions > 0, each.name)
	require.Zero(s, probe.refused, "%s: requests share only what the store has room for", each.name)
	require.Zero(s, probe.progress)
	require.True(s, kvtree.ConcernsNodes(probe.txns[len(probe.txns)-1]))
	require.Zero(s, revisionsDuring(s, func() { succeed(s, c, coord.SyncOp(), coord.MultiOp(coord.CheckOp("/", 0))) }))
}

// listings has a queue move on. A listing must not scan the keys of the children that went long ago, nor of those that
// are far from coming, and yet it finds a child of any name.
func listings(s *simtest.Sim, k *caseCounter) {
	probe := probeStore(s, "a")
	c, other := s.Client("a"), s.Client("b")
	add := func(n int) {
		succeed(s, other, slices.Repeat([]coord.Op{coord.CreateOp("/q/n", nil, coord.Sequential)}, n)...)
	}
	name := func(i int) string { return fmt.Sprintf("/q/n%010d", i) }
	list := func(children, trips int) {
		require.LessOrEqual(s, probe.count(func() { require.Len(s, succeed(s, c, coord.ChildrenOp("/q"))[0].Children, children) }), trips)
	}
	scans := func(path string) bool {
		return slices.ContainsFunc(probe.txns[len(probe.txns)-1].Reads, func(r kvstore.Range) bool { return r.Contains(kvtree.NodeKey(path)) })
	}
	succeed(s, other, coord.CreateOp("/q", nil))
	add(3)
	succeed(s, other, coord.DeleteOp(name(0), 0), coord.DeleteOp(name(1), 0))
	list(1, 1)
	add(5)
	list(6, 1)
	require.Equal(s, []bool{false, false}, []bool{scans(name(1)), scans(name(1000))})
	switch k.choose(5) {
	case 0:
		add(70)
		list(76, 2)
		require.False(s, scans(name(1)))
	case 1:
		succeed(s, other, coord.CreateOp(eachOf(k, "/q/named", "/q/n9000000000"), nil))
		list(7, 2)
		list(7, 1)
	case 2:
		succeed(s, other, coord.CreateOp(name(0), nil))
		list(7, 3)
		list(7, 1)
	default:
		for i := 2; i < 8; i++ {
			succeed(s, other, coord.DeleteOp(name(i), 0))
		}
		if list(0, 1); k.choose(2) == 1 {
			succeed(s, other, coord.DeleteOp("/q", 0), coord.CreateOp("/q", nil))
			list(0, 1)
		}
		add(1)
		list(1, 1)
	}
}

// largeData has a node's data grow and shrink. The store keeps one copy. It sends a watch the data only if that is
// ephemeral or has up to 512 bytes, and the same goes for a read that does not ask for it.
func largeData(s *simtest.Sim, k *caseCounter) {
	probe := probeStore(s, "a")
	c, other, mode := s.Client("a"), s.Client("b"), eachOf(k, 0, coord.Ephemeral)
	succeed(s, c, coord.WatchTreeOp("/"))
	succeed(s, other, coord.CreateOp("/n", nil, mode))
	const overhead = 200
	for _, size := range []int{513, 512, 4000, 4000, 0} {
		probe.pushed, probe.read = 0, 0
		succeed(s, other, coord.SetOp("/n", make([]byte, size), coord.AnyVersion))
		succeed(s, c, coord.SyncOp(), coord.ExistsOp("/n"))
		sent := size
		if size > 512 && mode != coord.Ephemeral {
			sent = 0
		}
		require.InDeltaSlice(s, []int{sent, sent}, []int{probe.pushed, probe.read}, overhead)
		entries, _ := storeContents(s)
		for _, e := range entries {
			size -= len(e.Value)
		}
		require.InDelta(s, 0, size, overhead)
	}
}

// upkeep has watches end, and the client move on and close. It leaves no watch and no connection on the store.
func upkeep(s *simtest.Sim, k *caseCounter) {
	require.NoError(s, s.Preload(map[string][]byte{"/n": nil}))
	probe := probeStore(s, "a")
	c, other := s.Client("a"), s.Client("b")
	idle := len(probe.latest.watches)
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	op := eachOf(k, coord.GetOp("/n").Watched(), coord.ChildrenOp("/n").Watched(), coord.GetOp("/missing").Watched(), coord.WatchOp("/n"), coord.WatchTreeOp("/n"))
	c.Batch(ctx, op, op)
	if op.Kind == coord.OpWatch {
		cancel() // It goes with its next event.
		time.Sleep(time.Millisecond)
	}
	succeed(s, eachOf(k, c, other), coord.DeleteOp("/n", 0))
	time.Sleep(time.Millisecond)
	require.Len(s, probe.latest.watches, idle)

	// An ordinary watch fires as soon as its change comes.
	watch := succeed(s, c, coord.ExistsOp("/later").Watched())[0].Watch
	probe.progress = 0
	succeed(s, other, coord.CreateOp("/later", nil))
	<-watch
	require.Zero(s, probe.progress)

	inject(s, eachOf(k, fault.DropConnection("a"), fault.Partition("a").For(6*time.Second)))
	succeed(s, c, coord.SyncOp())
	require.Equal(s, 1, probe.open)
	require.NoError(s, c.Close())
	require.Zero(s, probe.open)
}
