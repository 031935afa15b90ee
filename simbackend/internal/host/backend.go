package host

import (
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/internal/offsets"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/internal/tree"
)

// backend implements [driver.Backend] over the world's network. The driver
// calls it only while the host's lock is held.
type backend struct {
	process    *Process
	servers    []int
	identities []tree.Identity
	password   [16]byte
	lastZxid   int64
	offsets    offsets.Table // nil until the node has been seen
}

func newBackend(p *Process, servers []int, cfg *coord.Config) *backend {
	b := &backend{process: p, servers: slices.Clone(servers), identities: []tree.Identity{{Scheme: "ip", ID: "127.0.0.1"}}}
	if n := p.host.world.Servers; servers == nil {
		// Each client's list starts one further on, so that the default choice spreads them out.
		for i := range n {
			b.servers = append(b.servers, (p.Client.Index+i)%n+1)
		}
	}
	if cfg.SASL != nil {
		b.identities = append(b.identities, tree.Identity{Scheme: "sasl", ID: cfg.SASL.Identity()})
	}
	for _, c := range cfg.Credentials {
		if id := (tree.Identity{Scheme: "digest", ID: coord.DigestACL(0, c.User, c.Password()).ID}); !slices.Contains(b.identities, id) {
			b.identities = append(b.identities, id)
		}
	}
	return b
}

func (b *backend) Servers() []string {
	names := make([]string, len(b.servers))
	for i, id := range b.servers {
		names[i] = serverName(id)
	}
	return names
}

func (b *backend) Dial(link *driver.Link, h driver.Handshake) driver.Conn {
	p := b.process
	c := p.host.world.Dial(p.Client, b.servers[h.Server], func(m *ensemble.Message) { b.receive(link, m) })
	c.Send(ensemble.Message{Kind: ensemble.Connect, Hello: &ensemble.Hello{
		SessionID: h.SessionID, Password: b.password, Timeout: h.Timeout, LastZxid: b.lastZxid, Identities: b.identities,
	}})
	return conn{c}
}

func (b *backend) receive(link *driver.Link, m *ensemble.Message) {
	if b.process.frozen {
		return
	}
	b.process.enter()
	b.lastZxid = max(b.lastZxid, m.Zxid)
	switch m.Kind {
	case ensemble.Connect:
		if m.Hello.SessionID == 0 {
			link.Expired()
			return
		}
		b.password = m.Hello.Password
		if !b.readOffsets(link) {
			return
		}
		link.Connected(m.Hello.SessionID, m.Hello.Timeout)
	case ensemble.Request:
		if m.Result.Err != ensemble.ErrSessionMoved && b.readOffsets(link) { //nolint:errorlint // It is bare, and a hangup follows it.
			link.Applied(m.Zxid)
			link.Replied(m.Result)
		}
	case ensemble.Notify:
		link.Notified(m.Event)
	case ensemble.End, ensemble.Hangup:
		link.Lost(m.Err)
	}
}

// readOffsets stands in for the watch that a real client keeps on that node. It
// reports whether the connection goes on.
func (b *backend) readOffsets(link *driver.Link) bool {
	data, stat, _, _ := b.process.host.world.Tree.Inspect(offsets.Path)
	if stat.Mzxid == 0 && b.offsets == nil {
		return true
	}
	var err error
	if b.offsets, err = offsets.Parse(data); err != nil {
		link.Lost(err)
		return false
	}
	link.SetOffsets(b.offsets)
	return true
}

func (b *backend) Close() {
	p := b.process
	p.host.Do(func(w *ensemble.World) {
		p.detach()
		if !p.named && p.host.scheduler == nil {
			w.Forget(p.Client)
		}
	})
	if p.closed != nil {
		p.closed()
	}
}

type conn struct{ *ensemble.Conn }

func (c conn) Send(op *coord.Op) { c.Conn.Send(ensemble.Message{Kind: ensemble.Request, Op: op}) }
func (c conn) EndSession()       { c.Conn.Send(ensemble.Message{Kind: ensemble.End}) }

// Rewatch implements [driver.Rewatcher].
func (c conn) Rewatch(since int64, data, children []string) {
	c.Conn.Send(ensemble.Message{Kind: ensemble.Control, Command: &ensemble.SetWatches{Since: since, Data: data, Children: children}})
}
