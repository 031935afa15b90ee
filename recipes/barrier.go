package recipes

import (
	"context"
	"errors"

	"github.com/paddock/paddock/coord"
)

// A Barrier holds waiters back for as long as its node exists. It can share
// that node with Curator's DistributedBarrier and kazoo's Barrier.
//
// Set and Remove apply once however many replies are lost. They end in
// [coord.ErrUnknownOutcome] only if their context or their session ends while
// they are under way.
type Barrier struct {
	client coord.Coordinator
	path   string
}

// NewBarrier returns the barrier at path. It is open until it is set.
func NewBarrier(c coord.Coordinator, path string) *Barrier { return &Barrier{forRecipe(c), path} }

// Set closes the barrier, if it is open. It stays closed when the client ends.
func (b *Barrier) Set(ctx context.Context) error {
	return failed("set barrier", b.path, b.move(ctx, coord.CreateOp(b.path, []byte{}), coord.ErrNodeExists))
}

// Remove opens the barrier, if it is closed.
func (b *Barrier) Remove(ctx context.Context) error {
	return failed("remove barrier", b.path, b.move(ctx, coord.DeleteOp(b.path, coord.AnyVersion), coord.ErrNoNode))
}

// move needs a ticket although op looks idempotent: a second delete could take
// away a barrier that another client has set since the first.
func (b *Barrier) move(ctx context.Context, op coord.Op, already error) error {
	if err := coord.ValidatePath(b.path); err != nil {
		return err
	}
	return withTicket(ctx, b.client, parentOf(b.path), "barrier", func(t *ticket) error {
		if _, err := t.issue(ctx, coord.Container); err != nil {
			return err
		}
		return ignore(t.redeem(ctx, op), already)
	})
}

// Wait returns nil only if the barrier was open at some moment during the call.
// It also sees an opening that was over before it could look.
func (b *Barrier) Wait(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A lagging server may not have seen the barrier set yet.
	first := readFresh(ctx, b.client, coord.GetOp(b.path).Watched())
	stat, watch, err := first.Stat, first.Watch, first.Err
	for err == nil && stat.Czxid == first.Stat.Czxid {
		<-watch
		_, stat, watch, err = b.client.GetW(ctx, b.path)
	}
	if errors.Is(err, coord.ErrNoNode) {
		return nil
	}
	return failed("wait at barrier", b.path, err)
}
