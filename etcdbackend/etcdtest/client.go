package etcdtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/etcdbackend/internal/client"
	"github.com/paddock/paddock/internal/rig"
)

// Connect returns a client that lists every member, on the root /paddock. Name it
// with [coord.WithName] to aim faults at it. As on the simulator, a name is like
// a machine: clients can share or reuse one, and its faults last until healed.
func (c *Cluster) Connect(ctx context.Context, opts ...coord.Option) (coord.Coordinator, error) {
	return c.ConnectTo(ctx, c.rig.Members(), opts...)
}

// ConnectTo is [Cluster.Connect] for a client that lists only the given members.
func (c *Cluster) ConnectTo(ctx context.Context, servers []int, opts ...coord.Option) (coord.Coordinator, error) {
	cfg, err := coord.NewConfig(opts...)
	if err != nil {
		return nil, err
	}
	if cfg.TLS != nil && !c.settings.tls {
		return nil, fmt.Errorf("%w: the client has TLS, but the cluster was started without etcdtest.WithTLS", coord.ErrInvalid)
	}
	if cfg.TLS == nil {
		cfg.TLS = c.TLSConfig()
	}
	return c.rig.Connect(servers, cfg, func(e *rig.Endpoint, _ []string) (coord.Coordinator, error) {
		settings := client.Settings{Root: client.DefaultRoot, Upkeep: c.settings.sweep, Observer: observer{c, e}}
		for _, id := range servers {
			settings.Servers = append(settings.Servers, c.rig.Ports(id).Client)
		}
		dial := cfg.Dial
		if dial == nil {
			dial = new(net.Dialer).DialContext
		}
		// The client knows the members' own addresses, as their list gives them.
		cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			i := slices.Index(c.DirectAddrs(), address)
			if i < 0 {
				return nil, fmt.Errorf("%s is no member of the cluster", address)
			}
			return dial(ctx, network, e.Addr(i+1))
		}
		backend, err := client.New(cfg, settings)
		if err != nil {
			return nil, fmt.Errorf("connect: %w", err)
		}
		return driver.Connect(ctx, cfg, backend)
	})
}

// AddrsFor returns a proxy's address for each member, in order, for a client that
// faults can name, such as another process or etcd's own.
func (c *Cluster) AddrsFor(name string) ([]string, error) { return c.rig.AddrsFor(name) }

// ServerOf returns the member that the named client is connected to, or 0. It
// knows only of clients from [Cluster.Connect].
func (c *Cluster) ServerOf(name string) int { return c.rig.ServerOf(name) }

func (c *Cluster) carry(l *rig.Link) {
	ctx := l.Context()
	back, err := rig.Dial(ctx, l.Ports().Client)
	if err != nil {
		return
	}
	relay := func(dst, src net.Conn) func() {
		return func() {
			c.rig.Relay(ctx, dst, src, l.Held)
			l.Left()
		}
	}
	rig.Both(relay(back, l.Socket()), relay(l.Socket(), back))
}

// An observer tells the proxies what one client is doing.
type observer struct {
	cluster  *Cluster
	endpoint *rig.Endpoint
}

func (o observer) Granted(id int64) { o.endpoint.Latest().Granted(lease{o.cluster, id}) }
func (o observer) Ended(id int64)   { o.endpoint.Latest().Ended(lease{o.cluster, id}) }
func (o observer) Aiming() bool     { return o.cluster.rig.Armed() }

func (o observer) Request(op *coord.Op) (loseReply func()) {
	l, sending := o.endpoint.Latest(), make(chan struct{})
	if !l.Pass() { // A request counts when it reaches a server.
		return nil
	}
	// A fault on a server strikes while the request is in flight.
	o.cluster.tasks.Go(func() { l.Request(*op, func() { close(sending) }, func() { loseReply = l.Drop }) })
	<-sending
	return loseReply
}

// A lease is a session that [fault.Expire] can end.
type lease struct {
	cluster *Cluster
	id      int64
}

func (l lease) End(ctx context.Context, leader int) error {
	return l.cluster.ask(ctx, leader, func(ctx context.Context, etcd *clientv3.Client) error {
		if _, err := etcd.Revoke(ctx, clientv3.LeaseID(l.id)); !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return err
		}
		return nil
	})
}
