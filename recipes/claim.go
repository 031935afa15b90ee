package recipes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
)

var (
	errItemGone  = errors.New("the item is gone")
	errItemTaken = errors.New("the item is claimed")
	errAcked     = errors.New("item acknowledged")
)

// A Claim is a consumer's lease on one item of a [Queue]. If it is lost, as
// when the consumer dies or is cut off, the item returns to the queue.
type Claim struct {
	queue *Queue
	item  string
	data  []byte
	// taken is named after the item, and keeps other consumers off it. The
	// ticket is named after this claim, so unlike taken it can tell this claim
	// from a successor's.
	taken  string
	czxid  int64 // of taken
	ticket *ticket
	lease  *Lease
	ackErr error // read it after lease.removed
}

// claimMarker ends the name of every ticket for an item.
func claimMarker(item string) string { return "claim-" + baseOf(item) }

// claim fails with errItemGone, errItemTaken or errOutdated if a survey should go on.
func (q *Queue) claim(ctx context.Context, s coord.Session, item string, conditions []coord.Op) (*Claim, error) {
	t, err := newTicket(ctx, s, q.path, claimMarker(item))
	if err != nil {
		return nil, err
	}
	c := &Claim{queue: q, item: item, taken: q.child(takenPrefix + baseOf(item)), ticket: t}
	if err = c.stake(ctx, conditions); err == nil {
		err = c.hold(ctx)
	}
	if err == nil {
		return c, nil
	}
	if t.standing {
		_ = cleanUp(ctx, c.giveBack) // If this fails, the nodes go with their session.
	}
	return nil, err
}

// stake checks the item in the transaction that claims it: another consumer may
// have finished it since it was listed.
func (c *Claim) stake(ctx context.Context, conditions []coord.Op) error {
	t := c.ticket
	ops := append([]coord.Op{
		coord.CreateOp(t.path, []byte{}, coord.Ephemeral),
		coord.CheckOp(c.item, coord.AnyVersion),
		coord.CreateOp(c.taken, []byte(t.id), coord.Ephemeral),
	}, conditions...)
	for {
		results, err := t.session.Multi(ctx, ops...)
		at := refusedAt(results)
		if at > 0 {
			t.standing = false
		}
		switch exists, absent := errors.Is(err, coord.ErrNodeExists), errors.Is(err, coord.ErrNoNode); {
		case err == nil || (at == 0 && exists):
			t.standing = true
			return nil
		case errors.Is(err, coord.ErrUnknownOutcome):
			t.standing = true
			if ctx.Err() != nil {
				return err
			}
		case at == 1 && absent:
			return errItemGone
		case exists:
			return errItemTaken
		case absent || errors.Is(err, coord.ErrBadVersion):
			return errOutdated
		default:
			return err
		}
	}
}

// hold reads the item and starts the lease. If an operator has freed the item,
// the earlier claim's ticket may still stand, and its guard would go on working.
// So hold deletes that, and reads again in case it was used for an Ack first.
func (c *Claim) hold(ctx context.Context) error {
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
		return c.hold(ctx)
	}
	c.data, c.czxid = item.Data, taken.Stat.Czxid
	var err error
	c.lease, err = grant{path: dir, session: s, token: c.czxid, held: c}.start(ctx, nil)
	return err
}

// Data returns the item's data, which the caller may keep and modify.
func (c *Claim) Data() []byte { return stored(c.data) }

// Context ends when the claim does, and before another consumer can have the
// item: see [Lease.Context]. Do the item's work under it.
func (c *Claim) Context() context.Context { return c.lease.Context() }

// Token is a fencing token, greater than that of every earlier claim on the
// item: see [Lease.Token].
func (c *Claim) Token() int64 { return c.lease.Token() }

// Guard makes a Multi fail once the claim is gone, and so whenever another
// consumer has the item: see [Lease.Guard].
func (c *Claim) Guard() coord.Op { return c.lease.Guard() }

