// Package tutorial is the service of docs/tutorial.md: a box office whose desks
// sell the seats of one show, and must not sell more than there are.
package tutorial

import (
	"context"
	"errors"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// Seats is the size of the hall.
const Seats = 2

// ErrSoldOut means that no seat is left.
var ErrSoldOut = errors.New("sold out")

// A Seller is [Sell] or [SellDraft].
type Seller func(ctx context.Context, c coord.Coordinator, guest string, confirm func()) error

// SellDraft is the first draft of [Sell], and has a bug.
func SellDraft(ctx context.Context, c coord.Coordinator, guest string, confirm func()) error {
	lease, err := holdSeat(ctx, c)
	if err != nil {
		return err
	}
	defer lease.Release(ctx)
	confirm()
	_, err = c.Create(ctx, "/sold/"+guest, nil)
	return err
}

// holdSeat takes the lock, and keeps it if a seat is left.
func holdSeat(ctx context.Context, c coord.Coordinator) (*recipes.Lease, error) {
	lease, err := recipes.NewMutex(c, "/lock").Lock(ctx)
	if err != nil {
		return nil, err
	}
	sold, _, err := c.Children(ctx, "/sold")
	if err == nil && len(sold) >= Seats {
		err = ErrSoldOut
	}
	if err != nil {
		_ = lease.Release(ctx)
		return nil, err
	}
	return lease, nil
}

// Sell holds a seat while the guest confirms, and records it as a child of /sold.
func Sell(ctx context.Context, c coord.Coordinator, guest string, confirm func()) error {
	lease, err := holdSeat(ctx, c)
	if err != nil {
		return err
	}
	defer lease.Release(ctx)
	confirm()
	_, err = c.Multi(ctx, lease.Guard(), coord.CreateOp("/sold/"+guest, nil))
	return err
}
