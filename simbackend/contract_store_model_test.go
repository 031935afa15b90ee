package simbackend_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/internal/tree"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A zkTwin is ZooKeeper's tree, given the same requests as a store. The two share no code.
type zkTwin struct {
	*simtest.Sim
	tree *tree.Tree
	zxid int64
	// zxids has the store's zxid for each of the twin's that a result has shown.
	zxids   map[int64]int64
	multis  map[int64]bool // by zxid
	watches []*twinWatch
}

// A twinWatch is a watch, with the zxid through which its events have been checked.
type twinWatch struct {
	op      coord.Op
	events  <-chan coord.Event
	checked int64
}

// twinStep is the time from one batch to the next. The times in a Stat are compared to that precision.
const twinStep = 250 * time.Millisecond

// twinPaths have names of each kind that a store sorts apart, and some that a sequential create runs into.
var twinPaths = []string{"/p", "/p", "/p/a", "/p/a/c", "/q", "/p/0000000002", "/p/n0000000003", "/p/not-a-number"}

// storeAsZooKeeper has two clients take turns at drawn batches, so that what each remembers goes stale.
// Every result, event and sweep must be ZooKeeper's, and deleted nodes must leave no key behind.
func storeAsZooKeeper(s *simtest.Sim) {
	z, began := &zkTwin{Sim: s, tree: tree.New(), zxids: map[int64]int64{}, multis: map[int64]bool{}}, time.Now()
	probe := probeStore(s, "a")
	probe.lags = oneOf(s, []time.Duration{0}, []time.Duration{0, time.Millisecond}, []time.Duration{time.Millisecond, 0})
	a, b := s.Client("a"), s.Client("b")
	for step := range 18 {
		time.Sleep(time.Until(began.Add(time.Duration(step) * twinStep)))
		c := oneOf(s, a, b)
		z.batch(c, c == a)
		if s.Choose(3) > 0 {
			z.checkEvents(a)
		}
	}
	z.checkEvents(a)
	z.zxid++
	z.multis[z.zxid] = true
	z.tree.EndSession(z.zxid, sessionIDOf(s, b))
	require.NoError(s, b.Close())
	z.checkNodes(a)

	time.Sleep(time.Until(began.Add(5*time.Second + twinStep)))
	for _, path := range z.tree.Due(began.Add(5 * time.Second)) {
		z.zxid++
		z.multis[z.zxid] = true // A sweep has an order of its own.
		z.tree.Reap(z.zxid, path)
	}
	require.Len(s, s.Nodes(), len(z.paths()), "after a sweep, of %v", z.paths())
	z.checkEvents(a)

	succeed(s, a, coord.MultiOp(z.deletes("")...))
	entries, _ := storeContents(s)
	for _, e := range entries {
		require.Regexp(s, `^(meta|f|n|d//[c-h]|[sl]/\w+)$`, e.Key, "a key has outlived its node")
	}
}

func sessionIDOf(s *simtest.Sim, c coord.Coordinator) int64 {
	session, err := c.Session(s.Context())
	require.NoError(s, err)
	return session.ID()
}

func (z *zkTwin) paths() []string { return slices.DeleteFunc(z.tree.Paths(), tree.Builtin) }

// deletes returns what deletes the nodes whose paths have a prefix, children first.
func (z *zkTwin) deletes(prefix string) (ops []coord.Op) {
	for _, path := range slices.Backward(z.paths()) {
		if strings.HasPrefix(path, prefix) {
			ops = append(ops, coord.DeleteOp(path, coord.AnyVersion))
		}
	}
	return ops
}

func (z *zkTwin) drawPath() string {
	if existing := z.paths(); len(existing) > 0 && z.Choose(3) == 0 {
		return oneOf(z.Sim, existing...)
	}
	return oneOf(z.Sim, twinPaths...)
}

