package run

import (
	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/renewal"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// messages offers what travels between clients and servers: either the upkeep, or the rest.
type messages struct{ upkeep bool }

func (s messages) Offer(r *Run) {
	if r.verdict.over {
		return
	}
	for _, p := range r.World.Ready() {
		m := r.machine(p.Conn.Client)
		traits := m.traitsOf(p, r.World)
		if (traits&Eager != 0) != s.upkeep {
			continue
		}
		lane := &m.down
		if p.IsUp() {
			lane = &m.up
		}
		if !r.Offer(Event{Lane: lane, Effect: (*delivery)(p), Traits: traits, Client: m.client, Pipe: p}) {
			return
		}
	}
}

// traitsOf makes a message eager if its order is of no interest: a renewal, a
// first connect, or a dial that is bound to fail.
func (m *machine) traitsOf(p *ensemble.Pipe, w *ensemble.World) Traits {
	switch head, c := p.Head(), p.Conn; {
	case head.Kind == ensemble.Hangup && (p.IsUp() || !c.Greeted()),
		head.Kind == ensemble.Connect && (!m.connected || (p.IsUp() && !w.Status(c.Server()).Serving)):
		return Eager | Upkeep
	case head.Kind == ensemble.Request && (head.Op == renewal.Sync || head.Op == renewal.Quorum), c.Foreign && head.Upkeep():
		return Eager | Upkeep | Exposed
	}
	return Exposed
}

type delivery ensemble.Pipe

func (d *delivery) Describe() string { return story.DescribeMessage((*ensemble.Pipe)(d)) }

func (d *delivery) Apply(r *Run) func() {
	p, w, f := (*ensemble.Pipe)(d), r.World, &r.Footprint
	m := p.Head()
	r.trace.add(uint64(m.Kind))
	f.Touch(p.Conn.Client)
	// Armed faults count requests and latency numbers timers, across clients.
	f.Barrier = f.Barrier || w.Armed() || w.Latency > 0 || w.ServiceTime > 0
	switch {
	case !p.IsUp():
		// A client that is dropped dials again, and connections are numbered.
		f.Wrote = f.Wrote || m.Kind == ensemble.Hangup || m.Kind == ensemble.Connect
		if m.Kind == ensemble.Connect {
			r.machine(p.Conn.Client).connected = true
		}
	case m.Kind == ensemble.Request && !m.Op.Kind.IsWrite() && m.Op.Kind != coord.OpSync:
		f.Read = true
	default:
		f.Wrote = true
	}
	if p.Conn.Foreign {
		// The wire server's goroutines take it from here.
		if f.Memory = true; p.IsUp() && m.Op != nil {
			r.trace = r.trace.withOps([]coord.Op{*m.Op})
		}
		r.clock.stirred.Store(true)
	}
	r.Story.Delivered(p)
	w.Deliver(p)
	return nil
}
