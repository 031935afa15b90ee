package recipes

import (
	"context"
	"errors"
	"time"

	"github.com/paddock/paddock/coord"
)

// A Trace is told of the waits and holds of leases, for metrics and tracing.
// Each wait that succeeds is followed by one hold, so between the two calls the
// client holds that lock, permit, claim, shard or leadership.
//
// Either function may be nil. They are called concurrently, with the values of
// the context that acquired, and hold the recipe up until they return.
type Trace struct {
	// Waited is called when an attempt to get a lease ends.
	Waited func(context.Context, Wait)
	// Held is called when a lease ends.
	Held func(context.Context, Hold)
}

// A Wait is an attempt to get a lease, from Start until now.
type Wait struct {
	// Recipe is the name of the recipe's type, such as "Mutex" or "Election".
	Recipe string
	Path   string
	Start  time.Time
	// Err is nil if the lease was granted.
	Err error
}

// A Hold is a lease, from Start until now.
type Hold struct {
	// Recipe and Path are those of its [Wait].
	Recipe string
	Path   string
	Start  time.Time
	// Lost is empty if the holder ended the lease. Otherwise it is "in doubt",
	// "expired" or "closed" for what befell the session, "deleted", "no beat",
	// or "error".
	Lost string
}

// Traced returns c with a trace for the recipes that are made from it, or from
// [coord.Intercept] of it. Recipes on other clients pay nothing for tracing.
func Traced(c coord.Coordinator, trace Trace) coord.Coordinator {
	return &tracedClient{Coordinator: c, trace: &trace}
}

// Expected reports whether err is a refusal that a recipe provokes in its normal
// work, such as [coord.ErrNoNode] for a parent that it has yet to make. Call it
// in an interceptor of a [Traced] client, with the request's context and error.
// Where such a refusal matters, the recipe's own call fails.
func Expected(ctx context.Context, err error) bool {
	return err != nil && ctx.Value(recipeKey{}) != nil &&
		(errors.Is(err, coord.ErrNoNode) || errors.Is(err, coord.ErrNodeExists) ||
			errors.Is(err, coord.ErrBadVersion) || errors.Is(err, coord.ErrNotEmpty))
}

type recipeKey struct{}

// byRecipe marks the requests that are made with ctx as a recipe's.
func byRecipe(ctx context.Context) context.Context { return context.WithValue(ctx, recipeKey{}, true) }

type tracedClient struct {
	coord.Coordinator
	trace *Trace
	marks bool // it applies byRecipe to every request
}

func (c *tracedClient) Unwrap() coord.Coordinator { return c.Coordinator }

// forRecipe returns the client that a recipe keeps, which unless it is traced is c.
func forRecipe(c coord.Coordinator) coord.Coordinator {
	for inner := c; ; {
		switch layer := inner.(type) {
		case *tracedClient:
			if layer.marks {
				return c
			}
			return &tracedClient{coord.Intercept(c, markRequests), layer.trace, true}
		case interface{ Unwrap() coord.Coordinator }:
			inner = layer.Unwrap()
		default:
			return c
		}
	}
}

func markRequests(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	return next(byRecipe(ctx), ops...)
}

// A wait reports one attempt to a [Trace]. A nil one reports nothing.
type wait struct {
	trace *Trace
	Wait
}

// beginWait takes a client from forRecipe. A lease without a recipe is internal.
func beginWait(c coord.Coordinator, recipe, path string) *wait {
	if traced, ok := c.(*tracedClient); ok && recipe != "" {
		return &wait{traced.trace, Wait{Recipe: recipe, Path: path, Start: time.Now()}}
	}
	return nil
}

// failed ends the wait, unless err is nil.
func (w *wait) failed(ctx context.Context, err error) {
	if w != nil && err != nil && w.trace.Waited != nil {
		w.Err = err
		w.trace.Waited(ctx, w.Wait)
	}
}

// granted ends the wait, and returns the function that ends the hold.
func (w *wait) granted(ctx context.Context) func(reason error) {
	if w != nil && w.trace.Waited != nil {
		w.trace.Waited(ctx, w.Wait)
	}
	if w == nil || w.trace.Held == nil {
		return func(error) {}
	}
	start := time.Now()
	return func(reason error) { w.trace.Held(ctx, Hold{w.Recipe, w.Path, start, lossName(reason)}) }
}

func lossName(reason error) string {
	switch {
	case errors.Is(reason, errReleased), errors.Is(reason, errAcked):
		return ""
	case errors.Is(reason, coord.ErrSessionInDoubt):
		return "in doubt"
	case errors.Is(reason, coord.ErrSessionExpired):
		return "expired"
	case errors.Is(reason, coord.ErrClosed):
		return "closed"
	case errors.Is(reason, errNodeDeleted):
		return "deleted"
	case errors.Is(reason, errNoBeat):
		return "no beat"
	}
	return "error"
}
