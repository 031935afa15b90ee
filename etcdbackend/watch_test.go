package etcdbackend_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/etcdtest"
)

// drain returns the events that a client is owed.
func (w *world) drain(c coord.Tree, events <-chan coord.Event) (all []string) {
	w.NoError(c.Sync(w.ctx))
	for len(events) > 0 {
		all = append(all, w.next(events))
	}
	return all
}

func TestPersistentWatchesReportEachChangeOnceAndInOrder(t *testing.T) {
	w := newWorld(t)
	c, plain, writer := w.client("c"), w.client("plain"), w.client("writer")
	tree, inner := w.do(c, coord.WatchTreeOp("/t")).Watch, w.do(c, coord.WatchTreeOp("/t/a")).Watch
	node := w.do(plain, coord.WatchOp("/t")).Watch
	w.do(writer,
		coord.CreateOp("/t", nil), coord.CreateOp("/t/a", nil), coord.CreateOp("/t/a/x", nil), coord.CreateOp("/tt", nil),
		coord.CreateOp("/t/e", nil, coord.Ephemeral), coord.SetOp("/t/a/x", nil, 0), coord.SetOp("/t/a/x", nil, 1),
		coord.MultiOp(coord.DeleteOp("/t/a/x", 2), coord.CreateOp("/t/a/x", nil)),
		coord.MultiOp(coord.DeleteOp("/t/a/x", 0), coord.DeleteOp("/t/a", 0)))
	writer.Close()

	below := []string{"data changed /t/a/x", "data changed /t/a/x", "deleted /t/a/x", "created /t/a/x", "deleted /t/a/x", "deleted /t/a"}
	w.Equal(append([]string{"created /t/a", "created /t/a/x"}, below...), w.drain(c, inner))
	w.Equal(append(append([]string{"created /t", "created /t/a", "created /t/a/x", "created /t/e"}, below...), "deleted /t/e"), w.drain(c, tree))
	const children = "children changed /t"
	w.Equal([]string{"created /t", children, children, children, children}, w.drain(plain, node))
}

func TestPersistentWatchesKeepTheOrderOfABatch(t *testing.T) {
	w := newWorld(t)
	c, plain := w.client("c"), w.client("plain")
	tree, node := w.do(c, coord.WatchTreeOp("/")).Watch, w.do(plain, coord.WatchOp("/")).Watch
	w.do(c, coord.SetOp("/", nil, 0), coord.CreateOp("/n", nil))
	w.Equal([]string{"data changed /", "created /n"}, w.drain(c, tree))
	w.Equal([]string{"data changed /", "children changed /"}, w.drain(plain, node))
}

func TestEventComesBeforeALaterChangeElsewhere(t *testing.T) {
	w := newWorld(t)
	c, writer := w.client("c"), w.client("writer")
	w.do(c, coord.CreateOp("/config", nil))
	for i := range 100 {
		changed, ready := w.do(c, coord.GetOp("/config").Watched()).Watch, fmt.Sprint("/ready", i)
		go writer.Batch(w.ctx, coord.SetOp("/config", nil, coord.AnyVersion), coord.CreateOp(ready, nil))
		for !w.do(c, coord.ExistsOp(ready)).Exists { //nolint:revive // The point is to read at once.
		}
		w.Len(changed, 1)
	}
}

func TestPzxidRisesWithEachExpiry(t *testing.T) {
	w := newWorld(t)
	c, a, b := w.client("c"), w.client("a"), w.client("b")
	w.do(a, coord.CreateOp("/a", nil, coord.Ephemeral))
	w.do(b, coord.CreateOp("/b", nil, coord.Ephemeral))
	last := w.do(c, coord.GetOp("/")).Stat
	for _, change := range []func(){func() { a.Close() }, func() { b.Close() }, func() { w.do(c, coord.CreateOp("/c", nil)) }} {
		change()
		// The set goes by what the client knew before the change.
		now := w.do(c, coord.SetOp("/", nil, coord.AnyVersion)).Stat
		w.Greater(now.Pzxid, last.Pzxid)
		w.Equal(last.ChildVersion+1, now.ChildVersion)
		w.Equal(now, w.do(w.client("fresh"), coord.GetOp("/")).Stat)
		last = now
	}
}

func TestWidenedWatchReportsEachChildOnce(t *testing.T) {
	w := newWorld(t)
	c := w.client("c")
	node := w.do(c, coord.WatchOp("/")).Watch
	w.do(c, coord.WatchTreeOp("/"), coord.CreateOp("/n", nil), coord.SetOp("/", nil, 0))
	w.Equal([]string{"children changed /", "data changed /"}, w.drain(c, node))
}

// Each watch that fires is cancelled, and etcd answers every cancellation.
func TestManyWatchesFireAtOnce(t *testing.T) {
	w := newWorld(t, etcdtest.WithFlag("max-txn-ops", "2048"))
	c, owner := w.client("c", coord.WithMaxInFlight(400)), w.client("owner")
	var reads []coord.Op
	for ops := range slices.Chunk(creates(30_000), 250) {
		for i := range ops {
			ops[i].Mode, reads = coord.Ephemeral, append(reads, coord.GetOp(ops[i].Path).Watched())
		}
		w.do(owner, coord.MultiOp(ops...))
	}
	results := c.Batch(w.ctx, reads...)
	owner.Close()
	for i, r := range results {
		w.NoError(r.Err)
		w.Equal("deleted "+reads[i].Path, w.next(r.Watch))
	}
	w.NoError(c.Sync(w.ctx))
	w.Zero(c.Stats().Reconnects)
}
