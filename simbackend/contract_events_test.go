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
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/simtest"
)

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
		require.Equal(s, fmt.Sprint(string(f.data), f.children, f.changes, len(f.children)), fmt.Sprint(string(reads[1].Data), reads[2].Children, stat.ChildVersion, stat.NumChildren))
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
