// Package handover lets a mutex ask the client for two things that package coord does not
// promise, and that a hand-over without a listing needs. A question travels in a call's
// context, so it passes through interceptors. If it gets no answer, the mutex lists.
package handover

import (
	"context"
	"sync/atomic"
)

// A Question is something that the client may agree to.
type Question int

const (
	// ListEarly is for Session.NewID. The client agrees if its servers report events in order, as
	// ZooKeeper does, and its access list is sure to let it write the nodes that it creates.
	ListEarly Question = iota
	// EndAtReconnect is for a get that sets a watch. The client agrees to end the watch with EventRecheck
	// after a reconnect. A restored watch would report a node that was written and then deleted as only deleted.
	EndAtReconnect
)

// Ask returns a context for one call, and a function that reports whether the client has agreed.
func (q Question) Ask(ctx context.Context) (asking context.Context, agreed func() bool) {
	answer := new(atomic.Bool)
	return context.WithValue(ctx, q, answer), answer.Load
}

// Agree is the client's side of Ask. It reports whether ctx has asked.
func (q Question) Agree(ctx context.Context) bool {
	answer, asked := ctx.Value(q).(*atomic.Bool)
	if asked {
		answer.Store(true)
	}
	return asked
}
