package host

import (
	"cmp"
	"io"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/client"
	"github.com/paddock/paddock/internal/fifo"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/internal/zkrules"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

// storeRuntime is the [kvtree.Runtime] of a process, over the world's network.
type storeRuntime struct {
	*backend
	posted  []func()
	running bool
	latest  *port
	// current is the connection as the client sees it.
	current *observedConn
}

func (h *Host) wrapStore(name string, rt kvtree.Runtime) kvtree.Runtime {
	if wrap := h.StoreWrappers[name]; wrap != nil {
		return wrap(rt)
	}
	return rt
}

func (r *storeRuntime) Post(f func()) { r.posted = append(r.posted, f) }

// drain runs what was posted. It follows every call into the client.
func (r *storeRuntime) drain() {
	if r.running {
		return
	}
	for r.running = true; len(r.posted) > 0; {
		fifo.Pop(&r.posted)()
	}
	r.running = false
}

// A port has three connections of the world's, because a store keeps no order between
// its streams: one for requests, one for the upkeep of the session, and one for watches.
type port struct {
	rt                        *storeRuntime
	link                      kvstore.Link
	requests, upkeep, watches *ensemble.Conn
	// answers has the functions that wait on each of the first two, in order.
	answers        map[*ensemble.Conn][]func(*ensemble.StoreMessage)
	dialed, closed bool

	timer  client.Timer
	alarms []*alarm // soonest first
}

type alarm struct {
	at time.Duration
	f  func()
}

func (r *storeRuntime) Dial(server string, link kvstore.Link, done func(kvstore.Info, error)) kvtree.Port {
	process, w := r.process, r.process.host.world
	p := &port{rt: r, link: link, answers: map[*ensemble.Conn][]func(*ensemble.StoreMessage){}}
	if r.latest == nil {
		p.timer = process.NewTimer(false, func() { r.latest.ring() })
	} else {
		p.timer = r.latest.timer
	}
	r.latest = p
	for _, c := range []**ensemble.Conn{&p.requests, &p.upkeep, &p.watches} {
		*c = w.Dial(process.Client, serverID(server), func(m *ensemble.Message) {
			if process.frozen || p.closed {
				return
			}
			process.enter()
			switch {
			case m.Kind == ensemble.Connect && *c == p.requests:
				p.dialed = true
				r.Post(func() {
					done(kvstore.Info{History: m.Store.History, MaxTimeout: w.MaxSessionTimeout, ShortLeases: w.ShortLeases}, nil)
				})
			case m.Kind == ensemble.Hangup && !p.dialed:
				r.Post(func() { done(kvstore.Info{}, cmp.Or(m.Err, io.EOF)) })
			default:
				r.Post(func() { p.receive(*c, m) })
			}
			r.drain()
		})
		(*c).Send(ensemble.Message{Kind: ensemble.Connect, Hello: &ensemble.Hello{}, Store: &ensemble.StoreMessage{Routine: *c != p.requests}})
	}
	return p
}

func (p *port) receive(c *ensemble.Conn, m *ensemble.Message) {
	switch body := m.Store; {
	case m.Kind == ensemble.Hangup:
		p.link.Lost(cmp.Or(m.Err, io.EOF))
	case m.Kind == ensemble.Request:
		waiting := p.answers[c]
		p.answers[c] = waiting[1:]
		waiting[0](body)
	case m.Kind != ensemble.Notify:
	case body.Changes != nil:
		p.link.Changed(body.WatchID, body.Changes)
	case body.WatchID != 0:
		p.link.Watching(body.WatchID, body.Revision)
	default:
		p.link.Progress(body.Revision)
	}
}

func (p *port) Close() {
	p.closed, p.alarms = true, nil
	p.timer.Stop()
	p.requests.Close()
	p.upkeep.Close()
	p.watches.Close()
}

// request sends a message. op is the request of the client's that it serves, or nil for upkeep.
func (p *port) request(op *coord.Op, m ensemble.StoreMessage, done func(*ensemble.StoreMessage)) {
	c := p.requests
	if m.Routine = op == nil; m.Routine {
		c, op = p.upkeep, zkrules.Renewal(true) // A search and a timeline treat it as they do a renewal.
	}
	p.answers[c] = append(p.answers[c], done)
	c.Send(ensemble.Message{Kind: ensemble.Request, Op: op, Store: &m})
}

func (p *port) Txn(txn *kvstore.Txn, done func(*kvstore.Result, error)) {
	var op *coord.Op
	switch unanswered := p.rt.current.unanswered; {
	case !kvtree.ConcernsNodes(txn):
	case len(unanswered) > 0 && (unanswered[0].Kind.IsWrite() || len(txn.Writes) == 0):
		op = unanswered[0]
	case len(txn.Writes) > 0:
		op = ensemble.CleanUp
	}
	p.request(op, ensemble.StoreMessage{Txn: txn}, func(m *ensemble.StoreMessage) { done(m.Result, m.Err) })
}

func (p *port) Grant(ttl time.Duration, done func(int64, error)) {
	p.request(nil, ensemble.StoreMessage{Grant: ttl}, func(m *ensemble.StoreMessage) { done(m.Lease, m.Err) })
}

func (p *port) KeepAlive(lease int64, done func()) {
	p.request(nil, ensemble.StoreMessage{KeepAlive: lease}, func(*ensemble.StoreMessage) { done() })
}

func (p *port) Watch(id int64, keys kvstore.Range) {
	p.command(ensemble.StoreWatch{ID: id, Keys: keys})
}
func (p *port) Unwatch(id int64)               { p.command(ensemble.StoreWatch{ID: id}) }
func (p *port) RequestProgress(revision int64) { p.command(ensemble.StoreProgress(revision)) }

func (p *port) command(c ensemble.Command) {
	p.watches.Send(ensemble.Message{Kind: ensemble.Control, Command: c, Store: &ensemble.StoreMessage{Routine: true}})
}

func (p *port) Now() time.Duration { return p.rt.process.Client.Now() }
func (p *port) WallClock() int64   { return p.rt.process.Client.WallClock().UnixMilli() }

func (p *port) After(d time.Duration, f func()) (stop func()) {
	a := &alarm{p.Now() + max(d, 0).Round(time.Microsecond), f}
	i := slices.IndexFunc(p.alarms, func(other *alarm) bool { return other.at > a.at })
	if i < 0 {
		i = len(p.alarms)
	}
	if !p.closed {
		if p.alarms = slices.Insert(p.alarms, i, a); i == 0 {
			p.timer.Set(a.at)
		}
	}
	return func() { p.alarms = slices.DeleteFunc(p.alarms, func(other *alarm) bool { return other == a }) }
}

// ring runs the alarms that are due.
func (p *port) ring() {
	p.rt.Post(func() {
		for len(p.alarms) > 0 && p.alarms[0].at <= p.Now() {
			fifo.Pop(&p.alarms).f()
		}
		if len(p.alarms) > 0 {
			p.timer.Set(p.alarms[0].at)
		}
	})
}
