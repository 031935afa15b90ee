package simbackend_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/simtest"
)

// twinPaths have names of each kind that a store sorts apart, and some that a sequential create runs into.
var twinPaths = []string{"/p", "/p", "/p/a", "/p/a/c", "/q", "/p/0000000002", "/p/n0000000003", "/p/not-a-number"}

// storeAsZooKeeper has two clients take turns at drawn batches, so that what each remembers goes stale.
// Every result, event and sweep must be ZooKeeper's, and deleted nodes must leave no key behind.
func storeAsZooKeeper(s *simtest.Sim) {
	z, began := newZKTwin(s), time.Now()
	probe := probeStore(s, "a")
	probe.lags = oneOf(s, []time.Duration{0}, []time.Duration{0, time.Millisecond}, []time.Duration{time.Millisecond, 0})
	a, b := s.Client("a"), s.Client("b")
	for step := range 18 {
		time.Sleep(time.Until(began.Add(time.Duration(step) * twinStep)))
		c := oneOf(s, a, b)
		z.batch(c, 1+s.Choose(5), func() coord.Op { return z.draw(c == a) })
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

// storeEventsAsZooKeeper has batches change a few nodes that lie one below the other, under many watches. Requests that share
// a transaction must give the events that they would give one by one.
func storeEventsAsZooKeeper(s *simtest.Sim) {
	z, paths := newZKTwin(s), []string{"/p", "/p/a", "/p/a/c", "/p/b"}
	probeStore(s, "a").lags = oneOf(s, []time.Duration{0}, []time.Duration{0, time.Millisecond}, []time.Duration{time.Millisecond, 0})
	a, b := s.Client("a"), s.Client("b")
	z.batch(a, s.Choose(4), func() coord.Op {
		return oneOf(s, coord.WatchTreeOp("/p"), coord.WatchTreeOp("/p"), coord.WatchTreeOp("/p/a"), coord.WatchOp("/p"), coord.WatchTreeOp("/"))
	})
	write := func() coord.Op {
		for {
			path := oneOf(s, paths...)
			ops := []coord.Op{coord.CreateOp(path, nil), coord.SetOp(path, nil, coord.AnyVersion), coord.DeleteOp(path, coord.AnyVersion)}
			if s.Choose(6) == 0 {
				ops = []coord.Op{coord.MultiOp(ops[0], ops[2])}
			}
			if ops = slices.DeleteFunc(ops, func(op coord.Op) bool { return !z.succeeds(nil, op) }); len(ops) > 0 {
				return oneOf(s, ops...)
			}
		}
	}
	for range 15 {
		z.batch(a, s.Choose(4), func() coord.Op { return oneOf(s, coord.ExistsOp, coord.ChildrenOp)(oneOf(s, paths[:2]...)).Watched() })
		z.batch(oneOf(s, a, b), 1+s.Choose(4), write)
		z.checkEvents(a)
	}
}

// countingChildren has one Multi replace a node, and give it and take away any few children. A store counts a
// transaction's first child, its second and the rest in three ways, and must start each again.
func countingChildren(s *simtest.Sim, k *caseCounter) {
	z, c := newZKTwin(s), s.Client("a")
	send := func(op coord.Op) { z.batch(c, 1, func() coord.Op { return op }) }
	generation := func(created, deleted int) coord.Op {
		ops := append(z.deletes("/p"), coord.CreateOp("/p", nil))
		if n := len(ops); n > 1 { // Its result shows the counts that are about to go.
			ops = slices.Insert(ops, n-2, coord.SetOp("/p", nil, 0))
		}
		ops = append(ops, slices.Repeat([]coord.Op{coord.CreateOp("/p/", nil, coord.Sequential)}, created)...)
		for i := range deleted {
			ops = append(ops, coord.DeleteOp(fmt.Sprintf("/p/%010d", i), 0))
		}
		return coord.MultiOp(ops...)
	}
	created := k.choose(4)
	deleted := k.choose(created + 1)
	for createdNext := range 6 {
		for deletedNext := range min(createdNext, 3) + 1 {
			send(coord.MultiOp(z.deletes("/p")...))
			send(generation(created, deleted))
			send(generation(createdNext, deletedNext))
			send(coord.ChildrenOp("/p"))
		}
	}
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
		if z.succeeds(before, op) {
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
