package recipes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
)

// ErrEmpty means that a [Queue] has no item that is due and unclaimed.
var ErrEmpty = errors.New("no item to take")

// Take waits for an item and claims it. The caller must Ack or Release the claim.
// ctx bounds only the wait: the claim outlives it.
func (q *Queue) Take(ctx context.Context) (*Claim, error) { return q.take(ctx, waitInLine) }

// TryTake is Take that fails with [ErrEmpty] rather than wait for an item. It
// does wait for a connection.
func (q *Queue) TryTake(ctx context.Context) (*Claim, error) { return q.take(ctx, tryOnce) }

func (q *Queue) take(ctx context.Context, p patience) (*Claim, error) {
	if q.invalid != nil {
		return nil, failed("take from queue", q.path, q.invalid)
	}
	w := beginWait(q.client, "Queue", q.path)
	claim, err := onSession(ctx, q.client, func(s coord.Session) (*Claim, error) {
		t := &taker{queue: q, session: s, wait: w, patience: p}
		if p == waitInLine {
			t.idle = &idler{queue: q, session: s}
			defer t.idle.leave(ctx)
		} else if r := readFresh(ctx, s, coord.ExistsOp(q.path)); r.Err != nil { // A lagging server may look empty.
			return nil, r.Err
		}
		for {
			if claim, err := t.look(ctx); claim != nil || err != nil {
				return claim, err
			}
		}
	})
	err = withoutDoubt(ctx, err)
	w.failed(ctx, err)
	return claim, failed("take from queue", q.path, err)
}

// A taker is one call of Take or TryTake, on one session.
type taker struct {
	queue    *Queue
	session  coord.Session
	wait     *wait
	patience patience
	idle     *idler // nil for TryTake
	// promoted makes the next look pass over delayed items, so that a stream of
	// them cannot keep it from claiming.
	promoted bool
	// stuck is why they could not be moved. It waits until nothing else is left to
	// take, since taking may be the cure, as it is for a full quota.
	stuck error
}

// A survey is one pass over a queue, from its best lane to its worst.
type survey struct {
	*taker
	// names are the children of the queue's path, sorted: lanes, and claims.
	names []string
	// unchanged fails a claim if a better item has appeared since the survey
	// began. That also makes up for reads that were stale.
	unchanged []coord.Op
}

// errOutdated means that a survey must start over.
var errOutdated = errors.New("the queue has changed")

// look claims the best item, or waits until there may be one and returns nil.
func (t *taker) look(ctx context.Context) (*Claim, error) {
	watchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	q, s := t.queue, t.session
	revisionPath, children := q.child(revisionName), coord.ChildrenOp(q.path)
	children.Watch = t.idle != nil && t.idle.isFirst()
	reads := s.Batch(watchCtx, coord.GetOp(revisionPath), children)
	revision, list := &reads[0], &reads[1]
	if err := cmp.Or(revision.Err, list.Err); errors.Is(err, coord.ErrNoNode) {
		return nil, makeDir(ctx, s, revisionPath, persistent)
	} else if err != nil {
		return nil, err
	}
	delayed, err := q.listDelayed(ctx, s, list.Children)
	if err != nil {
		return nil, err
	}
	if t.promoted = !t.promoted && len(delayed) > 0 && isDue(delayed[0]); t.promoted {
		t.stuck = q.promote(ctx, s, delayed, t.patience)
		return nil, nil
	}
	v := &survey{t, list.Children, checkAt(revisionPath, revision.Stat.Version)}
	for _, name := range list.Children {
		if !isLane(name) {
			continue
		}
		if claim, err := v.search(ctx, q.child(name)); claim != nil || err != nil {
			return claim, ignore(err, errOutdated)
		}
	}
	if t.stuck != nil || t.idle == nil {
		return nil, cmp.Or(t.stuck, ErrEmpty)
	}
	return nil, t.idle.wait(ctx, list.Watch, delayed)
}

