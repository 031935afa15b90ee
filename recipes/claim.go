package recipes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

var errAcked = errors.New("item acknowledged")

// A Claim is a consumer's lease on one item of a [Queue]. If it is lost, as
// when the consumer dies or is cut off, the item returns to the queue.
type Claim struct {
	queue *Queue
	item  string
	data  []byte
	// version is that of the item before this delivery. Each raises it by one.
	version int32
	// taken is named after the item, and keeps other consumers off it. The
	// ticket is named after this claim, so unlike taken it can tell this claim
	// from a successor's.
	taken  string
	czxid  int64 // of taken
	ticket *ticket
	lease  *Lease
	ackErr error // read it after lease.removed
}

// An ack is the reason for which an acknowledged claim ends.
type ack struct{ ops []coord.Op }

func (*ack) Error() string { return errAcked.Error() }
func (*ack) Unwrap() error { return errAcked }

// Deliveries is how often the item has been handed to a consumer, this time
// included. It may also count a take that was cut off just before it returned.
func (c *Claim) Deliveries() int { return int(min(uint32(c.version), math.MaxInt32-1)) + 1 }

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
func (c *Claim) Ack(ctx context.Context) error { return c.AckWith(ctx) }

// AckWith is Ack with the caller's own operations in the same transaction, so
// that they apply exactly if the item is removed, and once. If one is refused,
// AckWith returns that error and the item goes back to the queue. Only the first
// call's operations count.
func (c *Claim) AckWith(ctx context.Context, ops ...coord.Op) error {
	ops = slices.Clone(ops)
	for i := range ops {
		ops[i].Data, ops[i].ACL = bytes.Clone(ops[i].Data), slices.Clone(ops[i].ACL) // They can outlive the call.
	}
	c.lease.end(&ack{ops})
	settled := awaitWithGrace(ctx, c.lease.removed, releaseGrace)
	switch cause := context.Cause(c.lease.ctx); {
	case !errors.Is(cause, errAcked):
		return failed("ack", c.item, leaseLost(cause))
	case !settled:
		return failed("ack", c.item, unknownBecause(contextError(ctx, c.lease.session.NewID)))
	}
	return failed("ack", c.item, c.ackErr)
}

// Release ends the claim and returns the item to its place in the queue, with
// the errors of [Lease.Release]. After Ack it does nothing, so it can be deferred.
func (c *Claim) Release(ctx context.Context) error {
	c.lease.end(errReleased)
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
	var a *ack
	if errors.As(reason, &a) {
		guards := c.queue.guards
		if c.ackErr = guards.explain(c.finish(ctx, slices.Concat(guards.ops(), a.ops))); c.ackErr == nil {
			return nil
		}
	}
	return c.giveBack(ctx)
}

// finish removes the item, with riders in the same transaction.
func (c *Claim) finish(ctx context.Context, riders []coord.Op) error {
	t := c.ticket
	t.riders = riders
	err := t.redeem(ctx, coord.DeleteOp(c.taken, coord.AnyVersion), coord.DeleteOp(c.item, coord.AnyVersion))
	switch {
	case err == nil:
		c.tidy(ctx)
	case t.doubt != nil:
	case errors.Is(err, errTicketVoid) || errors.Is(err, coord.ErrNoNode):
		return leaseLost(errNodeDeleted)
	case errors.Is(err, coord.ErrClosed) || t.session.Err() != nil:
		return leaseLost(err)
	}
	return err
}

// tidy removes the item's lane if that may be empty now. Servers sweep it only
// once a minute, and until then every take would have to list it.
func (c *Claim) tidy(ctx context.Context) {
	const finishedByOthers = 8 // So many known items may be gone without our knowing.
	lane := parentOf(c.item)
	c.queue.known.forget(lane, baseOf(c.item))
	if c.queue.known.count(lane) < finishedByOthers {
		ctx, cancel := context.WithTimeout(ctx, cleanUpGrace)
		defer cancel()
		_ = c.ticket.session.Delete(ctx, lane, coord.AnyVersion) // The next survey sees to what this leaves.
	}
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
		default:
			branch.Reached(ctx, "a lost release is looked into")
		}
	}
}
