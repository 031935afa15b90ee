package recipes

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
)

// Take waits for an item and claims it. The caller must Ack or Release the claim.
// ctx bounds only the wait: the claim outlives it.
func (q *Queue) Take(ctx context.Context) (*Claim, error) {
	if err := coord.ValidatePath(q.path); err != nil {
		return nil, failed("take from queue", q.path, err)
	}
	claim, err := onSession(ctx, q.client, func(s coord.Session) (*Claim, error) {
		for {
			if claim, err := q.look(ctx, s); claim != nil || err != nil {
				return claim, err
			}
		}
	})
	return claim, failed("take from queue", q.path, withoutDoubt(ctx, err))
}

// A survey is one pass over a queue, from its best lane to its worst.
type survey struct {
	queue   *Queue
	session coord.Session
	// names are the children of the queue's path, sorted: lanes, and claims.
	names []string
	// unchanged fails a claim if a better item has appeared since the survey
	// began. That also makes up for reads that were stale.
	unchanged []coord.Op
}

// errOutdated means that a survey must start over.
var errOutdated = errors.New("the queue has changed")

// look claims the best item, or waits until there may be one and returns nil.
func (q *Queue) look(ctx context.Context, s coord.Session) (*Claim, error) {
	watchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	revisionPath := q.child(revisionName)
	reads := s.Batch(watchCtx, coord.GetOp(revisionPath), coord.ChildrenOp(q.path).Watched())
	revision, list := &reads[0], &reads[1]
	if err := cmp.Or(revision.Err, list.Err); errors.Is(err, coord.ErrNoNode) {
		return nil, makeDir(ctx, s, revisionPath, persistent)
	} else if err != nil {
		return nil, err
	}
	v := &survey{q, s, list.Children, checkAt(revisionPath, revision.Stat.Version)}
	for _, name := range list.Children {
		if !isLane(name) {
			continue
		}
		if claim, err := v.search(ctx, q.child(name)); claim != nil || err != nil {
			return claim, ignore(err, errOutdated)
		}
	}
	<-list.Watch
	return nil, nil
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
	v.queue.remember(lane, itemsAmong(names))
	if claim, err := v.claimKnown(ctx, lane); claim != nil || err != nil || swept {
		return claim, err
	}
	if slices.ContainsFunc(itemsAmong(names), v.isFree) {
		return nil, errOutdated // The listing was dropped or replaced before its end.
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
		next := v.queue.oldest(lane, 1, v.isFree)
		if len(next) == 0 {
			return nil, nil
		}
		claim, err := v.queue.claim(ctx, v.session, join(lane, next[0]), v.unchanged)
		switch {
		case errors.Is(err, errItemGone):
			v.queue.forget(lane, next...)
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
	for n := 4; v.queue.countKnown(lane) > n*namesPerRequest; n *= 2 {
		items := v.queue.oldest(lane, n, v.isFree)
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
		v.queue.forget(lane, gone...)
		if len(gone) < n {
			return nil
		}
	}
	v.queue.remember(lane, nil)
	return nil
}

func (q *Queue) remember(lane string, items []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.known[lane] = items
}

func (q *Queue) countKnown(lane string) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.known[lane])
}

// oldest returns up to n known items that match.
func (q *Queue) oldest(lane string, n int, match func(string) bool) []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	var items []string
	for _, item := range q.known[lane] {
		if len(items) == n {
			break
		}
		if match(item) {
			items = append(items, item)
		}
	}
	return items
}

// forget closes the gaps from the front, where items are taken, so that its
// cost does not grow with the backlog.
func (q *Queue) forget(lane string, items ...string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, item := range items {
		known := q.known[lane]
		if i := slices.Index(known, item); i >= 0 {
			copy(known[1:i+1], known[:i])
			known[0], q.known[lane] = "", known[1:]
		}
	}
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
