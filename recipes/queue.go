package recipes

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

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
	client coord.Coordinator
	path   string

	mu sync.Mutex
	// known holds, by lane, the items that were last listed there and are not
	// known to be gone, oldest first. Whatever was put since comes after them.
	known map[string][]string
}

// NewQueue returns the queue at path. Keep it for all of a consumer's takes: it
// remembers its last listing.
func NewQueue(c coord.Coordinator, path string) *Queue {
	return &Queue{client: forRecipe(c), path: path, known: map[string][]string{}}
}

func (q *Queue) child(name string) string { return join(q.path, name) }

// Put adds an item, with a priority from 0, which is taken first, to 999. It is
// added once however many replies are lost. Put ends in
// [coord.ErrUnknownOutcome] only if its context or its session ends while it is
// under way.
func (q *Queue) Put(ctx context.Context, data []byte, priority int) error {
	return failed("put in queue", q.path, q.put(ctx, stored(data), priority))
}

func (q *Queue) put(ctx context.Context, data []byte, priority int) error {
	if priority < 0 || priority > maxPriority {
		return fmt.Errorf("%w: the priority is %d, and must be from 0 to %d", coord.ErrInvalid, priority, maxPriority)
	}
	if err := coord.ValidatePath(q.path); err != nil {
		return err
	}
	lane := q.child(fmt.Sprintf("%s%03d", lanePrefix, priority))
	// The ticket's deletion is also what wakes consumers, who watch only q.path.
	return withTicket(ctx, q.client, q.path, "put", func(t *ticket) error {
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
			// Another may have made the lane first, or the servers swept it away.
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

// childrenEverCreated is the next sequence number. ChildVersion counts
// creations and deletions, so it wraps long before that does.
func childrenEverCreated(stat coord.Stat) uint32 {
	return uint32(stat.ChildVersion+stat.NumChildren) / 2
}

// touch raises the version of one of a queue's own empty nodes.
func touch(path string) coord.Op { return coord.SetOp(path, []byte{}, coord.AnyVersion) }
