package lock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
	"github.com/paddock/paddock/internal/handover"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/internal/retry"
	"github.com/paddock/paddock/recipes/internal/await"
	"github.com/paddock/paddock/recipes/internal/errs"
	"github.com/paddock/paddock/recipes/internal/znode"
)

// briefTurn is the time for each holder, in round trips, below which a line moves so fast
// that the lock may be free by the time of an early listing. A wrong guess costs only a write or a round trip.
const briefTurn = 3

// An earlyWaiter is a mutex's contender that lists early. See the package comment.
type earlyWaiter struct {
	lock *Lock
	node *znode.Own
	// list is the latest listing, and wrote is the zxid of the waiter's last write of its node.
	list  coord.Result
	wrote int64
	// isNext means that the predecessor has just won, and may release at once.
	isNext bool
}

// wait creates the node, and returns its token once it holds the lock.
func (w *earlyWaiter) wait(ctx context.Context) (token int64, err error) {
	began := time.Now()
	w.list.Children, w.list.Stat, w.list.Err = w.node.Create(ctx, []byte(w.lock.ID))
	if w.node.Name == "" {
		return 0, w.list.Err
	}
	roundTrip := time.Since(began)
	for token == 0 && err == nil {
		switch ahead, listErr := w.ahead(); {
		case listErr != nil:
			err = listErr
		case len(ahead) == 0:
			return w.list.Stat.Pzxid, w.announce(ctx)
		case !layout.IsEarly(ahead[0].Name):
			err = w.listAfter(ctx, ahead[0])
		case len(ahead) == 1:
			token, err = w.listEarly(ctx, ahead[0], w.isNext)
		default:
			brief := time.Now().Add(time.Duration(len(ahead)-1) * briefTurn * roundTrip)
			if err = znode.AwaitDeletion(ctx, w.node.Session, w.node.Dir, ahead[1].Name); err == nil {
				token, err = w.listEarly(ctx, ahead[0], time.Now().Before(brief))
			}
		}
	}
	return token, err
}

// ahead returns those who are ahead in the latest listing, the nearest first.
func (w *earlyWaiter) ahead() ([]layout.Contender, error) {
	if err := errs.Ignore(w.list.Err, coord.ErrNoNode); err != nil {
		return nil, err
	}
	ahead, err := blockers(w.list.Children, w.node.Name)
	slices.SortFunc(ahead, func(a, b layout.Contender) int { return bySequence(b, a) })
	return ahead, err
}

// listAfter takes step a: it lists once the nearest contender has changed.
func (w *earlyWaiter) listAfter(ctx context.Context, nearest layout.Contender) error {
	gone, err := znode.AwaitChange(ctx, w.node.Session, w.node.Dir, nearest.Name)
	if err == nil {
		w.keep(ctx, w.node.Session.Batch(ctx, w.listOps(gone)...))
	}
	return err
}

// listEarly takes steps b and c. It returns a token, or zero if the latest listing must decide.
func (w *earlyWaiter) listEarly(ctx context.Context, nearest layout.Contender, mayWin bool) (int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	asking, agreed := handover.EndAtReconnect.Ask(ctx)
	// The watch on its own node comes last, so that its own write does not fire it.
	watchNearest, watchOwn := coord.GetOp(znode.Join(w.node.Dir, nearest.Name)).Watched(), coord.GetOp(w.node.Path()).Watched()
	results := w.node.Session.Batch(asking, slices.Concat([]coord.Op{watchNearest}, w.listOps(mayWin), []coord.Op{watchOwn})...)
	other, own := &results[0], &results[len(results)-1]
	w.keep(ctx, results[1:len(results)-1])
	switch ahead, err := w.ahead(); {
	case err != nil || len(ahead) != 1 || ahead[0] != nearest:
		return 0, err
	case other.Err != nil || own.Err != nil || !agreed(): // As when an access list hides a node.
		return 0, w.listAfter(ctx, nearest)
	}
	switch event := <-other.Watch; {
	case event.Type == coord.EventDataChanged:
		branch.Reached(ctx, "a predecessor has taken a later token")
		w.isNext = true
		return 0, nil
	case event.Type != coord.EventDeleted || await.IsClosed(own.Watch):
		return 0, nil
	}
	branch.Reached(ctx, "a deletion grants")
	return max(w.list.Stat.Pzxid, other.Stat.Mzxid), nil
}

// listOps returns a listing. If that may win, the write of step d follows in the same round trip.
func (w *earlyWaiter) listOps(mayWin bool) []coord.Op {
	if mayWin {
		return []coord.Op{coord.ChildrenOp(w.node.Dir), coord.SetOp(w.node.Path(), []byte(w.lock.ID), coord.AnyVersion)}
	}
	return []coord.Op{coord.ChildrenOp(w.node.Dir)}
}

// keep takes the results of listOps.
func (w *earlyWaiter) keep(ctx context.Context, results []coord.Result) {
	if w.list = results[0]; len(results) > 1 {
		w.wrote = results[1].Stat.Mzxid // It is zero if the write has failed.
	}
	if errors.Is(w.list.Err, coord.ErrAborted) { // The write's reply was lost.
		w.list = w.node.Session.Batch(ctx, coord.ChildrenOp(w.node.Dir))[0]
	}
}

// isFollowed reports whether the latest listing has another early contender.
func (w *earlyWaiter) isFollowed() bool {
	return slices.ContainsFunc(w.list.Children, func(name string) bool { return name != w.node.Name && layout.IsEarly(name) })
}

// announce takes step d, for a waiter that has won on the latest listing. While the servers
// refuse writes for a time, as at a quota, the waiter keeps its place and waits.
func (w *earlyWaiter) announce(ctx context.Context) error {
	if w.wrote > w.list.Stat.Pzxid || !w.isFollowed() {
		return nil
	}
	branch.Reached(ctx, "a winner writes its node")
	for {
		_, err := w.node.Session.Set(retry.UntilMended(ctx), w.node.Path(), []byte(w.lock.ID), coord.AnyVersion)
		switch {
		case errors.Is(err, coord.ErrNoAuth) && !coord.IsTemporary(err): // An operator has changed its access list.
			w.lock.writeRefused.Store(true)
			return errNodeGone
		case errors.Is(err, coord.ErrNoNode):
			return errNodeGone
		case !errs.ReplyLost(ctx, err):
			return err
		}
	}
}
