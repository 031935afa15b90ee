package recipes_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
)

// onSimAndStore runs test on simulated ZooKeeper, and on the tree over a simulated store.
func onSimAndStore(t *testing.T, test func(t *testing.T, w *world)) {
	t.Run("sim", func(t *testing.T) { onSim(t, test) })
	t.Run("store", func(t *testing.T) { onSim(t, test, simbackend.WithStore()) })
}

// stores reports whether a request changes anything if it succeeds.
func stores(op coord.Op) bool {
	return op.Kind.IsWrite() && (op.Kind != coord.OpMulti || len(op.Ops) > 1)
}

// drain returns the time and the writes that so many consumers need for the items.
func (w *world) drain(items, consumers int, work time.Duration) (time.Duration, int64) {
	var (
		writes, acked atomic.Int64
		all           sync.WaitGroup
		queues        []*recipes.Queue
	)
	w.put(0, numbered(items)...)
	for i := range consumers {
		queues = append(queues, recipes.NewQueue(counting(w.client(fmt.Sprint(consumers, work, i)), &writes, stores), "/q"))
	}
	ctx, stop := context.WithCancel(w.ctx)
	defer all.Wait()
	defer stop()
	began := time.Now()
	for _, q := range queues {
		all.Go(func() {
			for claim, err := q.Take(ctx); err == nil; claim, err = q.Take(ctx) {
				time.Sleep(work)
				if claim.Ack(ctx) == nil && acked.Add(1) == int64(items) {
					stop()
				}
			}
		})
	}
	<-ctx.Done()
	require.EqualValues(w.t, items, acked.Load())
	w.t.Log(consumers, "consumers with", work, "of work:", time.Since(began), writes.Load(), "writes")
	return time.Since(began), writes.Load()
}

func TestConsumersDoNotGetInEachOthersWay(t *testing.T) {
	onSimAndStore(t, func(t *testing.T, w *world) {
		const items, work = 200, 200 * time.Millisecond
		alone, least := w.drain(items, 1, 0)
		crowded, writes := w.drain(items, 20, 0)
		require.LessOrEqual(t, crowded, alone)
		require.Less(t, writes, 2*least)
		working, _ := w.drain(items, 20, work)
		require.Less(t, working, items*work/6)
	})
}

func TestSteadyStreamCostsFourWritesAnItem(t *testing.T) {
	onSimAndStore(t, func(t *testing.T, w *world) {
		var writes atomic.Int64
		producer := recipes.NewQueue(counting(w.client("a"), &writes, stores), "/q")
		consumer := recipes.NewQueue(counting(w.client("b"), &writes, stores), "/q")
		for i := range 30 {
			if i == 10 {
				writes.Store(0)
			}
			taking := start(w, consumer.Take)
			time.Sleep(100 * time.Millisecond)
			require.NoError(t, producer.Put(w.ctx, nil, 0))
			require.NoError(t, taking.must().Ack(w.ctx))
		}
		require.InDelta(t, 4*20, writes.Load(), 4)
		w.awaitNoEphemerals()
	})
}

// Each call here has a spare for its ticket or its receipt.
func TestBusyRecipeWritesOnceWhateverBefallsItsSpare(t *testing.T) {
	deleteSpares := func(w *world) {
		for _, dir := range []string{"/n", "/q"} {
			for _, name := range w.children(dir) {
				if strings.HasSuffix(name, "-done") {
					require.NoError(w.t, w.admin.Delete(w.ctx, dir+"/"+name, coord.AnyVersion))
				}
			}
		}
	}
	onSimAndStore(t, func(t *testing.T, w *world) {
		c, want := w.client("a"), int64(0)
		counter, q := recipes.NewCounter(c, "/n"), recipes.NewQueue(c, "/q")
		round := func(mishap func()) {
			want++
			mishap()
			require.Equal(t, want, start(w, counter.Next).must())
			mishap()
			require.NoError(t, q.Put(w.ctx, nil, 0))
			claim := start(w, q.Take).must()
			mishap()
			require.NoError(t, claim.Ack(w.ctx))
			require.Zero(t, start(w, q.Len).must())
		}
		for _, mishap := range []func(){
			func() { deleteSpares(w) },
			func() { w.inject(fault.LoseReply("a").At(coord.OpDelete, "", 1)) },
			func() { w.inject(fault.LoseRequest("a").At(coord.OpDelete, "", 1)) },
		} {
			for range 5 {
				round(func() {})
			}
			require.Len(t, w.children("/n"), 1)
			round(mishap)
		}
		w.awaitNoEphemerals()
	})
}

func TestBusyProducersThatDelayItemsForOneMomentLoseNone(t *testing.T) {
	onSimAndStore(t, func(t *testing.T, w *world) {
		var all sync.WaitGroup
		due := time.Now().Add(time.Hour)
		for _, c := range []coord.Coordinator{w.client("a"), w.client("b")} {
			all.Go(func() {
				q := recipes.NewQueue(c, "/q")
				for range 10 {
					time.Sleep(time.Until(time.Now().Truncate(100 * time.Millisecond).Add(100 * time.Millisecond)))
					assert.NoError(t, q.PutAt(w.ctx, nil, 0, due))
				}
			})
		}
		all.Wait()
		require.Len(t, w.children("/q/delayed"), 20)
	})
}

func TestDelayedItemCostsTheSameWhateverTheBacklog(t *testing.T) {
	onSimAndStore(t, func(t *testing.T, w *world) {
		var (
			m     meter
			costs []int64
		)
		producer, consumer := recipes.NewQueue(w.admin, "/q"), recipes.NewQueue(m.on(w.client("a")), "/q")
		pass := func() {
			require.NoError(t, producer.PutAt(w.ctx, []byte("soon"), 0, time.Now().Add(30*time.Millisecond)))
			w.finish(consumer, "soon")
		}
		for _, more := range []int{20, 400} {
			for range more {
				require.NoError(t, producer.PutAt(w.ctx, nil, 0, time.Now().Add(time.Hour)))
			}
			pass()
			m.bytes.Store(0)
			pass()
			costs = append(costs, m.bytes.Load())
		}
		require.Less(t, costs[1], costs[0]*3/2)

		w.inject(fault.DropConnection("a")) // The consumer misses events.
		pass()
		w.inject(fault.Expire("a"))
		pass()
	})
}
