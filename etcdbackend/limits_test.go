package etcdbackend_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/etcdbackend/etcdtest"
	"github.com/paddock/paddock/recipes"
)

func (w *world) compact() {
	r, err := w.etcd.Get(w.ctx, "any")
	w.NoError(err)
	w.NoError(errOf(w.etcd.Compact(w.ctx, r.Header.Revision, clientv3.WithCompactPhysical())))
}

func TestWatchesOutliveCompaction(t *testing.T) {
	w := newWorld(t)
	c, writer := w.client("c"), w.client("writer")
	w.do(c, coord.CreateOp("/steady", nil), coord.CreateOp("/missed", nil))
	steady, missed := w.do(c, coord.GetOp("/steady").Watched()).Watch, w.do(c, coord.GetOp("/missed").Watched()).Watch
	tree := w.do(c, coord.WatchTreeOp("/missed")).Watch
	w.compact()
	w.do(writer, coord.SetOp("/steady", nil, 0))
	w.Equal("data changed /steady", w.next(steady))

	w.inject(fault.Refuse("c"))
	w.do(writer, coord.SetOp("/missed", nil, 0))
	w.compact()
	w.inject(fault.HealClient("c"))
	w.Equal("data changed /missed", w.next(missed))
	w.Equal("recheck /missed", w.next(tree))
}

func TestFullQuotaLosesNothing(t *testing.T) {
	w := newWorld(t, etcdtest.WithFlag("quota-backend-bytes", "4000000"))
	c := w.client("c")
	lease, err := recipes.NewMutex(c, "/lock").Lock(w.ctx)
	w.NoError(err)
	w.do(c, coord.CreateOp("/n", nil))
	var done, unknown int32
	for data := make([]byte, 100<<10); !errors.Is(err, coord.ErrQuotaExceeded); {
		if _, err = c.Set(w.ctx, "/n", data, coord.AnyVersion); err == nil {
			done++
		} else if errors.Is(err, coord.ErrUnknownOutcome) {
			w.NotErrorIs(err, coord.ErrQuotaExceeded)
			unknown++
		} else {
			w.ErrorIs(err, coord.ErrQuotaExceeded)
		}
	}
	version := w.do(c, coord.GetOp("/n")).Stat.Version
	w.True(done <= version && version <= done+unknown, "%d done, %d unknown, %d applied", done, unknown, version)

	w.inject(fault.DropConnection("c"))
	w.NoError(c.Sync(w.ctx))
	w.refuses(c, coord.SetOp("/n", nil, version), coord.ErrQuotaExceeded)
	w.ErrorIs(errOf(w.Connect(w.ctx)), coord.ErrQuotaExceeded)

	w.compact()
	w.NoError(errOf(w.etcd.Defragment(w.ctx, w.DirectAddrs()[0])))
	w.NoError(errOf(w.etcd.AlarmDisarm(w.ctx, &clientv3.AlarmMember{})))
	w.do(c, coord.SetOp("/n", nil, version))
	w.NoError(lease.Release(w.ctx))
}

func creates(n int, parent string) (ops []coord.Op) {
	for i := range n {
		ops = append(ops, coord.CreateOp(fmt.Sprintf("%s/%d", parent, i), nil))
	}
	return ops
}

func TestLargeMultiIsRefusedWhole(t *testing.T) {
	w := newWorld(t)
	c := w.client("c")
	w.refuses(c, coord.MultiOp(creates(1000, "")...), coord.ErrTooLarge, "--max-txn-ops")
	w.Empty(w.do(c, coord.ChildrenOp("/")).Children)
	w.Len(w.do(c, coord.MultiOp(creates(120, "")...), coord.ChildrenOp("/")).Children, 120)
	w.Zero(c.Stats())
}

func TestBatchesFitLowerLimits(t *testing.T) {
	w := newWorld(t, etcdtest.WithFlag("max-txn-ops", "12"), etcdtest.WithFlag("max-request-bytes", "20000"))
	c := w.client("c", coord.WithMaxInFlight(100))
	ops := creates(100, "")
	for i := range ops {
		ops[i].Data = make([]byte, 15000)
		ops = append(ops, coord.GetOp(ops[i].Path))
	}
	w.Len(w.do(c, ops...).Data, 15000)
	w.refuses(c, coord.SetOp("/0", make([]byte, 30000), 0), coord.ErrTooLarge, "--max-request-bytes")
	w.Zero(c.Stats())
}

// Without turns, the writer that has just won always knows the parent's counter first.
func TestBusyWritersStarveNobody(t *testing.T) {
	w := newWorld(t)
	const writers, each = 6, 40
	var clients []coord.Coordinator
	for i := range writers {
		clients = append(clients, w.client(fmt.Sprint(i)))
	}
	var behind, all sync.WaitGroup
	behind.Add(writers)
	finished := make(chan struct{})
	made := make([][]string, writers)
	for i, c := range clients {
		all.Go(func() {
			for {
				path, err := c.Create(w.ctx, "/", nil, coord.Sequential)
				if err != nil {
					t.Error(err)
				}
				if made[i] = append(made[i], path); len(made[i]) == each {
					behind.Done()
				}
				select {
				case <-finished:
					return
				default:
				}
			}
		})
	}
	behind.Wait()
	close(finished)
	all.Wait()
	// The longest run of other writers' numbers between two of a writer's own.
	longest := 0
	for _, paths := range made {
		for i := 1; i < len(paths); i++ {
			var from, to int
			w.NoError(errOf(fmt.Sscanf(paths[i-1]+paths[i], "/%d/%d", &from, &to)))
			longest = max(longest, to-from)
		}
	}
	names := slices.Sorted(slices.Values(slices.Concat(made...)))
	t.Logf("%d nodes, and a writer waited for at most %d of them", len(names), longest)
	w.Equal(fmt.Sprintf("/%010d", len(names)-1), names[len(names)-1])
	w.Len(slices.Compact(names), len(names))
	w.Less(len(names), 10*writers*each)
	w.Empty(w.keys(base + "turn"))
}

func TestDeadWriterDoesNotHoldUpTheLine(t *testing.T) {
	w := newWorld(t)
	c := w.client("c")
	w.NoError(errOf(w.etcd.Put(w.ctx, base+"turn//0000000000000001", "")))
	w.do(c, coord.CreateOp("/n", nil))
	w.Empty(w.keys(base + "turn"))
}
