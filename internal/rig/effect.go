package rig

import (
	"context"
	"slices"
	"time"

	"github.com/paddock/paddock/coord/fault"
)

// An effect is a fault that lasts, on one client or one server. Each has its
// own end, so of two that overlap, the first to end does not heal the other.
//
// Everything in this file needs Rig.mu.
type effect struct {
	kind   fault.Kind
	client *client
	server *server
	links  []*Link // the client's, when the fault struck
	cancel context.CancelFunc
}

// begin puts e in force for d, or until it is healed if d is zero.
func (r *Rig) begin(e *effect, d time.Duration) {
	ctx, cancel := context.WithCancel(r.ctx)
	e.cancel = cancel
	r.effects = append(r.effects, e)
	if d == 0 || ctx.Err() != nil {
		return
	}
	r.tasks.Go(func() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(d):
		}
		r.mu.Lock()
		r.end(func(other *effect) bool { return other == e })
		r.mu.Unlock()
		if e.server != nil {
			r.Report(r.reconcile())
		}
	})
}

func (r *Rig) end(match func(*effect) bool) {
	r.effects = slices.DeleteFunc(r.effects, func(e *effect) bool {
		if !match(e) {
			return false
		}
		e.cancel()
		return true
	})
	r.changed.Broadcast()
}

func (r *Rig) clientHas(cl *client, kind fault.Kind) bool {
	return slices.ContainsFunc(r.effects, func(e *effect) bool { return e.client == cl && e.kind == kind })
}

func (r *Rig) serverHas(s *server, kinds ...fault.Kind) bool {
	return slices.ContainsFunc(r.effects, func(e *effect) bool { return e.server == s && slices.Contains(kinds, e.kind) })
}
