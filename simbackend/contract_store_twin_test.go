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

func newZKTwin(s *simtest.Sim) *zkTwin {
	return &zkTwin{Sim: s, tree: tree.New(), zxids: map[int64]int64{}, multis: map[int64]bool{}}
}

func sessionIDOf(s *simtest.Sim, c coord.Coordinator) int64 {
	session, err := c.Session(s.Context())
	require.NoError(s, err)
	return session.ID()
}

// twinStep is the time from one batch to the next. The times in a Stat are compared to that precision.
const twinStep = 250 * time.Millisecond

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

// succeeds tries a write after some others, in a Multi whose last check fails and so undoes it.
func (z *zkTwin) succeeds(before []coord.Op, op coord.Op) bool {
	ops := op.Ops
	if op.Kind != coord.OpMulti {
		ops = []coord.Op{op}
	}
	results := z.apply(1, coord.MultiOp(slices.Concat(before, ops, []coord.Op{coord.CheckOp("/never", 0)})...)).Results
	return !slices.ContainsFunc(results[len(before):len(results)-1], func(r coord.Result) bool { return r.Err != nil })
}

// batch draws a batch, and compares its results.
func (z *zkTwin) batch(c coord.Coordinator, size int, draw func() coord.Op) {
	ops, want, session := make([]coord.Op, size), []coord.Result{}, sessionIDOf(z.Sim, c)
	var zxids []int64
	for i := range ops {
		ops[i] = draw()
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
		got, exact, requests := unread(w.events), true, map[int64]bool{}
		for _, change := range z.tree.Since(w.checked) {
			if e := (coord.Event{Type: change.Event, Path: change.Path}); w.wants(e) {
				want, exact = append(want, e), exact && !z.multis[change.Zxid]
				requests[change.Zxid] = true
			}
		}
		switch w.checked = z.zxid; {
		case w.op.Kind != coord.OpWatch && want != nil:
			require.Len(z, got, 1, "%v %s", w.op.Kind, w.op.Path)
			if exact && w.op.Kind != coord.OpChildren { // That one may report a later deletion, as the manual says.
				want = want[:1]
			}
			require.Contains(z, want, got[0])
			require.Equal(z, want[0].Type == coord.EventCreated, got[0].Type == coord.EventCreated, "whether the node was absent")
			return true
		case exact:
			require.Equal(z, want, got, "%v %s", w.op.Kind, w.op.Path)
		default:
			require.Subset(z, want, got)
			require.LessOrEqual(z, len(got), len(want))
			require.False(z, w.op.Recursive && len(got) < len(requests), "requests share an event: %v, and not %v", got, want)
			require.Equal(z, lastWords(want), lastWords(got), "%v, and not %v", got, want)
		}
		return false
	})
}

func isOfChildren(e coord.Event) bool { return e.Type == coord.EventChildrenChanged }

func (w *twinWatch) wants(e coord.Event) bool {
	children := isOfChildren(e)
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
		deleted[e.Path] = e.Type == coord.EventDeleted || (deleted[e.Path] && isOfChildren(e))
	}
	return deleted
}
