package recipes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// ErrLeaseLost means that a lease ended, or may have, before it was released.
// It comes joined with the reason.
var ErrLeaseLost = errors.New("lease lost")

var (
	errReleased    = errors.New("lease released")
	errNodeDeleted = fmt.Errorf("its node was deleted: %w", coord.ErrNoNode)
)

// watchAfter is how long a lease goes without a watch on its node. A shorter
// hold saves that request, and learns of a deletion from Release.
const watchAfter = 5*time.Millisecond + offBeat

// A Lease is one tenure of a lock, a permit or leadership. It lasts until it
// is released or lost, whatever becomes of the context that acquired it.
//
// No clock can stop a stalled process from acting after its lease has ended.
// Protect writes to the ensemble with Guard, and writes elsewhere with Token.
type Lease struct {
	grant
	ctx    context.Context
	cancel context.CancelCauseFunc

	removed   chan struct{} // closed once removeErr is set
	removeErr error
}

// A grant is what a recipe makes a lease of.
type grant struct {
	path    string
	session coord.Session
	token   int64
	held    holding
	// watchdog belongs to a [HeartbeatLatch]. Other leases have none.
	watchdog *watchdog
}

// A holding is the nodes that stand for a lease: a contender's, a claim's, or
// those of a set of locks.
type holding interface {
	// guards checks each node that keeps a successor out, starting with the one
	// that free removes first.
	guards() []coord.Op
	// watch waits until it is worth looking at the nodes again, or returns why
	// they are lost.
	watch(ctx context.Context) error
	// free removes the nodes of a lease that has ended for the given reason.
	// [coord.ErrNoNode] means that another had deleted one.
	free(ctx context.Context, reason error) error
}

// start takes over the grant's nodes, unless it fails.
func (g grant) start(ctx context.Context, w *wait) (*Lease, error) {
	alive, err := g.session.Alive(ctx)
	if err != nil {
		return nil, err
	}
	return g.startUnder(ctx, alive, w), nil
}

// startLost is start for nodes that are no longer the caller's.
func (g grant) startLost(ctx context.Context, w *wait) *Lease {
	lost, cancel := context.WithCancelCause(context.Background())
	cancel(errNodeDeleted)
	return g.startUnder(ctx, lost, w)
}

func (g grant) startUnder(ctx, alive context.Context, w *wait) *Lease {
	detached := context.WithoutCancel(ctx)
	l := &Lease{grant: g, removed: make(chan struct{})}
	l.ctx, l.cancel = withCheck(withValues{alive, detached}, func() error {
		if err := causeOf(alive); err != nil {
			return err
		}
		return g.watchdog.check()
	})
	g.watchdog.start(l.cancel)
	go l.keep(detached, w.granted(detached))
	return l
}

// Context returns a context that ends when the lease does, with the values of
// the one that acquired it. [context.Cause] gives the reason.
//
// It ends before a successor can exist, unless an operator deletes the node or
// expires the session. Then it ends as soon as the client hears of that.
//
// Its Err and Done read the clock, so they are right at once when the process
// has been stopped or the machine suspended. A context derived from it does
// not: that ends when a timer has run, or when somebody looks at this one.
func (l *Lease) Context() context.Context { return l.ctx }

// Token returns the fencing token. It is greater than that of every lease on
// the same path that had to end before this one could begin, even if the path
// was deleted and made again in between. Send it with each write to an outside
// store, and have the store refuse a token below the highest that it has seen.
//
// Tokens start over on an ensemble that is rebuilt without its data.
func (l *Lease) Token() int64 { return l.token }

// Guard returns an operation that makes a Multi fail with [coord.ErrNoNode]
// once the lease's node is gone, and so whenever a successor can exist. The
// Multi's result for this operation tells that from another missing node.
func (l *Lease) Guard() coord.Op { return l.held.guards()[0] }

// Guards returns a guard for each lock of a [MultiMutex]. Guard is one of them,
// so unlike these it can miss an operator's deletion of another lock's node. Any
// other lease has only that one.
func (l *Lease) Guards() []coord.Op { return l.held.guards() }

// Release ends the lease's context and then deletes its node. It returns nil
// if the lease was held until now, and [ErrLeaseLost] if it may not have been.
//
// It may be called again, and with a context that has ended. Once ctx has
// ended it waits at most a second more for a server. Without an answer it
// cannot vouch for the lease, and the deletion goes on in the background.
func (l *Lease) Release(ctx context.Context) error {
	l.end(errReleased)
	removed := awaitWithGrace(ctx, l.removed, releaseGrace)
	reason := ignore(context.Cause(l.ctx), errReleased)
	switch {
	case reason != nil:
	case !removed:
		reason = fmt.Errorf("no server answered in time: %w", contextError(ctx, l.session.NewID))
	case errors.Is(l.removeErr, coord.ErrNoNode):
		reason = errNodeDeleted
	case l.removeErr != nil && l.session.Err() != nil:
		reason = l.session.Err()
	case errors.Is(l.removeErr, coord.ErrClosed):
		reason = coord.ErrClosed
	default:
		return failed("release", l.path, l.removeErr)
	}
	return failed("release", l.path, leaseLost(reason))
}

// end is the holder's cancel, which an overdue lease must forestall.
func (l *Lease) end(reason error) {
	if l.ctx.Err() == nil {
		l.cancel(reason)
	}
}

func leaseLost(reason error) error { return fmt.Errorf("%w: %w", ErrLeaseLost, reason) }

// keep is the only goroutine that touches the nodes, so a loss and a Release
// cannot race to delete them. A lost lease deletes its nodes too: a session that
// was in doubt can recover, and they would then block everyone for good.
func (l *Lease) keep(detached context.Context, ended func(reason error)) {
	defer close(l.removed)
	l.watch()
	l.awaitDerived()
	l.watchdog.stop()
	reason := context.Cause(l.ctx)
	ended(reason)
	l.removeErr = l.held.free(detached, reason)
	if l.removeErr == nil && errors.Is(reason, coord.ErrSessionInDoubt) {
		branch.Reached(detached, "a lost lease frees its nodes")
	}
}

// awaitDerived waits, for a lease that has ended, until the contexts derived from
// it have too. Done is closed before they are cancelled, so a node deleted at once
// could let a successor in on work that is still live. A second cancel changes
// nothing, but waits for the first to finish. Package context does not promise
// that, so TestSecondCancelWaitsForTheFirst pins it.
func (l *Lease) awaitDerived() { l.cancel(nil) }

// watch returns once the lease has ended, and ends it if a node goes.
func (l *Lease) watch() {
	sleep(l.ctx, watchAfter)
	for l.ctx.Err() == nil {
		switch err := l.held.watch(l.ctx); {
		case l.session.Err() != nil:
			<-l.ctx.Done() // The session supplies the cause.
		case err != nil:
			l.cancel(err)
		}
	}
}
