package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/proc"
)

// Inject is the method of coordtest.Cluster. The fault is in force when it
// returns, and servers that it has healed serve.
func (r *Rig) Inject(ctx context.Context, f fault.Fault) error {
	if err := f.Validate(r.Size()); err != nil {
		return err
	}
	if err := r.inject(ctx, f); err != nil {
		return fmt.Errorf("fault %v: %w", f, err)
	}
	return nil
}

func (r *Rig) inject(ctx context.Context, f fault.Fault) error {
	switch {
	case r.ctx.Err() != nil:
		return errStopped
	case f.Kind == fault.KindPause || f.Kind == fault.KindSkewClock || f.Kind == fault.KindDriftClock:
		return fmt.Errorf("%w: only the simulator can reach inside a client", errors.ErrUnsupported)
	case f.Kind == fault.KindThrottle || f.Kind == fault.KindLimitTimeout || f.Kind == fault.KindStallPings || f.Kind == fault.KindStallRequests:
		return fmt.Errorf("%w: only the simulator can reach inside a server", errors.ErrUnsupported)
	case f.Kind == fault.KindFreeze && !proc.CanFreeze:
		return fmt.Errorf("%w: it needs Unix signals", errors.ErrUnsupported)
	}
	r.mu.Lock()
	named := r.named[f.Client]
	unknown := named == nil && f.Client != "" && f.Client != fault.AllClients
	aimed := f.Aim != fault.Aim{}
	if aimed && !unknown {
		r.traps = append(r.traps, &trap{fault: f, client: named, left: f.Aim.Nth})
	}
	r.mu.Unlock()
	if unknown {
		return fmt.Errorf("%w: unknown Client: none has connected with that coord.WithName", coord.ErrInvalid)
	}
	if aimed {
		return nil
	}

	if f.Server == fault.Leader {
		var err error
		if f.Server, err = r.Leader(ctx); err != nil {
			return err
		}
	}
	s := r.aim(f, named)
	if err := r.apply(ctx, s); err != nil {
		return err
	}
	if len(s.servers) > 0 && (f.Kind == fault.KindHeal || f.Kind == fault.KindRestartServer) {
		return r.settle(ctx)
	}
	return nil
}

// A trap is an aimed fault that has yet to strike.
type trap struct {
	fault  fault.Fault
	client *client // whose requests count; nil for everyone's
	left   int
}

// Armed reports whether an aimed fault has yet to strike.
func (r *Rig) Armed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.traps) > 0
}

// spring counts a request, and returns the faults that it sets off.
func (r *Rig) spring(sender *client, op coord.Op) []fault.Fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	var sprung []fault.Fault
	r.traps = slices.DeleteFunc(r.traps, func(t *trap) bool {
		if (t.client == nil || t.client == sender) && t.fault.Aim.Matches(op) {
			t.left--
		}
		if t.left == 0 {
			sprung = append(sprung, t.fault)
		}
		return t.left == 0
	})
	return sprung
}

// A strike is a fault whose targets are settled.
type strike struct {
	fault.Fault
	clients []*client
	servers []*server
}

// aim settles the targets of a fault in which a number has replaced
// [fault.Leader]. The client is the one that the fault names or whose request
// set it off, if there is one.
func (r *Rig) aim(f fault.Fault, cl *client) strike {
	s := strike{Fault: f}
	switch f.Server {
	case 0:
	case fault.AllServers:
		s.servers = r.list()
	default:
		s.servers = r.list()[f.Server-1 : f.Server]
	}
	switch {
	case f.Client == "":
	case f.Client == fault.AllClients && (cl == nil || f.Kind == fault.KindHeal):
		r.mu.Lock()
		s.clients = slices.Clone(r.clients)
		r.mu.Unlock()
	default:
		s.clients = []*client{cl}
	}
	return s
}

func (r *Rig) apply(ctx context.Context, s strike) error {
	if s.Kind == fault.KindExpire {
		return r.expire(ctx, s.clients)
	}
	var crashed []coord.Coordinator
	r.mu.Lock()
	if s.Kind == fault.KindHeal {
		r.traps = slices.DeleteFunc(r.traps, func(t *trap) bool { return s.forgets(t.fault) })
	}
	for _, cl := range s.clients {
		if s.Kind == fault.KindCrashClient {
			crashed = append(crashed, r.crash(cl)...)
		} else {
			r.strikeClient(s.Fault, cl)
		}
	}
	for _, srv := range s.servers {
		r.strikeServer(s.Fault, srv)
	}
	r.mu.Unlock()
	for _, conn := range crashed {
		conn.Close()
	}
	if len(s.servers) == 0 {
		return nil
	}
	return r.reconcile()
}

// forgets reports whether a heal disarms an aimed fault.
func (s strike) forgets(armed fault.Fault) bool {
	if armed.Server == 0 {
		return s.Client == fault.AllClients || s.Client == armed.Client
	}
	return s.Server == fault.AllServers || s.Server == armed.Server
}

// strikeClient needs mu.
func (r *Rig) strikeClient(f fault.Fault, cl *client) {
	switch f.Kind {
	case fault.KindHeal:
		r.end(func(e *effect) bool { return e.client == cl })
	case fault.KindDropConnection:
		cl.dropLinks()
	case fault.KindRefuse:
		cl.dropLinks()
		r.begin(&effect{kind: f.Kind, client: cl}, f.Duration)
	default:
		r.begin(&effect{kind: f.Kind, client: cl, links: slices.Clone(cl.links)}, f.Duration)
	}
}

// strikeServer needs mu, and a reconcile after it.
func (r *Rig) strikeServer(f fault.Fault, s *server) {
	switch f.Kind {
	case fault.KindHeal:
		r.end(func(e *effect) bool { return e.server == s })
		return
	case fault.KindCrashServer, fault.KindRestartServer:
		s.doomed = true
		r.end(func(e *effect) bool {
			return e.server == s && (e.kind == fault.KindFreeze || e.kind == fault.KindCrashServer && f.Kind == fault.KindRestartServer)
		})
		if f.Kind == fault.KindRestartServer {
			return
		}
	case fault.KindFreeze:
		if r.serverHas(s, fault.KindCrashServer) {
			return
		}
	}
	r.begin(&effect{kind: f.Kind, server: s}, f.Duration)
}

// expire ends each of the clients' sessions.
func (r *Rig) expire(ctx context.Context, clients []*client) error {
	sessions := map[Session]*client{}
	r.mu.Lock()
	for _, cl := range clients {
		cl.expiring++
		for session := range cl.sessions {
			sessions[session] = cl
		}
	}
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, cl := range clients {
			cl.expiring--
		}
		r.changed.Broadcast()
	}()
	for session, owner := range sessions {
		err := r.Poll(ctx, "the session to end", func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			leader, err := r.LeaderNow(ctx)
			if err != nil {
				return err
			}
			return session.End(ctx, leader)
		})
		if err != nil {
			return err
		}
		r.mu.Lock()
		delete(owner.sessions, session)
		r.mu.Unlock()
	}
	return nil
}
