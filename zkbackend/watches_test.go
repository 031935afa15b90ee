package zkbackend

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/zkproto"
)

func watchAll(t *testing.T, c coord.Tree, n int) []coord.Result {
	ops := make([]coord.Op, n)
	for i := range ops {
		ops[i] = coord.GetOp(fmt.Sprint("/some/node/", i)).Watched()
	}
	return c.Batch(t.Context(), ops...)
}

func TestManyWatchesAreRestoredInOneRoundTrip(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		const n, limit, roundTrip = 20_000, 50_000, 10 * time.Millisecond
		f.zxid = 41
		c := f.connect(t, "a", coord.WithMaxRequestSize(limit))
		watched := watchAll(t, c, n)
		restored := 0
		f.on(opSetWatches, func(r request) {
			assert.LessOrEqual(t, 8+len(r.body), limit)
			d := zkproto.NewDecoder(r.body)
			assert.EqualValues(t, 41, d.Int64())
			paths := d.Texts()
			if restored += len(paths); restored == n {
				r.out <- dataChanged(paths[len(paths)-1])
			}
			r.out <- r.success()
		})
		f.script(func() { f.latency = roundTrip })
		start := time.Now()
		f.latest().drop()
		_, _, err := c.Get(t.Context(), "/x")
		require.NoError(t, err)
		assert.Less(t, time.Since(start), time.Second/4)
		assert.Len(t, watched[n-1].Watch, 1, "the event comes before any newer read")
		assert.Empty(t, watched[0].Watch)
	})
}

func TestRefusedRestoreLosesNoWatch(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "a")
		watchAll(t, c, 100)
		f.script(func() {
			f.onRequest = func(r request) bool {
				if r.number == 2 && r.op == opSetWatches {
					r.out <- r.reply(-127)
					return true
				}
				return false
			}
		})
		f.latest().drop()
		require.NoError(t, c.Sync(t.Context()))
		restores := f.received(opSetWatches)
		require.Len(t, restores, 2)
		assert.Equal(t, restores[0].body, restores[1].body)
	})
}

func TestWatchTooLongToRestoreFires(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		const limit = 200
		c := f.connect(t, "a", coord.WithMaxRequestSize(limit))
		watchAll(t, c, 100)
		_, _, watch, err := c.GetW(t.Context(), "/"+strings.Repeat("x", limit-14))
		require.NoError(t, err)
		f.latest().drop()
		require.NoError(t, c.Sync(t.Context()))
		assert.Len(t, watch, 1)
		for _, r := range f.received(opSetWatches) {
			assert.LessOrEqual(t, 8+len(r.body), limit)
		}
	})
}

func TestPersistentWatchesOnTheWire(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "a")
		f.on(opRemoveWatches, func(r request) { r.out <- r.reply(-121) })
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		results := c.Batch(ctx, coord.WatchOp("/a"), coord.WatchTreeOp("/b"))
		added := f.received(opAddWatch)
		require.Len(t, added, 2)
		assert.Equal(t, encode("/a", 0), added[0].body)
		assert.Equal(t, encode("/b", 1), added[1].body)
		for range 2 {
			f.latest().out <- dataChanged("/b/c")
			assert.Equal(t, coord.Event{Type: coord.EventDataChanged, Path: "/b/c"}, <-results[1].Watch)
		}
		cancel()
		synctest.Wait()
		f.latest().out <- dataChanged("/b/c")
		synctest.Wait()
		removed := f.received(opRemoveWatches)
		require.Len(t, removed, 1)
		assert.Equal(t, encode("/b", 3), removed[0].body)

		f.on(opAddWatch, func(r request) { r.out <- r.reply(-102) })
		assert.ErrorIs(t, c.Batch(t.Context(), coord.WatchOp("/c"))[0].Err, coord.ErrNoAuth)
		assert.Len(t, f.connections(), 1)
	})
}

func TestSlowRestoreOfManyWatchesCompletes(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "zk1")
		var ops []coord.Op
		for i := range 5000 {
			ops = append(ops, coord.GetOp(fmt.Sprintf("/%0999d", i)).Watched())
		}
		for _, r := range c.Batch(t.Context(), ops...) {
			require.NoError(t, r.Err)
		}
		// 5 MB of paths at 500 KB/s: each 128 KiB setWatches is answered after 260 ms.
		f.script(func() { f.latency = 260 * time.Millisecond })
		f.latest().drop()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, _, err := c.Get(ctx, "/x")
		assert.NoError(t, err, "%d connections", len(f.connections()))
	})
}

func TestWritePassesTheReadersThatAReconnectWakes(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "zk1")
		var rtt time.Duration
		f.script(func() {
			f.onRequest = func(r request) bool {
				b := r.success()
				if r.op == opExists {
					b = r.reply(int(zkproto.CodeNoNode))
				}
				if rtt == 0 {
					r.out <- b
				} else {
					rtt += time.Nanosecond // keeps the order
					time.AfterFunc(rtt, func() { r.out <- b })
				}
				return true
			}
		})
		ctx, cancel := context.WithCancel(t.Context())
		for i := range 2000 {
			go func() {
				for ctx.Err() == nil {
					if _, _, w, err := c.ExistsW(ctx, fmt.Sprint("/n", i)); err == nil {
						<-w
					}
				}
			}()
		}
		synctest.Wait()
		f.script(func() { rtt = 10 * time.Millisecond })
		f.latest().drop()
		time.Sleep(100 * time.Millisecond)
		start := time.Now()
		require.NoError(t, c.Delete(ctx, "/lock", -1))
		assert.Less(t, time.Since(start), time.Second)
		cancel()
	})
}
