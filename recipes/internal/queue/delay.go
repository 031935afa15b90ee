package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/internal/retry"
	"github.com/paddock/paddock/recipes/internal/errs"
	"github.com/paddock/paddock/recipes/internal/lock"
	"github.com/paddock/paddock/recipes/internal/ticket"
	"github.com/paddock/paddock/recipes/internal/znode"
)

// mustDelay reports whether an item goes among the delayed ones. It does if it is not
// due yet, and also if it would overtake one for the same moment that is still there.
func (q *Queue) mustDelay(ctx context.Context, priority int, due time.Time) (bool, error) {
	if early := due.After(time.Now()); early || due.IsZero() {
		return early, nil
	}
	prefix := layout.DelayedPrefix(due, priority)
	return retry.OnSession(ctx, q.Client, func(s coord.Session) (bool, error) {
		if r := znode.ReadFresh(ctx, s, coord.ExistsOp(q.child(layout.Delayed))); r.Stat.NumChildren == 0 {
			return false, errs.Ignore(r.Err, coord.ErrNoAuth) // A producer need not be allowed to read.
		}
		delayed, err := q.delayed.list(ctx, s)
		at, _ := slices.BinarySearch(delayed, prefix)
		return at < len(delayed) && strings.HasPrefix(delayed[at], prefix), errs.Ignore(err, coord.ErrNoAuth)
	})
}

// putDelayed stores an item among the delayed ones. Its name has the Pzxid of the queue's path,
// which every put raises, so items for one moment sort in the order of their puts. Rivals can
// read the same one, so a hash of the id keeps the name unique. A key takes the hash's place,
// so a put with one creates a ticket and uses the zxid of that.
func (q *Queue) putDelayed(ctx context.Context, e *entry, due time.Time) error {
	dir, prefix := q.child(layout.Delayed), layout.DelayedPrefix(due, e.priority)
	spares := q.spares
	if e.key != "" {
		spares = nil
	}
	return ticket.Do(ctx, q.Client, q.Path, layout.PutTicket, spares, func(t *ticket.Ticket) error {
		clock, id := q.Path, layout.Scrambled(t.ID)
		if e.key != "" {
			clock, id = t.Path, e.tag.On(t.ID)
		}
		for {
			reads, err := t.Issue(ctx, znode.Persistent, coord.ExistsOp(clock))
			if err == nil {
				err = errs.Ignore(reads[0].Err, coord.ErrNoAuth)
			}
			if err != nil {
				return err
			}
			path := znode.Join(dir, prefix+id)
			if reads[0].Exists {
				path = znode.Join(dir, layout.DelayedItem(prefix, reads[0].Stat.Pzxid, id))
			}
			if err := q.redeem(ctx, t, e, path, createDelayed(path, e.data)); !outraced(t, err) {
				return err
			}
			if err := znode.MakeDir(ctx, t.Session, dir, coord.Container); err != nil {
				return err
			}
		}
	})
}

// createDelayed returns the writes that create a delayed item. Padding makes their transaction
// larger than the one that will move the item, so that one which is too large for that is refused now.
func createDelayed(path string, data []byte) []coord.Op {
	dir := znode.Parent(path)
	return []coord.Op{coord.CreateOp(path, data), coord.SetOp(dir, make([]byte, 1024), coord.AnyVersion), znode.Touch(dir), znode.Touch(dir)}
}

func delayedAmong(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !layout.IsDelayed(name) })
}

func dueOf(delayed string) time.Time {
	due, _ := layout.ParseDelayed(delayed)
	return due
}

func isDue(delayed string) bool { return !dueOf(delayed).After(time.Now()) }

// promote moves the items that are due to their priority directories, in order. Each is
// deleted in the transaction that puts it, so only one consumer succeeds. A loser that
// can wait leaves the rest to the winner, or they would all race for every item.
func (q *Queue) promote(ctx context.Context, s coord.Session, delayed []string, mode lock.Mode) error {
	for _, name := range delayed {
		if !isDue(name) {
			break
		}
		err := q.move(ctx, s, name)
		for errs.ReplyLost(ctx, err) {
			err = q.move(ctx, s, name)
		}
		if errors.Is(err, coord.ErrNoNode) {
			branch.Reached(ctx, "another has moved a due item")
			if mode == lock.Block {
				return nil
			}
		} else if err != nil {
			return err
		}
	}
	return nil
}

// move moves one delayed item to its priority directory.
func (q *Queue) move(ctx context.Context, s coord.Session, name string) error {
	path := znode.Join(q.child(layout.Delayed), name)
	data, _, err := s.Get(ctx, path)
	if err != nil {
		return err
	}
	due, priority := layout.ParseDelayed(name)
	tag := layout.TagOf(name)
	tag.Since = cmp.Or(tag.Since, due)
	return ticket.Unwrap(q.put(ctx, &entry{
		data: znode.CopyData(data), priority: priority, tag: tag,
		from: path, extra: []coord.Op{coord.DeleteOp(path, coord.AnyVersion)},
	}))
}
