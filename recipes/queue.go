package recipes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/paddock/paddock/coord"
)

const (
	lanePrefix  = "priority-"
	itemMarker  = "item-"
	takenPrefix = "taken-"
	// revisionName is a node whose version rises when a lane appears or an item
	// is released.
	revisionName = "revision"

	maxPriority = 999
	// laneLimit keeps clear of 2^31-1, where sequence numbers stop rising, by
	// more puts than can be in flight.
	laneLimit = math.MaxInt32 - 1<<20
)

// A Queue hands items to consumers: the lowest priority number first, and within
// a priority in the order in which they were put. A consumer claims an item and
// then acknowledges it. If it does not, the item returns to its place, so every
// item is delivered at least once and acknowledged at most once.
//
// ZooKeeper keeps every item in memory and writes each through the quorum. It
// suits a short queue of small, rare jobs, and is no message broker.
type Queue struct {
	client        coord.Coordinator
	path          string
	guards        *guardSet
	maxDeliveries int   // 0 for no limit
	invalid       error // what was wrong with the arguments
	known         *listings
}

// NewQueue returns the queue at path. Keep it for all of a consumer's takes: it
// remembers its last listing.
func NewQueue(c coord.Coordinator, path string) *Queue {
	return &Queue{client: forRecipe(c), path: path, invalid: coord.ValidatePath(path), known: &listings{lanes: map[string][]string{}}}
}

// WithGuard returns the same queue, on which putting, taking, acknowledging,
// requeueing and discarding are guarded: see [Value.WithGuard].
func (q *Queue) WithGuard(guards ...coord.Op) *Queue {
	guarded := *q
	guarded.guards = q.guards.with(guards)
	guarded.invalid = cmp.Or(q.invalid, guarded.guards.validate())
	return &guarded
}

// WithMaxDeliveries returns the same queue, whose takes set an item aside once it
// has been delivered n times: see [Queue.DeadLetters]. The limit is not stored, so
// give every consumer the same.
func (q *Queue) WithMaxDeliveries(n int) *Queue {
	limited := *q
	limited.maxDeliveries, limited.invalid = n, cmp.Or(q.invalid, atLeastOne("the number of deliveries", n))
	return &limited
}

func (q *Queue) child(name string) string { return join(q.path, name) }

// Put adds an item, with a priority from 0, which is taken first, to 999. It is
// added once however many replies are lost. Put ends in
// [coord.ErrUnknownOutcome] only if its context or its session ends while it is
// under way.
func (q *Queue) Put(ctx context.Context, data []byte, priority int) error {
	err := cmp.Or(q.invalid, validatePriority(priority))
	if err == nil {
		err = q.guards.explain(q.put(ctx, stored(data), priority, q.guards.ops()))
	}
	return failed("put in queue", q.path, err)
}

func validatePriority(priority int) error {
	if priority < 0 || priority > maxPriority {
		return fmt.Errorf("%w: the priority is %d, and must be from 0 to %d", coord.ErrInvalid, priority, maxPriority)
	}
	return nil
}

// put applies riders in the same transaction, or fails with a [riderError].
func (q *Queue) put(ctx context.Context, data []byte, priority int, riders []coord.Op) error {
	lane := q.child(fmt.Sprintf("%s%03d", lanePrefix, priority))
	// The ticket's deletion is also what wakes a consumer that watches only q.path.
	return withTicket(ctx, q.client, q.path, "put", func(t *ticket) error {
		t.riders = riders
		item := coord.CreateOp(join(lane, attemptName(t.id, itemMarker)), data, coord.Sequential)
		for {
			reads, err := t.issue(ctx, persistent, coord.ExistsOp(lane), coord.ExistsOp(q.child(revisionName)))
			if err != nil {
				return err
			}
			ops, err := q.announce(lane, &reads[0], &reads[1])
			if err != nil {
				return err
			}
			// Another may have made the lane first, or removed it.
			err = t.redeem(ctx, append(ops, item)...)
			if !errors.Is(err, coord.ErrNoNode) && !errors.Is(err, coord.ErrNodeExists) {
				return err
			}
		}
	})
}

// announce returns the writes that go with a new item. They make the lane if it
// is missing, and fail every claim that was chosen while the lane looked empty.
func (q *Queue) announce(path string, lane, revision *coord.Result) ([]coord.Op, error) {
	switch {
	case lane.Err != nil:
		return nil, lane.Err
	case revision.Err != nil:
		return nil, revision.Err
	case !lane.Exists && !revision.Exists:
		return []coord.Op{coord.CreateOp(path, []byte{}, coord.Container), coord.CreateOp(q.child(revisionName), []byte{})}, nil
	case !lane.Exists:
		return []coord.Op{coord.CreateOp(path, []byte{}, coord.Container), touch(q.child(revisionName))}, nil
	case childrenEverCreated(lane.Stat) >= laneLimit:
		return nil, fmt.Errorf("%q: %w", path, ErrSequenceExhausted)
	}
	return []coord.Op{touch(path)}, nil
}

// Len counts the items that are waiting, claimed or not yet due. It lists them
// all, and while the queue is in use it is only near the truth.
func (q *Queue) Len(ctx context.Context) (int, error) {
	n, err := q.count(ctx)
	return n, failed("measure queue", q.path, err)
}

// count looks at the delayed items first, so one that falls due is not missed.
func (q *Queue) count(ctx context.Context) (int, error) {
	if q.invalid != nil {
		return 0, q.invalid
	}
	delayed := readFresh(ctx, q.client, coord.ChildrenOp(q.child(delayedName)))
	names, _, err := q.client.Children(ctx, q.path)
	if err := cmp.Or(ignore(delayed.Err, coord.ErrNoNode), ignore(err, coord.ErrNoNode)); err != nil {
		return 0, err
	}
	var lists []coord.Op
	for _, name := range names {
		if isLane(name) {
			lists = append(lists, coord.ChildrenOp(q.child(name)))
		}
	}
	n := len(delayedAmong(delayed.Children))
	for _, r := range q.client.Batch(ctx, lists...) {
		if ignore(r.Err, coord.ErrNoNode) != nil {
			return 0, r.Err
		}
		n += len(itemsAmong(r.Children))
	}
	return n, nil
}

// childrenEverCreated is the next sequence number. ChildVersion counts
// creations and deletions, so it wraps long before that does.
func childrenEverCreated(stat coord.Stat) uint32 {
	return uint32(stat.ChildVersion+stat.NumChildren) / 2
}

// touch raises the version of one of a queue's own empty nodes.
func touch(path string) coord.Op { return coord.SetOp(path, []byte{}, coord.AnyVersion) }
