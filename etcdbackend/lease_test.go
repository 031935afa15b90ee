package etcdbackend_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/etcdbackend/etcdtest"
	"github.com/paddock/paddock/recipes"
)

// The holder lists one member, and the successor the others.
func TestHoldersNeverOverlap(t *testing.T) {
	w := newWorld(t, etcdtest.WithServers(3))
	for _, c := range []struct {
		name     string
		onLeader bool
		fault    func(member int) fault.Fault
	}{
		{"HolderIsCutOff", false, func(int) fault.Fault { return fault.Partition("HolderIsCutOff") }},
		{"ItsFollowerIsCutFromTheQuorum", false, fault.Isolate},
		{"ItsLeaderIsCutFromTheQuorum", true, fault.Isolate},
		{"LeaderIsKilled", true, fault.CrashServer},
		{"LeaderIsFrozen", true, fault.Freeze},
	} {
		member, err := w.Leader(w.ctx)
		w.NoError(err)
		if !c.onLeader {
			member = member%3 + 1
		}
		holder, err := w.ConnectTo(w.ctx, []int{member}, coord.WithName(c.name), coord.WithSessionTimeout(3*time.Second))
		w.NoError(err)
		successor, err := w.ConnectTo(w.ctx, slices.Delete([]int{1, 2, 3}, member-1, member))
		w.NoError(err)

		held, err := recipes.NewMutex(holder, "/"+c.name).Lock(w.ctx)
		w.NoError(err)
		w.inject(c.fault(member))
		next, err := recipes.NewMutex(successor, "/"+c.name).Lock(w.ctx)
		w.NoError(err, c.name)
		w.Error(held.Context().Err(), "%s: two holders", c.name)
		w.Greater(next.Token(), held.Token())

		w.inject(fault.Heal())
		holder.Close()
		successor.Close()
	}
}

// Both list every member, so the holder may or may not keep its lease.
func TestHoldersNeverOverlapThroughAnElection(t *testing.T) {
	w := newWorld(t, etcdtest.WithServers(3))
	const timeout = 3 * time.Second
	holder, successor := w.client("holder", coord.WithSessionTimeout(timeout)), w.client("successor", coord.WithSessionTimeout(timeout))
	for _, f := range []fault.Fault{fault.CrashServer(fault.Leader), fault.Freeze(fault.Leader)} {
		held, err := recipes.NewMutex(holder, "/lock").Lock(w.ctx)
		w.NoError(err)
		w.inject(f)
		defer time.AfterFunc(2*timeout, func() { held.Release(w.ctx) }).Stop()
		next, err := recipes.NewMutex(successor, "/lock").Lock(w.ctx)
		w.NoError(err)
		w.Error(held.Context().Err(), "%v: two holders", f)
		w.Greater(next.Token(), held.Token())
		w.inject(fault.Heal())
		next.Release(w.ctx)
	}
}

// Until it steps down, an isolated leader answers keep-alives. The long election
// timeout makes that last.
func TestRenewalNeedsAQuorum(t *testing.T) {
	w := newWorld(t, etcdtest.WithServers(3), etcdtest.WithFlag("election-timeout", "3000"))
	leader, err := w.Leader(w.ctx)
	w.NoError(err)
	c, err := w.ConnectTo(w.ctx, []int{leader})
	w.NoError(err)
	w.inject(fault.Isolate(leader))
	ctx, cancel := context.WithTimeout(w.ctx, time.Second)
	defer cancel()
	w.ErrorIs(c.Sync(ctx), context.DeadlineExceeded)
}

func TestLeaseOutlivesItsLeader(t *testing.T) {
	w := newWorld(t, etcdtest.WithServers(3))
	c := w.client("c", coord.WithSessionTimeout(20*time.Second))
	lease, err := recipes.NewMutex(c, "/lock").Lock(w.ctx)
	w.NoError(err)
	w.inject(fault.CrashServer(fault.Leader))
	w.NoError(c.Sync(w.ctx))
	w.NoError(lease.Release(w.ctx))
}

func TestClientFollowsTheMemberList(t *testing.T) {
	w := newWorld(t, etcdtest.WithServers(3))
	c := w.client("c", coord.WithFollowEnsemble())
	lease, err := recipes.NewMutex(c, "/lock").Lock(w.ctx)
	w.NoError(err)
	for member := 1; member <= 3; member++ {
		w.NoError(errOf(w.Replace(w.ctx, member)))
		w.NoError(c.Sync(w.ctx))
	}
	w.Greater(w.ServerOf("c"), 3)
	w.Zero(c.Stats().Expiries)
	w.NoError(lease.Release(w.ctx))
}

// A slowSocket can keep back what is written to it, and look broken to its client
// while the server still sees it open.
type slowSocket struct {
	net.Conn
	mu      sync.Mutex
	holding bool
	held    []byte
}

func (s *slowSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holding {
		return s.Conn.Write(p)
	}
	if s.held = append(s.held, p...); bytes.Contains(s.held, []byte("too late")) {
		_ = s.SetReadDeadline(time.Now())
	}
	return len(p), nil
}

func (s *slowSocket) Close() error { return nil }

func TestLateWriteOfAReplacedConnectionNeverApplies(t *testing.T) {
	w := newWorld(t, etcdtest.WithSweepInterval(0))
	sockets := make(chan *slowSocket, 100)
	c := w.client("c", coord.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		s := &slowSocket{Conn: conn}
		sockets <- s
		return s, err
	}))
	w.do(c, coord.CreateOp("/n", []byte("settled")))
	first := <-sockets
	first.mu.Lock()
	first.holding = true
	first.mu.Unlock()
	_, err := c.Set(w.ctx, "/n", []byte("too late"), 0)
	w.ErrorIs(err, coord.ErrUnknownOutcome)
	w.Equal("settled", string(w.do(c, coord.GetOp("/n")).Data))

	// Without what gRPC wrote afterwards, which would cancel the call.
	first.mu.Lock()
	request := first.held
	first.mu.Unlock()
	end := 0
	for end <= bytes.Index(request, []byte("too late")) {
		end += 9 + int(request[end])<<16 + int(request[end+1])<<8 + int(request[end+2]) // an HTTP/2 frame
	}
	w.NoError(first.SetReadDeadline(time.Now().Add(patience)))
	w.NoError(errOf(first.Conn.Write(request[:end])))
	var reply bytes.Buffer
	w.until("etcd shows the write's connection that it is replaced", func() bool {
		w.NoError(errOf(io.CopyN(&reply, first.Conn, 1)))
		w.Equal("settled", string(w.do(c, coord.GetOp("/n")).Data))
		return bytes.Contains(reply.Bytes(), []byte(base))
	})
}
