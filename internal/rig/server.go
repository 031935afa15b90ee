package rig

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/proc"
)

type server struct {
	id    int
	ports *proc.Ports

	// Guarded by Rig.procMu.
	process *proc.Process // nil while crashed
	frozen  bool

	// Guarded by Rig.mu.
	command *proc.Command // nil unless the server is a member
	// doomed means that the process must die, even if the crash has already
	// been healed.
	doomed bool
}

// Add reserves the ports of one more server, gives every client a proxy for it,
// and returns its number. It is a member from [Rig.SetCommand] on.
func (r *Rig) Add() (int, error) {
	ports, err := proc.Reserve()
	if err != nil {
		return 0, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &server{id: len(r.servers) + 1, ports: ports}
	r.servers = append(r.servers, s)
	for _, cl := range r.clients {
		for _, e := range cl.endpoints {
			err = errors.Join(err, e.addProxy(s))
		}
	}
	return s.id, err
}

// SetCommand says how a server is started, which the next fault or heal on any
// server then does. With nil the server is no member, and is stopped instead.
func (r *Rig) SetCommand(id int, command *proc.Command) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers[id-1].command = command
}

// Size returns the number of servers ever added.
func (r *Rig) Size() int { return len(r.list()) }

// Ports returns a server's own addresses.
func (r *Rig) Ports(id int) *proc.Ports { return r.list()[id-1].ports }

// Members returns the numbers of the servers that have a command.
func (r *Rig) Members() []int { return r.without() }

func (r *Rig) list() []*server {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.servers)
}

// without returns the members that have none of the given faults.
func (r *Rig) without(kinds ...fault.Kind) (ids []int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.servers {
		if s.command != nil && !r.serverHas(s, kinds...) {
			ids = append(ids, s.id)
		}
	}
	return ids
}

// reconcile makes the processes what the effects say they should be.
func (r *Rig) reconcile() error {
	r.procMu.Lock()
	defer r.procMu.Unlock()
	var errs []error
	servers := r.list()
	up, frozen := map[*server]*proc.Command{}, map[*server]bool{}
	// All die before any starts, so that restarting them all is an outage.
	for _, s := range servers {
		r.mu.Lock()
		if r.ctx.Err() == nil && !r.serverHas(s, fault.KindCrashServer) {
			up[s] = s.command
		}
		frozen[s] = up[s] != nil && r.serverHas(s, fault.KindFreeze)
		kill := s.doomed || up[s] == nil
		s.doomed = false
		r.mu.Unlock()
		if kill && s.process != nil {
			s.process.Kill()
			s.process, s.frozen = nil, false
		}
	}
	for _, s := range servers {
		var err error
		if up[s] != nil && s.process == nil {
			s.process, err = up[s].Start()
		}
		if err == nil && frozen[s] != s.frozen {
			s.frozen = frozen[s]
			err = s.process.SetFrozen(s.frozen)
		}
		if err != nil {
			s.frozen = false
			errs = append(errs, fmt.Errorf("server %d: %w", s.id, err))
		}
	}
	return errors.Join(errs...)
}

// Leader waits until a server leads a quorum, and returns its number. A server
// that is frozen or isolated does not count, whatever it believes.
func (r *Rig) Leader(ctx context.Context) (leader int, err error) {
	err = r.Poll(ctx, "a leader", func(ctx context.Context) (err error) {
		leader, err = r.LeaderNow(ctx)
		return err
	})
	return leader, err
}

// LeaderNow is Leader without the waiting.
func (r *Rig) LeaderNow(ctx context.Context) (int, error) {
	return r.protocol.FindLeader(ctx, r.without(unhealthy...), r.quorum())
}

var unhealthy = []fault.Kind{fault.KindCrashServer, fault.KindFreeze, fault.KindIsolate}

func (r *Rig) quorum() int { return len(r.Members())/2 + 1 }

// settle waits until the healthy servers all serve or, if they are too few for
// that, until they have started.
func (r *Rig) settle(ctx context.Context) error {
	return r.Poll(ctx, "the servers", func(ctx context.Context) error {
		healthy := r.without(unhealthy...)
		if len(healthy) >= r.quorum() {
			// One that lags cannot join until the lag ends.
			needed := r.without(append(slices.Clip(unhealthy), fault.KindLag)...)
			_, err := r.protocol.FindLeader(ctx, healthy, max(len(needed), r.quorum()))
			return err
		}
		for _, id := range healthy {
			if err := r.protocol.Started(ctx, id); err != nil {
				return err
			}
		}
		return nil
	})
}

// Poll calls try until it succeeds. It gives up early if a server has stopped
// by itself.
func (r *Rig) Poll(ctx context.Context, what string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer context.AfterFunc(r.ctx, cancel)()
	var last error
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		if err := r.exited(); err != nil {
			return err
		}
		select {
		case <-time.After(40 * time.Millisecond):
		case <-ctx.Done():
			if r.ctx.Err() != nil {
				return errStopped
			}
			return fmt.Errorf("waiting for %s: %w: %s", what, ctx.Err(), last.Error())
		}
	}
}

func (r *Rig) exited() error {
	r.procMu.Lock()
	defer r.procMu.Unlock()
	for _, s := range r.list() {
		if s.process == nil {
			continue
		}
		if err := s.process.Exited(); err != nil {
			return fmt.Errorf("server %d: %s %w", s.id, r.protocol.Server, err)
		}
	}
	return nil
}
