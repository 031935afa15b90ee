package etcdbackend_test

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/etcdtest"
)

// A farSocket takes a while to send.
type farSocket struct{ net.Conn }

func (s farSocket) Write(p []byte) (int, error) {
	time.Sleep(30 * time.Millisecond)
	return s.Conn.Write(p)
}

// Without turns, what the far client has read is always stale by the time that it commits.
func TestBusyWritersStarveNobody(t *testing.T) {
	w := newWorld(t)
	far := w.client("far", coord.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return farSocket{conn}, err
	}))
	create := coord.CreateOp("/", nil, coord.Sequential)
	var busy sync.WaitGroup
	var made atomic.Int32
	var finished atomic.Bool
	for range 3 {
		c := w.client("busy")
		busy.Go(func() {
			for !finished.Load() && assert.NoError(t, c.Batch(w.ctx, create)[0].Err) {
				made.Add(1)
			}
		})
	}
	for range 5 {
		before := made.Load()
		w.until("the others are at work", func() bool { return made.Load() > before })
		assert.NoError(t, far.Batch(w.ctx, create)[0].Err)
	}
	finished.Store(true)
	busy.Wait()
	all := w.do(far, coord.SyncOp(), coord.ChildrenOp("/")).Children
	w.Len(all, int(made.Load())+5)
	w.Equal(fmt.Sprintf("%010d", len(all)-1), all[len(all)-1])
	w.Empty(w.keys(base + "turn"))
}

func TestDeadWriterDoesNotHoldUpTheLine(t *testing.T) {
	w := newWorld(t)
	c := w.client("c")
	w.NoError(errOf(w.etcd.Put(w.ctx, base+"turn//0000000000000001", "")))
	w.do(c, coord.CreateOp("/n", nil))
	w.Empty(w.keys(base + "turn"))
}

// Passing over them all takes longer than the session's timeout.
func TestSessionOutlastsAWaitInLine(t *testing.T) {
	w := newWorld(t)
	c := w.client("c", coord.WithSessionTimeout(8*time.Second))
	for i := range 20 {
		w.NoError(errOf(w.etcd.Put(w.ctx, fmt.Sprintf("%sturn//%016x", base, i), "")))
	}
	w.do(c, coord.CreateOp("/n", nil), coord.SyncOp())
	w.Zero(c.Stats())
	w.Empty(w.keys(base + "turn"))
}

// A countingSocket adds up what it receives.
type countingSocket struct {
	net.Conn
	total *atomic.Int64
}

func (s countingSocket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.total.Add(int64(n))
	return n, err
}

func TestCrowdOfWritersListsTheLineSeldom(t *testing.T) {
	w := newWorld(t, etcdtest.WithSweepInterval(0))
	const crowd, each, bytesPerPlace = 50, 3, 60
	var received atomic.Int64
	counting := coord.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return countingSocket{conn, &received}, err
	})
	var clients []coord.Coordinator
	for range crowd {
		clients = append(clients, w.client("c", counting))
	}
	var writers sync.WaitGroup
	for _, c := range clients {
		writers.Go(func() {
			for range each {
				assert.NoError(t, errOf(c.Create(w.ctx, "/", nil, coord.Sequential)))
			}
		})
	}
	writers.Wait()
	w.Less(received.Load()/(crowd*each), int64(8*crowd*bytesPerPlace), "bytes for each write")
}
