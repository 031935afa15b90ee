package recipes

import (
	"cmp"
	"context"
	"errors"

	"github.com/paddock/paddock/internal/branch"
)

// run is every recipe's Run: see [Election.Run].
func run(ctx context.Context, acquire func(context.Context) (*Lease, error), work func(context.Context, *Lease) error) error {
	for {
		lease, err := acquire(ctx)
		if err != nil {
			return err
		}
		if lost, err := serve(ctx, lease, work); !lost {
			return err
		}
		branch.Reached(ctx, "Run starts over after a loss")
	}
}

// serve runs one term.
func serve(ctx context.Context, lease *Lease, work func(context.Context, *Lease) error) (lost bool, err error) {
	term, stop := termContext(ctx, lease)
	defer stop()
	defer func() {
		released := lease.Release(ctx)
		if errors.Is(released, ErrLeaseLost) {
			// A failed Guard can tell work of a loss before the lease knows. But
			// work that was finished on a live lease is not to be done again.
			lost = ctx.Err() == nil && (err != nil || !errors.Is(context.Cause(lease.ctx), errReleased))
		} else if err == nil {
			err = released
		}
		if err == nil {
			err = ctx.Err()
		}
	}()
	if term.Err() != nil {
		return false, nil
	}
	return false, work(term, lease)
}

// termContext returns a child of the lease's context that also ends with ctx.
func termContext(ctx context.Context, lease *Lease) (context.Context, func()) {
	term, cancel := withCheck(lease.ctx, func() error { return cmp.Or(causeOf(lease.ctx), causeOf(ctx)) })
	stop := context.AfterFunc(ctx, func() { cancel(context.Cause(ctx)) })
	return term, func() {
		stop()
		cancel(nil)
	}
}
