package recipes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

var (
	errItemGone  = errors.New("the item is gone")
	errItemTaken = errors.New("the item is claimed")
)

// claimMarker ends the name of every ticket for an item.
func claimMarker(item string) string { return "claim-" + baseOf(item) }

// claim fails with errItemGone, errItemTaken or errOutdated if a survey should go on.
func (v *survey) claim(ctx context.Context, item string) (*Claim, error) {
	q := v.queue
	t, err := newTicket(ctx, v.session, q.path, claimMarker(item))
	if err != nil {
		return nil, err
	}
	c := &Claim{queue: q, item: item, taken: q.child(takenPrefix + baseOf(item)), ticket: t}
	if err = c.stake(ctx, v.unchanged); err == nil {
		err = c.read(ctx)
	}
	if err == nil && q.maxDeliveries > 0 && c.Deliveries() > q.maxDeliveries {
		err = cmp.Or(c.setAside(ctx), errOutdated)
	}
	if err == nil {
		err = c.deliver(ctx, v.wait)
	}
	if err == nil {
		return c, nil
	}
	if t.standing {
		branch.Reached(ctx, "a failed take gives its item back")
		_ = cleanUp(ctx, c.giveBack) // If this fails, the nodes go with their session.
	}
	return nil, err
}

// stake checks the item in the transaction that claims it: another consumer may
// have finished it since it was listed.
func (c *Claim) stake(ctx context.Context, conditions []coord.Op) error {
	t := c.ticket
	guards := c.queue.guards.ops()
	ops := slices.Concat([]coord.Op{
		coord.CreateOp(t.path, []byte{}, coord.Ephemeral),
		coord.CheckOp(c.item, coord.AnyVersion),
		coord.CreateOp(c.taken, []byte(t.id), coord.Ephemeral),
	}, conditions, guards)
	for {
		results, err := t.session.Multi(ctx, ops...)
		at := refusedAt(results)
		if at > 0 {
			t.standing = false
		}
		switch exists, absent := errors.Is(err, coord.ErrNodeExists), errors.Is(err, coord.ErrNoNode); {
		case at == 0 && exists:
			branch.Reached(ctx, "a lost claim is found")
			fallthrough
		case err == nil:
			t.standing = true
			return nil
		case errors.Is(err, coord.ErrUnknownOutcome):
			t.standing = true
			if ctx.Err() != nil {
				return err
			}
		case at >= len(ops)-len(guards):
			return c.queue.guards.explain(&riderError{0, err})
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
	s, dir, own := c.ticket.session, c.queue.path, baseOf(c.ticket.path)
	reads := s.Batch(ctx, coord.ChildrenOp(dir), coord.GetOp(c.item), coord.GetOp(c.taken))
	list, item, taken := &reads[0], &reads[1], &reads[2]
	if err := cmp.Or(list.Err, item.Err, taken.Err); ignore(err, coord.ErrNoNode) != nil {
		return err
	} else if err != nil || string(taken.Data) != c.ticket.id {
		return errOutdated
	}
	marker := claimMarker(c.item)
	if i := slices.IndexFunc(list.Children, func(name string) bool {
		return name != own && strings.HasPrefix(name, attemptPrefix) && strings.HasSuffix(name, marker)
	}); i >= 0 {
		if err := deleteOwn(ctx, s, join(dir, list.Children[i])); ignore(err, coord.ErrNoNode) != nil {
			return err
		}
		return c.read(ctx)
	}
	c.data, c.version, c.czxid = item.Data, item.Stat.Version, taken.Stat.Czxid
	return nil
}

// deliver counts the delivery and starts the lease. It waits a moment past ctx for
// the count, so that a cancelled take uses up no delivery unless it is also cut off.
func (c *Claim) deliver(ctx context.Context, w *wait) error {
	s := c.ticket.session
	alive, err := s.Alive(ctx)
	if err != nil {
		return err
	}
	count, answer := slices.Concat(c.guards(), setAt(c.item, c.data, c.version)), make(chan error, 1)
	_ = cleanUp(ctx, func(ctx context.Context) (err error) {
		for again := true; again; again = replyLost(ctx, err) && s.Err() == nil {
			_, err = s.Multi(ctx, count...)
		}
		answer <- err
		return nil
	})
	if len(answer) == 0 {
		branch.Reached(ctx, "a take gives up on counting its delivery")
		return ctx.Err() // No item is handed out uncounted.
	}
	switch err := <-answer; {
	case s.Err() != nil:
		return s.Err()
	case errors.Is(err, coord.ErrNoNode):
		return errOutdated
	case errors.Is(err, coord.ErrClosed):
		return coord.ErrClosed
	}
	// Any other refusal means that it was counted before a lost reply, or that this
	// client may not write to the item, which need not keep it from consuming.
	if alive.Err() != nil {
		if recovered, err := s.Alive(ctx); err == nil {
			alive = recovered // The delivery is not spent on a claim that has ended.
		}
	}
	c.lease = grant{path: c.queue.path, session: s, token: c.czxid, held: c}.startUnder(ctx, alive, w)
	return nil
}
