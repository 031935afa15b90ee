package recipes_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// A lease deletes its node only once derived contexts have ended, and rests that
// on this behaviour of package context.
func TestSecondCancelWaitsForTheFirst(t *testing.T) {
	for range 5 {
		session, endSession := context.WithCancel(t.Context())
		lease, endLease := context.WithCancel(session)
		derived := make([]context.Context, 20_000)
		for i := range derived {
			var cancel func()
			derived[i], cancel = context.WithCancel(lease)
			_ = cancel // The session's end does it.
		}
		go endSession()
		for lease.Err() == nil { //nolint:revive // A blocked goroutine could wake too late to race.
		}
		endLease()
		require.False(t, slices.ContainsFunc(derived, func(c context.Context) bool { return c.Err() == nil }))
	}
}

// leaseContexts each get one kind of context that stands for a lease.
var leaseContexts = map[string]func(context.Context, coord.Coordinator) (context.Context, error){
	"Lock": func(ctx context.Context, c coord.Coordinator) (context.Context, error) {
		return contextOf(recipes.NewMutex(c, "/lock").Lock(ctx))
	},
	"Run": func(ctx context.Context, c coord.Coordinator) (context.Context, error) {
		terms := make(chan context.Context, 1)
		go func() {
			_ = recipes.NewElection(c, "/run", "").Run(ctx, func(term context.Context, _ *recipes.Lease) error {
				terms <- term
				<-ctx.Done()
				return nil
			})
		}()
		return <-terms, nil
	},
	"Take": func(ctx context.Context, c coord.Coordinator) (context.Context, error) {
		q := recipes.NewQueue(c, "/queue")
		if err := q.Put(ctx, nil, 0); err != nil {
			return nil, err
		}
		return contextOf(q.Take(ctx))
	},
	"Enter": func(ctx context.Context, c coord.Coordinator) (context.Context, error) {
		return contextOf(recipes.NewDoubleBarrier(c, "/round", 1).Enter(ctx))
	},
}

func contextOf[T interface{ Context() context.Context }](held T, err error) (context.Context, error) {
	if err != nil {
		return nil, err
	}
	return held.Context(), nil
}

// looks are the ways to ask whether a context has ended.
var looks = map[string]func(context.Context) bool{
	"Err":   func(ctx context.Context) bool { return ctx.Err() != nil },
	"Cause": func(ctx context.Context) bool { return context.Cause(ctx) != nil },
	"Done": func(ctx context.Context) bool {
		select {
		case <-ctx.Done():
			return true
		default:
			return false
		}
	},
}
