package recipes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// delayedName is the directory of the items that are not due yet. It is no lane,
// so a consumer that knows nothing of it leaves them alone.
const delayedName = "delayed"

// delayedItem matches <due>-<priority>-<id>, with the time in Unix milliseconds.
var delayedItem = regexp.MustCompile(`^[0-9]{16}-[0-9]{3}-[0-9a-f-]{36}$`)

// latestDue is far enough for "never", and fits the name.
var latestDue = time.UnixMilli(1e16 - 2)

// PutAt is Put for an item that nobody takes before due, by the consumers' clocks.
// The first to find it due moves it to the back of its priority.
func (q *Queue) PutAt(ctx context.Context, data []byte, priority int, due time.Time) error {
	if !due.After(time.Now()) {
		return q.Put(ctx, data, priority)
	}
	if due.After(latestDue) {
		due = latestDue
	}
	err := cmp.Or(q.invalid, validatePriority(priority))
	if err == nil {
		millis := due.Add(time.Millisecond - 1).UnixMilli()
		err = q.guards.explain(q.putDelayed(ctx, stored(data), fmt.Sprintf("%016d-%03d-", millis, priority)))
	}
	return failed("put in queue", q.path, err)
}

func (q *Queue) putDelayed(ctx context.Context, data []byte, prefix string) error {
	dir := q.child(delayedName)
	// The padding makes this transaction larger than the one that will move the
	// item, so that an item which is too large for that is refused now.
	padding := []coord.Op{coord.SetOp(dir, make([]byte, 1024), coord.AnyVersion), touch(dir), touch(dir)}
	return withTicket(ctx, q.client, q.path, "put", func(t *ticket) error {
		t.riders = q.guards.ops()
		if _, err := t.issue(ctx, persistent); err != nil {
			return err
		}
		return t.redeemIn(ctx, dir, append(padding, coord.CreateOp(join(dir, prefix+t.id), data))...)
	})
}

func delayedAmong(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !delayedItem.MatchString(name) })
}

func dueOf(delayed string) time.Time {
	millis, _ := strconv.ParseInt(delayed[:16], 10, 64) // delayedItem has checked it.
	return time.UnixMilli(millis)
}

func isDue(delayed string) bool { return !dueOf(delayed).After(time.Now()) }

// listDelayed returns the delayed items, soonest first, given the children of the
// queue's path. It lists them only if they have changed.
func (q *Queue) listDelayed(ctx context.Context, s coord.Session, names []string) ([]string, error) {
	if _, found := slices.BinarySearch(names, delayedName); !found {
		return nil, nil
	}
	_, stat, err := s.Exists(ctx, q.child(delayedName))
	if err != nil || stat.NumChildren == 0 {
		return nil, err
	}
	if delayed, current := q.known.delayedAsOf(stat.Pzxid); current {
		return delayed, nil
	}
	if names, stat, err = s.Children(ctx, q.child(delayedName)); err != nil {
		return nil, ignore(err, coord.ErrNoNode)
	}
	delayed := delayedAmong(names)
	q.known.rememberDelayed(delayed, stat.Pzxid)
	return delayed, nil
}

// promote moves the items that are due to their lanes. Each is deleted in the
// transaction that puts it, so only one consumer succeeds. A loser that can wait
// leaves the rest to the winner, or they would all race for every item.
func (q *Queue) promote(ctx context.Context, s coord.Session, delayed []string, p patience) error {
	for _, name := range delayed {
		if !isDue(name) {
			break
		}
		path := join(q.child(delayedName), name)
		priority, _ := strconv.Atoi(name[17:20]) // delayedItem has checked it.
		data, _, err := s.Get(ctx, path)
		if err == nil {
			err = q.put(ctx, stored(data), priority, []coord.Op{coord.DeleteOp(path, coord.AnyVersion)})
		}
		if err = uncover(err); replyLost(ctx, err) {
			return nil
		} else if errors.Is(err, coord.ErrNoNode) {
			branch.Reached(ctx, "another has moved a due item")
			if p == waitInLine {
				return nil
			}
		} else if err != nil {
			return err
		}
	}
	return nil
}
