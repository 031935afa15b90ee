// Package handover lets a mutex ask the client for two things that package coord does not
// promise, and that a hand-over without a listing needs. The question travels in a context, so
// it passes through interceptors. If it gets no answer, the mutex lists.
package handover

import (
	"context"
	"sync/atomic"
)

type key struct{}

// Ask returns a context for one call, and a function that reports whether the client has agreed.
//
//   - In Session.NewID, the client agrees if it is sure to be allowed to write the nodes that it creates.
//   - In a read that watches a node's data, it agrees to end the watch with EventRecheck after a
//     reconnect. A restored watch would report a node that was written and then deleted as only deleted.
func Ask(ctx context.Context) (asking context.Context, agreed func() bool) {
	answer := new(atomic.Bool)
	return context.WithValue(ctx, key{}, answer), answer.Load
}

// Agree is the client's side of [Ask]. It reports whether ctx has asked.
func Agree(ctx context.Context) bool {
	answer, asked := ctx.Value(key{}).(*atomic.Bool)
	if asked {
		answer.Store(true)
	}
	return asked
}