// drawWrite draws a write that will probably succeed after those before it in a Multi.
func (z *zkTwin) drawWrite(before []coord.Op, inMulti bool) (op coord.Op) {
	for range 3 {
		path, version := z.drawPath(), oneOf(z.Sim, coord.AnyVersion, coord.AnyVersion, 0, 1)
		data := oneOf(z.Sim, nil, []byte{}, fmt.Append(nil, z.zxid), fmt.Appendf(nil, "%600d", z.zxid))
		switch kind := z.Choose(10); {
		case kind < 2:
			op = coord.CreateOp(path, data, oneOf(z.Sim, 0, 0, coord.Ephemeral, coord.Container))
		case kind < 4:
			op = coord.CreateOp(oneOf(z.Sim, "/p/n", "/p/", "/p/a/n"), data, coord.Sequential|oneOf(z.Sim, 0, coord.Ephemeral))
		case kind < 6:
			op = coord.SetOp(path, data, version)
		case kind < 9:
			op = coord.DeleteOp(path, version)
		case inMulti:
			op = coord.CheckOp(path, version)
		default:
			op = coord.CreateOp(path, data, coord.TTL(3*time.Second+twinStep/2))
		}
		// The last check fails, so that the trial is undone.
		if z.apply(1, coord.MultiOp(append(slices.Clone(before), op, coord.CheckOp("/never", 0))...)).Results[len(before)].Err == nil {
			break
		}
	}
	return op
}

func (z *zkTwin) draw(mayWatch bool) coord.Op {
	var ops []coord.Op
	switch kind := z.Choose(16); {
	case kind < 8:
		return z.drawWrite(nil, false)
	case kind < 11:
		path := z.drawPath()
		if mayWatch && z.Choose(4) == 0 {
			return oneOf(z.Sim, coord.WatchOp(path), coord.WatchTreeOp(path), coord.WatchTreeOp("/"))
		}
		return coord.Op{Kind: oneOf(z.Sim, coord.OpGet, coord.OpExists, coord.OpChildren), Path: path, Watch: mayWatch && z.Choose(2) == 0}
	case kind == 11: // The node starts again.
		ops = append(z.deletes("/p"), coord.CreateOp("/p", nil))
	case kind == 12:
		ops = z.deletes("/p/")
		ops = ops[:min(len(ops), z.Choose(5))]
		ops = append(ops, slices.Repeat([]coord.Op{coord.CreateOp("/p/n", nil, coord.Sequential)}, z.Choose(5))...)
	case kind == 13 && z.Choose(4) == 0: // It has more paths than can share a transaction.
		if ops = z.deletes("/wide"); ops == nil {
			for i := range 20 {
				ops = append(ops, coord.CreateOp(fmt.Sprint("/wide", i), nil))
			}
		}
	}
	for range z.Choose(5) {
		ops = append(ops, z.drawWrite(ops, true))
	}
	return coord.MultiOp(ops...)
}

// batch draws a batch, and compares its results.
func (z *zkTwin) batch(c coord.Coordinator, mayWatch bool) {
	ops, want, session := make([]coord.Op, 1+z.Choose(5)), []coord.Result{}, sessionIDOf(z.Sim, c)
	var zxids []int64
	for i := range ops {
		ops[i] = z.draw(mayWatch)
		want, zxids = append(want, z.apply(session, ops[i])), append(zxids, z.zxid)
	}
	for i, got := range c.Batch(z.Context(), ops...) {
		if z.compare(ops[i], want[i], got); got.Watch != nil {
			z.watches = append(z.watches, &twinWatch{ops[i], got.Watch, zxids[i]})
		}
	}
}

func (z *zkTwin) apply(session int64, op coord.Op) (r coord.Result) {
	switch {
	case op.Kind.IsWrite():
		z.zxid++
		z.multis[z.zxid] = op.Kind == coord.OpMulti
		op.ACL, op.Ops = []coord.ACL{coord.WorldACL(coord.PermAll)}, slices.Clone(op.Ops)
		for i := range op.Ops {
			op.Ops[i].ACL = op.ACL
		}
		z.tree.Write(tree.Txn{Zxid: z.zxid, Time: time.Now(), Session: session}, &op, &r)
	case op.Kind != coord.OpWatch:
		z.tree.Read(z.zxid, nil, &op, &r)
	}
	return r
}