// search claims the oldest free item of a lane, if there is one. It lists the
// lane only when it has run out of known items.
func (v *survey) search(ctx context.Context, lane string) (*Claim, error) {
	if claim, err := v.claimKnown(ctx, lane); claim != nil || err != nil {
		return claim, err
	}
	names, stat, err := v.session.Children(ctx, lane)
	if ignore(err, coord.ErrNoNode) != nil {
		return nil, err
	}
	swept := err != nil
	v.queue.known.remember(lane, itemsAmong(names))
	if claim, err := v.claimKnown(ctx, lane); claim != nil || err != nil || swept {
		return claim, err
	}
	if slices.ContainsFunc(itemsAmong(names), v.isFree) {
		return nil, errOutdated // The listing was dropped or replaced before its end.
	}
	// An empty lane would cost every take a listing. Making it again fails this
	// survey's claim, as a put in it would have.
	if len(names) == 0 && v.session.Delete(ctx, lane, coord.AnyVersion) == nil {
		return nil, nil
	}
	v.unchanged = append(v.unchanged, checkAt(lane, stat.Version)...)
	return nil, nil
}

func (v *survey) isFree(item string) bool {
	_, taken := slices.BinarySearch(v.names, takenPrefix+item)
	return !taken
}

// passOver keeps the survey from trying an item again.
func (v *survey) passOver(item string) {
	i, _ := slices.BinarySearch(v.names, takenPrefix+item)
	v.names = slices.Insert(slices.Clip(v.names), i, takenPrefix+item)
}

func (v *survey) claimKnown(ctx context.Context, lane string) (*Claim, error) {
	for {
		next := v.queue.known.oldest(lane, 1, v.isFree)
		if len(next) == 0 {
			return nil, nil
		}
		claim, err := v.claim(ctx, join(lane, next[0]))
		switch {
		case errors.Is(err, errItemGone):
			v.queue.known.forget(lane, next...)
			if err := v.skipFinished(ctx, lane); err != nil {
				return nil, err
			}
		case !errors.Is(err, errItemTaken):
			return claim, err
		}
		v.passOver(next[0])
	}
}

// skipFinished forgets the known items that other consumers have finished. It
// asks about more and more of them at once, unless a listing would be cheaper.
func (v *survey) skipFinished(ctx context.Context, lane string) error {
	const namesPerRequest = 16 // About what a request costs, in names listed.
	for n := 4; v.queue.known.count(lane) > n*namesPerRequest; n *= 2 {
		items := v.queue.known.oldest(lane, n, v.isFree)
		probes := make([]coord.Op, len(items))
		for i, item := range items {
			probes[i] = coord.ExistsOp(join(lane, item))
		}
		var gone []string
		for i, r := range v.session.Batch(ctx, probes...) {
			if r.Err != nil {
				return r.Err
			}
			if !r.Exists {
				gone = append(gone, items[i])
			}
		}
		v.queue.known.forget(lane, gone...)
		if len(gone) < n {
			return nil
		}
	}
	v.queue.known.remember(lane, nil)
	return nil
}

func isLane(name string) bool {
	priority, ok := strings.CutPrefix(name, lanePrefix)
	return ok && len(priority) == 3 && allDigits(priority)
}

// itemsAmong returns the names of the form _c_<id>-item-<sequence>, oldest first.
func itemsAmong(names []string) []string {
	const start = len(attemptPrefix) + idLength + len("-"+itemMarker)
	var items []string
	for _, name := range names {
		if len(name) == start+10 && strings.HasPrefix(name, attemptPrefix) &&
			strings.HasSuffix(name[:start], "-"+itemMarker) && allDigits(name[start:]) {
			items = append(items, name)
		}
	}
	slices.SortFunc(items, func(a, b string) int { return strings.Compare(a[start:], b[start:]) })
	return items
}

// idLength is that of a UUID, and so of Session.NewID.
const idLength = 36

func allDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }
