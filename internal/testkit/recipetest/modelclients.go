package recipetest

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
)

// writesTo matches a transaction that has a part of that kind, with text in its path.
func writesTo(kind coord.OpKind, text string) func(coord.Op) bool {
	return func(op coord.Op) bool {
		return slices.ContainsFunc(op.Ops, func(part coord.Op) bool { return part.Kind == kind && strings.Contains(part.Path, text) })
	}
}

// These match the transactions of a claim.
var (
	claimsAnItem    = writesTo(coord.OpCreate, "/"+layout.Taken(""))
	countsADelivery = writesTo(coord.OpSet, string(layout.Item))
	endsAClaim      = writesTo(coord.OpDelete, string(layout.ClaimTicket("")))
)

// distant returns a client whose every round trip takes so much longer.
func distant(c coord.Coordinator, trip time.Duration) coord.Coordinator {
	return coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		time.Sleep(trip)
		return next(ctx, ops...)
	})
}

// refusingIf returns a client whose requests fail with err if they match.
func refusingIf(c coord.Coordinator, matches func(coord.Op) bool, err error) coord.Coordinator {
	return coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if !slices.ContainsFunc(ops, matches) {
			return next(ctx, ops...)
		}
		results := make([]coord.Result, len(ops))
		for i, op := range ops {
			if results[i].Err = err; !matches(op) {
				results[i] = next(ctx, op)[0]
			}
		}
		return results
	})
}

// unaware returns a client whose claims and locks do not hear of their loss until hear is called.
func unaware(c coord.Coordinator) (_ coord.Coordinator, hear func()) {
	heard := make(chan struct{})
	return coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if len(ops) > 0 && ops[0].Watch && (strings.Contains(ops[0].Path, layout.Taken("")) || strings.Contains(ops[0].Path, layout.Locks)) {
			select {
			case <-heard:
			case <-ctx.Done():
			}
		}
		return next(ctx, ops...)
	}), func() { close(heard) }
}
