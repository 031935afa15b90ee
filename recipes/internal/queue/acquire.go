package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/internal/retry"
	"github.com/paddock/paddock/internal/witness"
	"github.com/paddock/paddock/recipes/internal/await"
	"github.com/paddock/paddock/recipes/internal/errs"
	"github.com/paddock/paddock/recipes/internal/lease"
	"github.com/paddock/paddock/recipes/internal/ticket"
	"github.com/paddock/paddock/recipes/internal/znode"
)

var (
	errItemGone  = errors.New("the item is gone")
	errItemTaken = errors.New("the item is claimed")
)

// claim takes steps 2 and 3 of the package comment, or leaves no node. It fails with
// errItemGone, errItemTaken or errOutdated if the take should go on.
func (sc *scan) claim(ctx context.Context, id, item string) (*Claim, error) {
	q := sc.queue
	t := ticket.New(sc.session, q.Path, layout.ClaimTicket(znode.Base(item)), id)
	c := &Claim{queue: q, item: item, taken: q.child(layout.Taken(znode.Base(item))), ticket: t, acked: make(chan struct{})}
	err := c.createNodes(ctx, sc.unchanged)
	if err == nil {
		err = c.read(ctx)
	}
	spent := false
	if err == nil && q.Ledger != nil && c.version > 0 {
		if spent, err = c.finishIfAcked(ctx); errors.Is(err, errNoAnswer) {
			await.Sleep(ctx, outagePause/10)
			err = errOutdated
		}
	}
	if err == nil && !spent && q.MaxDeliveries > 0 && c.Deliveries() > q.MaxDeliveries {
		spent, err = true, c.setAside(ctx, c.Deliveries()-1, nil)
	}
	if spent {
		t.MayExist = err != nil // Then the item is put back, even if the ticket is gone.
		if err == nil || errors.Is(err, lease.ErrLost) || errs.ReplyLost(ctx, err) {
			err = errOutdated
		}
	}
	if err == nil {
		err = c.deliver(ctx, sc.attempt)
	}
	if err == nil {
		return c, nil
	}
	if t.MayExist {
		branch.Reached(ctx, "a failed take gives its item back")
		_ = retry.CleanUp(ctx, c.putBack) // If this fails, the nodes go with their session.
	}
	return nil, err
}

// createNodes creates the ticket and taken, if the conditions hold. The transaction also
// checks the item, which another consumer may have finished since it was listed.
func (c *Claim) createNodes(ctx context.Context, conditions []coord.Op) error {
	t := c.ticket
	guards := c.queue.Guards
	ops := slices.Concat([]coord.Op{
		coord.CreateOp(t.Path, []byte{}, coord.Ephemeral),
		coord.CheckOp(c.item, coord.AnyVersion),
		coord.CreateOp(c.taken, []byte(t.ID), coord.Ephemeral),
	}, conditions, guards)
	for {
		results, err := t.Session.Multi(ctx, ops...)
		at := znode.RefusedAt(results)
		if at > 0 {
			t.MayExist = false
		}
		switch exists, absent := errors.Is(err, coord.ErrNodeExists), errors.Is(err, coord.ErrNoNode); {
		case at == 0 && exists:
			branch.Reached(ctx, "a lost claim is found")
			fallthrough
		case err == nil:
			t.MayExist = true
			return nil
		case errors.Is(err, coord.ErrUnknownOutcome):
			t.MayExist = true
			if ctx.Err() != nil {
				return err
			}
		case at >= len(ops)-len(guards):
			return c.queue.Guards.Explain(&ticket.ExtraError{Err: err})
		case at == 1 && absent:
			branch.Reached(ctx, "a listed item is gone")
			return errItemGone
		case exists:
			branch.Reached(ctx, "a listed item is taken")
			return errItemTaken
		case absent || errors.Is(err, coord.ErrBadVersion):
			branch.Reached(ctx, "a claim is outdated")
			return errOutdated
		default:
			return err
		}
	}
}

// read gets the item. If an operator has freed it, the earlier claim's ticket may
// still stand, and its guard would go on working. So read deletes that, and reads
// again in case it was used for an Ack first.
func (c *Claim) read(ctx context.Context) error {
	s, dir, own := c.ticket.Session, c.queue.Path, znode.Base(c.ticket.Path)
	reads := s.Batch(ctx, coord.ChildrenOp(dir), coord.GetOp(c.item), coord.GetOp(c.taken))
	list, item, taken := &reads[0], &reads[1], &reads[2]
	if err := cmp.Or(list.Err, item.Err, taken.Err); errs.Ignore(err, coord.ErrNoNode) != nil {
		return err
	} else if err != nil || string(taken.Data) != c.ticket.ID {
		return errOutdated
	}
	if i := slices.IndexFunc(list.Children, func(name string) bool {
		return name != own && layout.IsClaimTicket(name, znode.Base(c.item))
	}); i >= 0 {
		if err := znode.DeleteOwn(ctx, s, znode.Join(dir, list.Children[i])); errs.Ignore(err, coord.ErrNoNode) != nil {
			return err
		}
		return c.read(ctx)
	}
	c.Data, c.version, c.created, c.czxid = item.Data, item.Stat.Version, item.Stat.Ctime, taken.Stat.Czxid
	c.earlier = layout.TagOf(znode.Base(c.item)).Deliveries + layout.Deliveries(item.Stat.Version, item.Stat.ChildVersion)
	return nil
}

// deliver counts the delivery and starts the lease. It waits a moment past ctx for
// the count, so that a cancelled take uses up no delivery unless it is also cut off.
func (c *Claim) deliver(ctx context.Context, attempt lease.Attempt) error {
	s := c.ticket.Session
	if err := c.noteLimit(ctx); err != nil {
		return err
	}
	alive, err := s.Alive(ctx)
	if err != nil {
		return err
	}
	count, answer := append([]coord.Op{c.Guard()}, znode.SetAt(c.item, c.Data, c.version)...), make(chan error, 1)
	_ = retry.CleanUp(ctx, func(ctx context.Context) (err error) {
		for again := true; again; again = errs.ReplyLost(ctx, err) && s.Err() == nil {
			_, err = s.Multi(retry.Ordinary(ctx), count...)
		}
		answer <- err
		return nil
	})
	if len(answer) == 0 {
		branch.Reached(ctx, "a take gives up on counting its delivery")
		return errs.OfContext(ctx, s.NewID) // No item is handed out uncounted.
	}
	switch err := <-answer; {
	case s.Err() != nil:
		return s.Err()
	case errors.Is(err, coord.ErrNoNode):
		return errOutdated
	case errors.Is(err, coord.ErrClosed):
		return coord.ErrClosed
	case coord.IsTemporary(err):
		return err
	}
	// Any other refusal means that it was counted before a lost reply, or that this
	// client may not write to the item, which need not keep it from consuming.
	if alive.Err() != nil {
		if recovered, err := s.Alive(ctx); err == nil {
			alive = recovered // The delivery is not spent on a claim that has ended.
		}
	}
	c.unfollow = c.queue.delayed.use()
	c.Lease = lease.Grant{Path: c.queue.Path, Session: s, Token: c.czxid, Nodes: c, Kind: witness.Claim, Item: c.Data}.StartUnder(ctx, alive, attempt)
	return nil
}
