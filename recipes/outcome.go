package recipes

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// ErrMalformed means that a node holds data that the recipe cannot decode. The
// node is left as it was.
var ErrMalformed = errors.New("malformed data")

// failed names the call and the recipe's path in err, unless that is nil.
func failed(call, path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %.256q: %w", call, path, err)
}

// ignore returns err unless it is target.
func ignore(err, target error) error {
	if errors.Is(err, target) {
		return nil
	}
	return err
}

// replyLost reports whether a write's outcome is unknown while the caller can
// still find out. Looping on it does not spin: the next request waits for the
// reconnect, or fails for good on a session that has ended.
func replyLost(ctx context.Context, err error) bool {
	return errors.Is(err, coord.ErrUnknownOutcome) && ctx.Err() == nil
}

// cutShort adds ctx's error to a lost reply that only the end of ctx has left unsettled.
func cutShort(ctx context.Context, err error) error {
	if ended := ctx.Err(); errors.Is(err, coord.ErrUnknownOutcome) && ended != nil && !errors.Is(err, ended) {
		return fmt.Errorf("%w, and then: %w", err, ended)
	}
	return err
}

// onSession runs attempt on the current session, and again on the next one
// each time that it fails because its session expired.
func onSession[T any](ctx context.Context, c coord.Coordinator, attempt func(coord.Session) (T, error)) (T, error) {
	for {
		s, err := c.Session(ctx)
		if err != nil {
			var zero T
			return zero, err
		}
		v, err := attempt(s)
		if !errors.Is(err, coord.ErrSessionExpired) || s.Err() == nil {
			return v, err
		}
		branch.Reached(ctx, "a call goes on in a new session")
	}
}

// atLeastOne checks an argument that counts something.
func atLeastOne[N int | int64](what string, n N) error {
	if n < 1 {
		return fmt.Errorf("%w: %s is %d, and must be at least 1", coord.ErrInvalid, what, n)
	}
	return nil
}

// unknownBecause says that a write may have happened, and why nobody can tell.
func unknownBecause(reason error) error {
	return fmt.Errorf("%w: %w", coord.ErrUnknownOutcome, reason)
}

// withoutDoubt is for the errors of bookkeeping. One that was cut short by ctx
// must not suggest that the caller's own write may have happened.
func withoutDoubt(ctx context.Context, err error) error {
	if errors.Is(err, coord.ErrUnknownOutcome) && ctx.Err() != nil {
		return contextPart(err, ctx.Err())
	}
	return err
}

// contextPart returns the most that err says of ended without saying that an outcome is unknown.
func contextPart(err, ended error) error {
	if !errors.Is(err, coord.ErrUnknownOutcome) {
		return err
	}
	parts := []error{errors.Unwrap(err)}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		parts = joined.Unwrap()
	}
	for _, part := range parts {
		if errors.Is(part, ended) {
			return contextPart(part, ended)
		}
	}
	return ended
}

// contextError is ctx.Err(), with the last connection failure if time has run
// out. A client adds that to the error of any call, such as ask, on such a context.
func contextError[T any](ctx context.Context, ask func(context.Context) (T, error)) error {
	if errors.Is(causeOf(ctx), context.DeadlineExceeded) {
		if _, err := ask(ctx); errors.Is(err, ctx.Err()) {
			return err
		}
	}
	return ctx.Err()
}

// readFresh makes a read that sees every write completed before the call. An
// empty transaction goes first, since a deposed leader answers a sync too.
func readFresh(ctx context.Context, t coord.Tree, read coord.Op) coord.Result {
	if err := coord.ValidatePath(read.Path); err != nil {
		return coord.Result{Err: err}
	}
	for {
		results := t.Batch(ctx, coord.MultiOp(), read)
		switch err := results[0].Err; {
		case err == nil:
			return results[1]
		case !replyLost(ctx, err):
			return coord.Result{Err: withoutDoubt(ctx, err)}
		}
		branch.Reached(ctx, "a fresh read starts over")
	}
}

// seededBy returns a generator that replays when id, from Session.NewID, does.
func seededBy(id string) *rand.Rand {
	h := fnv.New64a()
	_, _ = h.Write([]byte(id)) // It never fails.
	return rand.New(rand.NewPCG(h.Sum64(), h.Sum64()))
}
