package recipes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock/paddock/coord"
)

// deadName is the directory of the items that have been set aside.
const deadName = "dead"

// deadItem matches <priority>-<deliveries>-<id>.
var deadItem = regexp.MustCompile(`^([0-9]{3})-([0-9]{1,10})-[^/]{36}$`)

// A DeadLetter is an item that was set aside: see [Queue.WithMaxDeliveries].
type DeadLetter struct {
	// ID is for Requeue and Discard.
	ID         string
	Data       []byte
	Priority   int
	Deliveries int
}

func deadLetterOf(id string) (DeadLetter, error) {
	parts := deadItem.FindStringSubmatch(id)
	if parts == nil {
		return DeadLetter{}, fmt.Errorf("%w: %.256q is not the id of a dead letter", coord.ErrInvalid, id)
	}
	priority, _ := strconv.Atoi(parts[1]) // deadItem has checked both.
	deliveries, _ := strconv.Atoi(parts[2])
	return DeadLetter{ID: id, Priority: priority, Deliveries: deliveries}, nil
}

// setAside moves a claimed item among the dead letters. It returns nil also if
// the claim is lost meanwhile.
func (c *Claim) setAside(ctx context.Context) error {
	s, dir := c.ticket.session, c.queue.child(deadName)
	id := fmt.Sprintf("%s-%d-%s", strings.TrimPrefix(baseOf(parentOf(c.item)), lanePrefix), c.Deliveries()-1, baseOf(c.item)[len(attemptPrefix):][:idLength])
	letter := coord.CreateOp(join(dir, id), stored(c.data))
	for {
		if err := makeDir(ctx, s, dir, coord.Container); err != nil {
			return err
		}
		err := uncover(c.finish(ctx, []coord.Op{letter}))
		if errors.Is(err, coord.ErrTooLarge) {
			// The item only just fitted its put. Copied first, it still cannot be lost.
			err = cmp.Or(s.Batch(ctx, letter)[0].Err, coord.ErrNodeExists)
		}
		if errors.Is(err, coord.ErrNodeExists) {
			err = c.finish(ctx, nil)
		}
		switch {
		case errors.Is(err, ErrLeaseLost), replyLost(ctx, err):
			return nil
		case !errors.Is(err, coord.ErrNoNode):
			return err
		}
	}
}

// DeadLetters returns the items that have been set aside, oldest first. They
// stay until they are requeued or discarded.
func (q *Queue) DeadLetters(ctx context.Context) ([]DeadLetter, error) {
	letters, err := q.deadLetters(ctx)
	return letters, failed("list dead letters", q.path, err)
}

func (q *Queue) deadLetters(ctx context.Context) ([]DeadLetter, error) {
	if q.invalid != nil {
		return nil, q.invalid
	}
	list := readFresh(ctx, q.client, coord.ChildrenOp(q.child(deadName)))
	if list.Err != nil {
		return nil, ignore(list.Err, coord.ErrNoNode)
	}
	var (
		letters []DeadLetter
		since   = map[string]int64{}
	)
	for i, r := range getAll(ctx, q.client, q.child(deadName), list.Children) {
		letter, foreign := deadLetterOf(list.Children[i])
		if foreign != nil || errors.Is(r.Err, coord.ErrNoNode) {
			continue
		}
		if r.Err != nil {
			return nil, r.Err
		}
		letter.Data, since[letter.ID] = stored(r.Data), r.Stat.Czxid
		letters = append(letters, letter)
	}
	slices.SortFunc(letters, func(a, b DeadLetter) int { return cmp.Compare(since[a.ID], since[b.ID]) })
	return letters, nil
}

// Requeue puts a dead letter back, at the end of its priority and with no
// deliveries. It has the outcomes of Put, and [coord.ErrNoNode] if the letter is gone.
func (q *Queue) Requeue(ctx context.Context, id string) error {
	letter, err := deadLetterOf(id)
	path := join(q.child(deadName), id)
	if err = cmp.Or(q.invalid, err); err == nil {
		r := readFresh(ctx, q.client, coord.GetOp(path))
		if err = r.Err; err == nil {
			riders := slices.Concat(q.guards.ops(), []coord.Op{coord.DeleteOp(path, coord.AnyVersion)})
			err = q.guards.explain(q.put(ctx, stored(r.Data), letter.Priority, riders))
		}
	}
	return failed("requeue", q.path, err)
}

// Discard deletes a dead letter, and succeeds if that is gone already.
func (q *Queue) Discard(ctx context.Context, id string) error {
	_, err := deadLetterOf(id)
	if err = cmp.Or(q.invalid, err); err != nil {
		return failed("discard", q.path, err)
	}
	ops := slices.Concat(q.guards.ops(), []coord.Op{coord.DeleteOp(join(q.child(deadName), id), coord.AnyVersion)})
	for {
		results, err := q.client.Multi(ctx, ops...)
		if at := refusedAt(results); at >= 0 && at < len(ops)-1 {
			return failed("discard", q.path, q.guards.explain(&riderError{at, err}))
		}
		if !replyLost(ctx, err) {
			return failed("discard", q.path, ignore(cutShort(ctx, err), coord.ErrNoNode))
		}
	}
}