// Ack ends the claim and removes the item for good. After [ErrLeaseLost] it has
// not, and the item may be delivered again. It ends in [coord.ErrUnknownOutcome]
// if its session ends while it is under way, or if ctx has ended and no server
// answers within a second more. In that case it goes on in the background, and
// calling Ack again waits for the answer.
func (c *Claim) Ack(ctx context.Context) error {
	c.lease.cancel(errAcked)
	settled := awaitWithGrace(ctx, c.lease.removed, releaseGrace)
	switch cause := context.Cause(c.lease.ctx); {
	case !errors.Is(cause, errAcked):
		return failed("ack", c.item, leaseLost(cause))
	case !settled:
		return failed("ack", c.item, unknownBecause(ctx.Err()))
	}
	return failed("ack", c.item, c.ackErr)
}

// Release ends the claim and returns the item to its place in the queue, with
// the errors of [Lease.Release]. After Ack it does nothing, so it can be deferred.
func (c *Claim) Release(ctx context.Context) error {
	c.lease.cancel(errReleased)
	if errors.Is(context.Cause(c.lease.ctx), errAcked) {
		return nil
	}
	return c.lease.Release(ctx)
}

func (c *Claim) guards() []coord.Op {
	return []coord.Op{coord.CheckOp(c.ticket.path, coord.AnyVersion)}
}

// watch compares zxids, since a successor's node has the same name.
func (c *Claim) watch(ctx context.Context) error {
	_, stat, watch, err := c.ticket.session.GetW(ctx, c.taken)
	switch {
	case ignore(err, coord.ErrNoNode) != nil:
		return err
	case stat.Czxid != c.czxid:
		return errNodeDeleted
	}
	<-watch
	return nil
}

// free lets whichever of Ack, Release and a loss came first decide what becomes
// of the item.
func (c *Claim) free(ctx context.Context, reason error) error {
	if errors.Is(reason, errAcked) {
		if c.ackErr = c.finish(ctx); c.ackErr == nil {
			return nil
		}
	}
	return c.giveBack(ctx)
}

func (c *Claim) finish(ctx context.Context) error {
	t := c.ticket
	err := t.redeem(ctx, coord.DeleteOp(c.taken, coord.AnyVersion), coord.DeleteOp(c.item, coord.AnyVersion))
	switch {
	case err == nil:
		c.queue.forget(parentOf(c.item), baseOf(c.item))
	case t.doubt != nil:
	case errors.Is(err, errTicketVoid) || errors.Is(err, coord.ErrNoNode):
		return leaseLost(errNodeDeleted)
	case errors.Is(err, coord.ErrClosed) || t.session.Err() != nil:
		return leaseLost(err)
	}
	return err
}

// giveBack deletes whichever of the claim's nodes are its own, and returns
// [coord.ErrNoNode] if taken was not.
func (c *Claim) giveBack(ctx context.Context) error {
	t, revision := c.ticket, c.queue.child(revisionName)
	verdict := errNodeDeleted
	for {
		reads := t.session.Batch(ctx, coord.GetOp(t.path), coord.GetOp(c.taken), coord.GetOp(revision))
		for _, r := range reads {
			if ignore(r.Err, coord.ErrNoNode) != nil {
				return r.Err
			}
		}
		var ops []coord.Op
		if reads[0].Err == nil {
			ops = append(ops, coord.DeleteOp(t.path, coord.AnyVersion))
		}
		if string(reads[1].Data) == t.id {
			ops, verdict = append(ops, coord.DeleteOp(c.taken, coord.AnyVersion)), nil
		}
		if len(ops) == 0 {
			return verdict
		}
		if reads[2].Err == nil {
			ops = append(ops, touch(revision))
		}
		switch _, err := t.session.Multi(ctx, ops...); {
		case errors.Is(err, coord.ErrNoNode):
			verdict = errNodeDeleted
		case !replyLost(ctx, err):
			return cmp.Or(err, verdict)
		}
	}
}
