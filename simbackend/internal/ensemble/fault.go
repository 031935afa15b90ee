package ensemble

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
)

// armedFault waits for its request.
type armedFault struct {
	fault.Fault
	left int
}

// Inject makes a fault happen, or arms it if it is aimed.
func (w *World) Inject(f fault.Fault) error {
	if err := f.Validate(len(w.servers)); err != nil {
		return err
	}
	if f.Client != "" && f.Client != fault.AllClients && w.byName[f.Client] == nil {
		return fmt.Errorf("fault %v: %w: unknown Client %q; name clients with coord.WithName", f, coord.ErrInvalid, f.Client)
	}
	if f.Aim.Nth > 0 {
		w.armed = append(w.armed, &armedFault{f, f.Aim.Nth})
		return nil
	}
	if f.Server == fault.Leader && w.leader == nil {
		return fmt.Errorf("fault %v: no server leads at the moment; wait with Leader first", f)
	}
	w.apply(f)
	w.settle()
	return nil
}

// spring lets the armed faults count the request at the head of p, and reports
// whether one struck.
func (w *World) spring(p *Pipe) bool {
	m, name := p.Head(), p.Conn.Client.Name
	if m.Kind != Request {
		return false
	}
	var due []fault.Fault
	w.armed = slices.DeleteFunc(w.armed, func(a *armedFault) bool {
		// A request that a fault has held up comes by again, and must not count twice.
		if !m.counted && (a.Client == "" || a.Client == fault.AllClients || a.Client == name) && a.Aim.Matches(*m.Op) {
			if a.left--; a.left == 0 {
				due = append(due, a.Fault)
			}
		}
		return a.left == 0
	})
	m.counted = true
	for _, f := range due {
		if f.Client == fault.AllClients && f.Kind != fault.KindHeal {
			f.Client = name
		}
		f.Aim = fault.Aim{}
		w.strike(p, f)
	}
	return len(due) > 0
}

// Strike makes a fault happen just as the head of a ready pipe is about to be
// delivered. The fault is valid and not aimed.
func (w *World) Strike(p *Pipe, f fault.Fault) {
	w.strike(p, f)
	w.settle()
}

func (w *World) strike(p *Pipe, f fault.Fault) {
	c := p.Conn
	if !p.ready || !p.IsUp() || p.Head().Kind != Request {
		w.apply(f)
		return
	}
	op := p.Head().Op
	switch {
	case f.Kind == fault.KindLoseRequest:
		w.struck(f, op)
		w.hangUp(c, errReset)
	case f.Kind == fault.KindLoseReply:
		w.struck(f, op)
		c.loseReply = len(c.inbox) + 1
		for _, q := range c.server.backlog {
			if q.conn == c {
				c.loseReply++
			}
		}
		w.deliver(p)
	case f.Server != 0 && catchesWrite(f.Kind) && op.Kind.IsWrite():
		w.catching = true
		w.deliver(p)
		w.catching = false
		w.struck(f, op)
		w.applyQuietly(f)
	default:
		w.apply(f)
	}
}

// catchesWrite reports whether a fault on a server can cut a write off in flight.
func catchesWrite(k fault.Kind) bool {
	return k == fault.KindCrashServer || k == fault.KindRestartServer || k == fault.KindFreeze || k == fault.KindIsolate
}

func (w *World) struck(f fault.Fault, op *coord.Op) {
	w.Fired[f.Kind]++
	if f.Server == fault.Leader && w.leader != nil {
		f.Server = w.leader.id
	}
	if w.Narrator != nil {
		w.Narrator.Struck(f, w.leader != nil && f.Server == w.leader.id, op)
	}
}

func (w *World) apply(f fault.Fault) {
	w.struck(f, nil)
	w.applyQuietly(f)
}

func (w *World) applyQuietly(f fault.Fault) {
	if f.Kind == fault.KindHeal {
		w.armed = slices.DeleteFunc(w.armed, func(a *armedFault) bool {
			return (f.Client != "" && (f.Client == fault.AllClients || f.Client == a.Client)) ||
				(f.Server != 0 && a.Server != 0 && (f.Server == fault.AllServers || f.Server == a.Server))
		})
	}
	if f.Client == fault.AllClients {
		for _, c := range slices.Clone(w.clients) {
			w.afflictClient(c, f)
		}
	} else if c := w.byName[f.Client]; c != nil {
		w.afflictClient(c, f)
	}
	if f.Server == 0 {
		return
	}
	leader := w.leader
	for _, s := range w.servers {
		if f.Server == s.id || f.Server == fault.AllServers || (f.Server == fault.Leader && s == leader) {
			w.afflictServer(s, f)
		}
	}
	w.reconcile()
}

