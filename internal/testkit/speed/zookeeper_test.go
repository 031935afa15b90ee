//go:build bench

package speed_test

import (
	"io"
	"log"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/testkit/measure"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/zkbackend"
	"github.com/paddock/paddock/zkbackend/zktest"
)

func server(t *testing.T) string { return zktest.Start(t).DirectAddrs()[0] }

func connect(t *testing.T, addr string, opts ...coord.Option) coord.Coordinator {
	c, err := zkbackend.Connect(t.Context(), addr, opts...)
	measure.Must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func connectPlain(t *testing.T, addr string) *zk.Conn {
	conn, _, err := zk.Connect([]string{addr}, 10*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	measure.Must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func TestOneAtATime(t *testing.T) {
	ctx, addr, data := t.Context(), server(t), make([]byte, 100)
	ours, theirs := connect(t, addr), connectPlain(t, addr)
	_, err := ours.Create(ctx, "/n", data)
	measure.Must(t, err)
	compare := func(work string, our, their func() error) {
		repeated := func(f func() error) measure.Side {
			return func() time.Duration { return measure.Each(300, func(int) { measure.Must(t, f()) }) }
		}
		m := measure.Alternate(15, 41, repeated(our), repeated(their))
		measure.AtLeast(t, work+", times go-zookeeper's rate", m[1].Over(m[0]), 0.9, "%v against %v", m[0], m[1])
	}
	compare("Get",
		func() error { _, _, err := ours.Get(ctx, "/n"); return err },
		func() error { _, _, err := theirs.Get("/n"); return err })
	compare("Set",
		func() error { _, err := ours.Set(ctx, "/n", data, coord.AnyVersion); return err },
		func() error { _, err := theirs.Set("/n", data, -1); return err })
}

func TestWindow(t *testing.T) {
	ctx, addr := t.Context(), server(t)
	_, err := connect(t, addr).Create(ctx, "/n", nil)
	measure.Must(t, err)
	batch := func(addr string, n, window int) measure.Side {
		c := connect(t, addr, coord.WithMaxInFlight(window))
		ops := slices.Repeat([]coord.Op{coord.SetOp("/n", make([]byte, 100), coord.AnyVersion)}, n)
		return func() time.Duration {
			return measure.Each(1, func(int) {
				for _, r := range c.Batch(ctx, ops...) {
					measure.Must(t, r.Err)
				}
			}) / time.Duration(n)
		}
	}
	conn, data := connectPlain(t, addr), make([]byte, 100)
	plain := contend(t, 10, 800, func() func() error { return func() error { _, err := conn.Set("/n", data, -1); return err } })
	m := measure.Alternate(15, 61, batch(addr, 800, 10), plain, dialBare(t, addr).sets(800, 10))
	measure.AtLeast(t, "Window 10 on loopback, times go-zookeeper from 10 goroutines", m[1].Over(m[0]), 0.95,
		"%v against %v a set; %.2f times a bare socket", m[0], m[1], m[2].Over(m[0]))
	distant := far(t, addr, 2*time.Millisecond)
	m = measure.Alternate(1, 41, batch(distant, 200, 10), batch(distant, 200, 1))
	measure.AtLeast(t, "Window 10, times window 1, 2 ms away", m[1].Over(m[0]), 8, "%v against %v a set", m[0], m[1])
}

func TestIdleClients(t *testing.T) {
	const clients, megabyte = 1000, 1e6
	addr := server(t)
	// Nothing is collected for the second reading: it is all that the runtime holds.
	held := func() float64 {
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return float64(stats.Sys-stats.HeapReleased) / megabyte
	}
	debug.FreeOSMemory()
	before := held()
	for range clients {
		measure.Must(t, connect(t, addr).Sync(t.Context()))
	}
	after := held()
	debug.FreeOSMemory()
	measure.AtMost(t, "1,000 idle clients, in MB", after-before, 300, "%.0f once collected", held()-before)
}

func TestReconnectWithManyWatches(t *testing.T) {
	const nodes = 20_000
	ctx, addr := t.Context(), server(t)
	fill(t, connect(t, addr), nodes, nil)
	var line wiretap
	c := connect(t, far(t, addr, 10*time.Millisecond), coord.WithDialer(line.dial), coord.WithMaxInFlight(500))
	reads := make([]coord.Op, nodes)
	for i := range reads {
		reads[i] = coord.GetOp(leaf(i)).Watched()
	}
	measure.Must(t, c.Batch(ctx, reads...)[nodes-1].Err)
	m := measure.Alternate(0, 5, func() time.Duration {
		lease, err := recipes.NewMutex(c, "/lock").Lock(ctx)
		measure.Must(t, err)
		line.cut()
		return measure.Each(1, func(int) { measure.Must(t, lease.Release(ctx)) })
	})
	measure.AtMost(t, "Release after a reconnect with 20,000 watches, 10 ms away, in s", m[0].Median().Seconds(), 1, "%v", m[0])
}