func (z *zkTwin) compare(op coord.Op, want, got coord.Result) {
	if op.Kind == coord.OpExists {
		require.Equal(z, want.Err == nil, got.Exists, op.Path)
		want.Err = nil
	}
	if require.ErrorIs(z, got.Err, want.Err, "%v %s", op.Kind, op.Path); want.Err != nil {
		for i := range got.Results {
			require.Equal(z, []any{"", coord.Stat{}}, []any{got.Results[i].Path, got.Results[i].Stat}, "a refused Multi has a result")
		}
		return
	}
	for i := range op.Ops {
		z.compare(op.Ops[i], want.Results[i], got.Results[i])
	}
	if op.Kind == coord.OpCreate {
		want.Stat = coord.Stat{}
	}
	w, g := &want.Stat, &got.Stat
	for _, pair := range [][2]*int64{{&w.Czxid, &g.Czxid}, {&w.Mzxid, &g.Mzxid}, {&w.Pzxid, &g.Pzxid}} {
		if _, shown := z.zxids[*pair[0]]; !shown {
			z.zxids[*pair[0]] = *pair[1]
		}
		*pair[0] = z.zxids[*pair[0]]
	}
	for _, t := range []*time.Time{&w.Ctime, &w.Mtime, &g.Ctime, &g.Mtime} {
		*t = t.Truncate(twinStep)
	}
	slices.Sort(got.Children)
	require.Equal(z, []any{want.Path, want.Data, want.Stat, fmt.Sprint(want.Children)}, []any{got.Path, got.Data, got.Stat, fmt.Sprint(got.Children)}, "%v %s", op.Kind, op.Path)
}

// checkNodes compares every node, and the order of all the zxids so far.
func (z *zkTwin) checkNodes(c coord.Coordinator) {
	var ops []coord.Op
	for _, path := range z.paths() {
		ops = append(ops, coord.GetOp(path))
	}
	for i, got := range c.Batch(z.Context(), ops...) {
		z.compare(ops[i], z.apply(0, ops[i]), got)
	}
	last := int64(-1)
	for _, zxid := range slices.Sorted(maps.Keys(z.zxids)) {
		require.Greater(z, z.zxids[zxid], last, "the zxids are out of order")
		last = z.zxids[zxid]
	}
}

// checkEvents compares what each watch has got since the last time. Only for a Multi may a
// store change the order, or merge a node's events.
func (z *zkTwin) checkEvents(c coord.Coordinator) {
	succeed(z.Sim, c, coord.SyncOp(), coord.ExistsOp("/never"))
	z.watches = slices.DeleteFunc(z.watches, func(w *twinWatch) (over bool) {
		var want []coord.Event
		got, exact := unread(w.events), true
		for _, change := range z.tree.Since(w.checked) {
			if e := (coord.Event{Type: change.Event, Path: change.Path}); w.wants(e) {
				// A node's deletion also hides the last changes to its children, if they share its transaction.
				hides := e.Type == coord.EventDeleted && slices.Contains(want, coord.Event{Type: coord.EventChildrenChanged, Path: e.Path})
				want, exact = append(want, e), exact && !z.multis[change.Zxid] && !hides
			}
		}
		switch w.checked = z.zxid; {
		case w.op.Kind != coord.OpWatch && want != nil:
			require.Len(z, got, 1, "%v %s", w.op.Kind, w.op.Path)
			if exact {
				want = want[:1]
			}
			require.Contains(z, want, got[0])
			return true
		case exact:
			require.Equal(z, want, got, "%v %s", w.op.Kind, w.op.Path)
		default:
			require.Subset(z, want, got)
			require.LessOrEqual(z, len(got), len(want))
			require.Equal(z, lastWords(want), lastWords(got), "%v, and not %v", got, want)
		}
		return false
	})
}

func (w *twinWatch) wants(e coord.Event) bool {
	children := e.Type == coord.EventChildrenChanged
	switch {
	case w.op.Recursive:
		return !children && strings.HasPrefix(e.Path+"/", strings.TrimSuffix(w.op.Path, "/")+"/")
	case w.op.Kind == coord.OpChildren:
		return e.Path == w.op.Path && (children || e.Type == coord.EventDeleted)
	}
	return e.Path == w.op.Path && (!children || w.op.Kind == coord.OpWatch)
}

// lastWords returns, for each node that events name, whether they leave it deleted.
func lastWords(events []coord.Event) map[string]bool {
	deleted := map[string]bool{}
	for _, e := range events {
		deleted[e.Path] = e.Type == coord.EventDeleted || (deleted[e.Path] && e.Type == coord.EventChildrenChanged)
	}
	return deleted
}