// last makes a span cover the next d, or all time, and calls ended afterwards.
func (w *World) last(s *span, d time.Duration, ended func()) {
	if d == 0 || d >= Never-w.now {
		s.until = Never
		return
	}
	s.until = max(s.until, w.now+d)
	w.NewTimer(ended).Set(w.now + d)
}

func (w *World) afflictClient(c *Client, f fault.Fault) {
	if w.Afflicted != nil {
		w.Afflicted(c, f)
	}
	refresh := func() { w.refreshClient(c) }
	resetAll := func() {
		for _, conn := range slices.Clone(c.conns) {
			w.reset(conn, errReset)
		}
	}
	switch f.Kind {
	case fault.KindDelay:
		for _, conn := range c.conns {
			w.last(&conn.delayed, f.Duration, refresh)
		}
	case fault.KindDropConnection, fault.KindLoseRequest, fault.KindLoseReply:
		resetAll()
	case fault.KindPartition:
		w.last(&c.partitioned, f.Duration, refresh)
	case fault.KindRefuse:
		w.last(&c.refused, f.Duration, refresh)
		resetAll()
	case fault.KindExpire:
		w.expireClient(c)
	case fault.KindCrashClient:
		resetAll()
		for _, p := range slices.Clone(c.processes) {
			p.Crash()
		}
	case fault.KindPause:
		w.last(&c.paused, f.Duration, refresh)
	case fault.KindSkewClock:
		c.offset = f.Offset
		w.last(&c.skewed, f.Duration, refresh)
	case fault.KindDriftClock:
		c.rate = f.Rate
		w.last(&c.drifting, f.Duration, refresh)
	case fault.KindThrottle:
		w.last(&c.throttled, f.Duration, refresh)
	case fault.KindHeal:
		c.partitioned, c.refused, c.paused, c.skewed, c.drifting, c.throttled = span{}, span{}, span{}, span{}, span{}, span{}
		c.stranded, c.slowGreeting = span{}, 0
		for _, conn := range c.conns {
			conn.delayed = span{}
		}
	}
	refresh()
}

// Strand silently cuts a client from every server but one, for d.
func (w *World) Strand(c *Client, server int, d time.Duration) {
	w.Fired[fault.KindPartition]++
	c.reaches = w.servers[server-1]
	w.last(&c.stranded, d, func() { w.refreshClient(c) })
	w.refreshClient(c)
	w.settle()
}

// DelayGreeting holds up the answer to a client's next handshake, for d.
func (w *World) DelayGreeting(c *Client, d time.Duration) {
	w.Fired[fault.KindDelay]++
	c.slowGreeting = d
}

// expireClient expires a client's sessions now, or as soon as there is a quorum.
func (w *World) expireClient(c *Client) {
	for _, id := range slices.Sorted(maps.Keys(w.sessions)) {
		if s := w.sessions[id]; s.client == c {
			s.condemned = true
			if w.hasQuorum(w.leader) {
				w.expire(s)
			}
		}
	}
}

func (w *World) afflictServer(s *server, f fault.Fault) {
	switch f.Kind {
	case fault.KindCrashServer, fault.KindRestartServer:
		s.frozen, s.crashed = span{}, span{}
		if f.Kind == fault.KindCrashServer {
			w.last(&s.crashed, f.Duration, w.reconcile)
		}
		w.stopServing(s, down)
	case fault.KindFreeze:
		if s.role != down {
			w.last(&s.frozen, f.Duration, w.reconcile)
		}
	case fault.KindIsolate:
		w.last(&s.isolated, f.Duration, w.reconcile)
	case fault.KindLag:
		w.last(&s.lagging, f.Duration, w.reconcile)
	case fault.KindLimitTimeout:
		s.minTimeout, s.maxTimeout, s.limited = f.MinTimeout, f.MaxTimeout, span{}
		w.last(&s.limited, f.Duration, w.reconcile)
	case fault.KindStallPings:
		w.last(&s.pingless, f.Duration, w.reconcile)
	case fault.KindStallRequests:
		w.last(&s.stalled, f.Duration, w.reconcile)
	case fault.KindHeal:
		s.crashed, s.frozen, s.isolated, s.lagging = span{}, span{}, span{}, span{}
		s.pingless, s.stalled, s.limited = span{}, span{}, span{}
	}
}

// Armed reports whether an aimed fault waits for its request.
func (w *World) Armed() bool { return len(w.armed) > 0 }
