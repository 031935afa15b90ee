package recipes

import (
	"context"
	"errors"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// A ticket is an ephemeral node, dir/_c_<id>-<marker>, that is good for one
// transaction: the transaction deletes it. That can therefore be sent again
// after a lost reply, and applies at most once. Nothing is left to clean up
// after a success, and a crash leaves only what the session takes with it.
type ticket struct {
	session coord.Session
	id      string
	path    string
	// riders are the caller's own operations, which go with the transaction.
	riders []coord.Op
	// standing says that the node may exist, and doubt that a transaction may
	// have applied.
	standing bool
	doubt    error
}

// errTicketVoid means that somebody deleted a ticket, as DeleteAll would.
var errTicketVoid = errors.New("the ticket was deleted")

// withTicket runs attempt with a ticket yet to be issued, and again with a new
// one for as long as tickets are lost unused. Its error wraps
// [coord.ErrUnknownOutcome] only if the transaction itself is in doubt.
func withTicket(ctx context.Context, c coord.Coordinator, dir, marker string, attempt func(*ticket) error) error {
	var doubt error
	_, err := onSession(ctx, c, func(s coord.Session) (struct{}, error) {
		for {
			t, err := newTicket(ctx, s, dir, marker)
			if err != nil {
				return struct{}{}, err
			}
			err = t.lendTo(ctx, attempt)
			if doubt = t.doubt; doubt != nil {
				return struct{}{}, nil // Another session could only apply it twice.
			}
			if !errors.Is(err, errTicketVoid) {
				return struct{}{}, withoutDoubt(ctx, err)
			}
		}
	})
	if doubt != nil {
		return doubt
	}
	return err
}

func newTicket(ctx context.Context, s coord.Session, dir, marker string) (*ticket, error) {
	id, err := s.NewID(ctx)
	if err != nil {
		return nil, err
	}
	return &ticket{session: s, id: id, path: join(dir, attemptName(id, marker))}, nil
}

// issue creates the ticket, with missing parents in the given mode. The reads
// share its round trip, and since they follow a write they are not stale.
func (t *ticket) issue(ctx context.Context, parents coord.Mode, reads ...coord.Op) ([]coord.Result, error) {
	ops := append([]coord.Op{coord.CreateOp(t.path, []byte{}, coord.Ephemeral)}, reads...)
	for {
		results := t.session.Batch(ctx, ops...)
		err := ignore(results[0].Err, coord.ErrNodeExists)
		t.standing = t.standing || err == nil || errors.Is(err, coord.ErrUnknownOutcome)
		switch {
		case replyLost(ctx, err):
			branch.Reached(ctx, "a ticket is issued again")
		case errors.Is(err, coord.ErrNoNode):
			if err := makeDir(ctx, t.session, parentOf(t.path), parents); err != nil {
				return nil, err
			}
		default:
			return results[1:], err
		}
	}
}

// redeem applies ops and deletes the ticket, atomically and at most once. If
// one of ops is refused, the ticket is still good.
func (t *ticket) redeem(ctx context.Context, ops ...coord.Op) error {
	ops = slices.Concat([]coord.Op{coord.DeleteOp(t.path, coord.AnyVersion)}, t.riders, ops)
	for {
		results, err := t.session.Multi(ctx, ops...)
		used := refusedAt(results) == 0 && errors.Is(err, coord.ErrNoNode)
		switch {
		case used && t.doubt != nil:
			branch.Reached(ctx, "a ticket shows that a lost write applied")
			fallthrough
		case err == nil:
			t.standing, t.doubt = false, nil
			return nil
		case used:
			t.standing = false
			return errTicketVoid
		case refusedAt(results) > 0:
			t.doubt = nil // The ticket was there, so no earlier try applied.
			if at := refusedAt(results); at <= len(t.riders) {
				return &riderError{at - 1, err}
			}
			return err
		case errors.Is(err, coord.ErrUnknownOutcome):
			t.doubt = err // If ctx has ended, the next try says so.
		case t.doubt != nil:
			branch.Reached(ctx, "a write stays in doubt")
			t.doubt = unknownBecause(err)
			return t.doubt
		default:
			return err
		}
	}
}

// redeemIn is redeem for ops that can lack only the container dir.
func (t *ticket) redeemIn(ctx context.Context, dir string, ops ...coord.Op) error {
	for {
		if err := t.redeem(ctx, ops...); t.doubt != nil || !errors.Is(err, coord.ErrNoNode) {
			return err
		}
		if err := makeDir(ctx, t.session, dir, coord.Container); err != nil {
			return err
		}
	}
}

// A riderError says that one of a ticket's riders was refused. It does not
// unwrap, so that no recipe takes the refusal for one of its own and tries again.
type riderError struct {
	index int
	err   error
}

func (e *riderError) Error() string { return e.err.Error() }

// uncover returns the refusal behind a riderError, and any other error as it is.
func uncover(err error) error {
	if rider := (*riderError)(nil); errors.As(err, &rider) {
		return rider.err
	}
	return err
}

// lendTo deletes the ticket if attempt leaves it unused, even by a panic in
// the user's code.
func (t *ticket) lendTo(ctx context.Context, attempt func(*ticket) error) error {
	defer func() {
		if t.standing {
			branch.Reached(ctx, "an unused ticket is deleted")
			// If this fails, the node goes with its session.
			_ = cleanUp(ctx, func(ctx context.Context) error { return deleteOwn(ctx, t.session, t.path) })
		}
	}()
	return attempt(t)
}

// refusedAt returns the index of the operation at fault in a Multi, or -1.
func refusedAt(results []coord.Result) int {
	return slices.IndexFunc(results, func(r coord.Result) bool {
		return r.Err != nil && !errors.Is(r.Err, coord.ErrAborted)
	})
}
