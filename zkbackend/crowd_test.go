package zkbackend_test

// Real servers at ten times the usual size, or with strict settings.

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/zkbackend/zktest"
)

// A meteredConn counts the bytes that it reads.
type meteredConn struct {
	net.Conn
	read *atomic.Int64
}

func (c meteredConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.read.Add(int64(n))
	return n, err
}

func metered(read *atomic.Int64) coord.Option {
	return coord.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		return meteredConn{conn, read}, err
	})
}

// A slowConn reads 500 KB a second.
type slowConn struct{ net.Conn }

func (c slowConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	time.Sleep(time.Duration(n) * 2 * time.Microsecond)
	return n, err
}

func TestSlowListingOutlastsTheSessionTimeout(t *testing.T) {
	t.Parallel()
	runServerCase(t, zktest.Start(t), "5 MB", func(t serverCase) {
		creates := make([]coord.Op, 5000)
		for i := range creates {
			creates[i] = coord.CreateOp(fmt.Sprintf("/%0996d", i), nil)
		}
		writer := t.client("writer", long)
		for ops := range slices.Chunk(creates, 500) {
			_, err := writer.Multi(t.ctx, ops...)
			require.NoError(t, err)
		}
		c := t.client("a", coord.WithSessionTimeout(6*time.Second),
			coord.WithDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, address)
				return slowConn{conn}, err
			}))
		children, _, err := c.Children(t.ctx, "/")
		require.NoError(t, err)
		assert.Len(t, children, len(creates))
		require.NoError(t, c.Sync(t.ctx))
		assert.Zero(t, c.Stats().Expiries)
	})
}

func TestNoCallerStarves(t *testing.T) {
	cluster := zktest.Start(t)

	runServerCase(t, cluster, "20,000 watches are restored unread, and miss no change", func(t serverCase) {
		const n = 20_000
		var read atomic.Int64
		writer, c := t.client("writer", long), t.client("a", long, coord.WithMaxInFlight(500), metered(&read))
		creates, reads := make([]coord.Op, n), make([]coord.Op, n)
		for i := range n {
			path := fmt.Sprint("/", i)
			creates[i], reads[i] = coord.CreateOp(path, nil), coord.GetOp(path).Watched()
			if i%2 == 1 {
				reads[i].Kind = coord.OpChildren
			}
		}
		change := func(ops ...coord.Op) {
			_, err := writer.Multi(t.ctx, ops...)
			require.NoError(t, err)
		}
		for ops := range slices.Chunk(creates, 5000) {
			change(ops...)
		}
		watched := c.Batch(t.ctx, reads...)

		t.inject(fault.Refuse("a"))
		change(coord.SetOp("/0", nil, 0), coord.CreateOp("/1/x", nil), coord.DeleteOp("/2", 0), coord.DeleteOp("/19999", 0),
			coord.DeleteOp("/4", 0), coord.CreateOp("/4", nil))
		read.Store(0)
		t.inject(fault.HealClient("a"))
		require.NoError(t, c.Sync(t.ctx))
		assert.Less(t, read.Load(), int64(2000), "bytes received before a caller is served")

		change(coord.SetOp("/19998", nil, 0), coord.CreateOp("/19997/x", nil))
		require.NoError(t, c.Sync(t.ctx))
		fired := map[int]coord.EventType{}
		for i, r := range watched {
			require.NoError(t, r.Err)
			if len(r.Watch) > 0 {
				fired[i] = (<-r.Watch).Type
			}
		}
		assert.Equal(t, map[int]coord.EventType{
			0: coord.EventDataChanged, 1: coord.EventChildrenChanged, 2: coord.EventDeleted, 4: coord.EventDataChanged,
			19_997: coord.EventChildrenChanged, 19_998: coord.EventDataChanged, 19_999: coord.EventDeleted,
		}, fired)
	})

	runServerCase(t, cluster, "a get passes a batch of 100,000", func(t serverCase) {
		c := t.client("b", long)
		t.create(c, "/n", nil)
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		// The node's version counts the sets that went before the get.
		t.inject(fault.Partition("b"))
		go c.Batch(ctx, slices.Repeat([]coord.Op{coord.SetOp("/n", nil, coord.AnyVersion)}, 100_000)...)
		waiting := func(n int) {
			require.Eventually(t, func() bool { s := c.Stats(); return s.Waiting+s.InFlight == n }, time.Minute, time.Millisecond)
		}
		waiting(100_000)
		got := make(chan coord.Result, 1)
		go func() { got <- c.Batch(ctx, coord.GetOp("/n"))[0] }()
		waiting(100_001)
		t.inject(fault.HealClient("b"))
		r := <-got
		require.NoError(t, r.Err)
		assert.Less(t, r.Stat.Version, int32(20))
	})
}

func TestStrictEnsemble(t *testing.T) {
	cluster := zktest.Start(t, zktest.WithServers(2),
		zktest.WithProperty("zookeeper.enableEagerACLCheck", "true"), zktest.WithProperty("zookeeper.enforceQuota", "true"))

	runServerCase(t, cluster, "eager refusals", func(t serverCase) {
		c := t.client("a", long)
		t.create(c, "/open", nil)
		t.create(c, "/shut", nil, coord.NodeACL(coord.WorldACL(coord.PermRead)))
		pair := []coord.Op{coord.SetOp("/open", nil, coord.AnyVersion), coord.SetOp("/shut", nil, coord.AnyVersion)}
		for i, r := range c.Batch(t.ctx, slices.Repeat(pair, 200)...) {
			if i%2 == 1 {
				require.ErrorIs(t, r.Err, coord.ErrNoAuth)
				continue
			}
			require.NoError(t, r.Err)
			require.EqualValues(t, i/2+1, r.Stat.Version)
		}
		assert.Zero(t, c.Stats().Reconnects)
	})

	runServerCase(t, cluster, "a hard quota", func(t serverCase) {
		c := t.opened(cluster.Connect(t.ctx, long))
		t.create(c, "/few", nil)
		t.create(c, "/zookeeper/quota/few", nil)
		t.create(c, "/zookeeper/quota/few/zookeeper_limits", []byte("count=-1,bytes=-1=;countHardLimit=2;byteHardLimit=-1"))
		t.create(c, "/zookeeper/quota/few/zookeeper_stats", []byte("count=0,bytes=0"))
		t.create(c, "/few/a", nil)
		_, err := c.Create(t.ctx, "/few/b", nil)
		assert.ErrorIs(t, err, coord.ErrQuotaExceeded)
		_, err = c.Multi(t.ctx, coord.CreateOp("/few/b", nil))
		assert.ErrorIs(t, err, coord.ErrQuotaExceeded)
		assert.NotErrorIs(t, err, coord.ErrUnknownOutcome)
	})
}
