package recipes

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// A Value is a shared byte string. Its reads and writes are linearizable, and
// a write applies once however many replies are lost.
//
// A write ends in [coord.ErrUnknownOutcome] only if its context or its session
// ends while it is under way. After any other error it has not happened.
type Value struct {
	client coord.Coordinator
	path   string
	guards *guardSet
}

// A Snapshot is a [Value] at one moment.
type Snapshot struct {
	Data []byte
	// Version is 0 for a value that was never written. It rises with each
	// write, by any amount, and does not repeat if the node is recreated.
	Version int64
}

// NewValue returns the value stored in the node at path. It starts out empty.
func NewValue(c coord.Coordinator, path string) *Value {
	return &Value{client: forRecipe(c), path: path}
}

// WithGuard returns the same value, whose writes apply only while every guard
// holds, and otherwise fail with [ErrLeaseLost]. Give it [Lease.Guard], so that
// a deposed leader cannot write. Any [coord.CheckOp] will do.
func (v *Value) WithGuard(guards ...coord.Op) *Value {
	return &Value{v.client, v.path, v.guards.with(guards)}
}

// snapshotOf reads an absent node and the empty one that a first write
// prepares as the same, so that nobody sees that step.
func snapshotOf(data []byte, stat coord.Stat) Snapshot {
	if len(data) == 0 && stat.Mzxid == stat.Czxid {
		return Snapshot{}
	}
	return Snapshot{stored(data), stat.Mzxid}
}

// Get returns the value. It is never stale, which costs a quorum round trip:
// to read often, follow the value with Observe.
func (v *Value) Get(ctx context.Context) (Snapshot, error) {
	now, err := v.get(ctx)
	return now, failed("get value", v.path, err)
}

func (v *Value) get(ctx context.Context) (Snapshot, error) {
	r := readFresh(ctx, v.client, coord.GetOp(v.path))
	return snapshotOf(r.Data, r.Stat), ignore(r.Err, coord.ErrNoNode)
}

// CompareAndSet stores data if the value's Version is still version, and
// reports whether it did.
func (v *Value) CompareAndSet(ctx context.Context, version int64, data []byte) (bool, error) {
	var matches bool
	err := v.change(ctx, func(now Snapshot) ([]byte, bool) {
		matches = now.Version == version
		return data, matches
	})
	return matches && err == nil, failed("set value", v.path, err)
}

// Update stores what fn makes of the present data, and returns it. When another
// write comes between, fn is called again, so it should have no side effects.
// If fn fails, nothing is written and Update returns that error as it is.
func (v *Value) Update(ctx context.Context, fn func(old []byte) ([]byte, error)) ([]byte, error) {
	var (
		data    []byte
		refusal error
	)
	err := v.change(ctx, func(now Snapshot) ([]byte, bool) {
		data, refusal = fn(now.Data)
		return data, refusal == nil
	})
	switch {
	case err != nil:
		return nil, failed("update value", v.path, err)
	case refusal != nil:
		return nil, refusal
	}
	return data, nil
}

// change writes what next returns, unless it declines. The ticket is a child of
// the node, which therefore cannot be deleted and recreated, with its version
// starting over, between the read and the write.
func (v *Value) change(ctx context.Context, next func(Snapshot) ([]byte, bool)) error {
	if err := cmp.Or(coord.ValidatePath(v.path), v.guards.validate()); err != nil {
		return err
	}
	return v.guards.explain(withTicket(ctx, v.client, v.path, "update", func(t *ticket) error {
		t.riders = v.guards.ops()
		reads, err := t.issue(ctx, persistent, coord.GetOp(v.path))
		if err != nil {
			return err
		}
		data, stat, err := reads[0].Data, reads[0].Stat, reads[0].Err
		jitter := seededBy(t.id)
		for conflicts := 0; err == nil; conflicts++ {
			replacement, ok := next(snapshotOf(data, stat))
			if !ok {
				return nil
			}
			err = t.redeem(ctx, setAt(v.path, stored(replacement), stat.Version)...)
			if !errors.Is(err, coord.ErrBadVersion) {
				return err
			}
			branch.Reached(ctx, "an update meets a rival")
			backOff(ctx, jitter, conflicts)
			data, stat, err = t.session.Get(ctx, v.path)
		}
		if errors.Is(err, coord.ErrNoNode) {
			return errTicketVoid
		}
		return err
	}))
}

// backOff spreads out writers that keep colliding, since each round of n of
// them has only one winner.
func backOff(ctx context.Context, jitter *rand.Rand, conflicts int) {
	const free, doublings = 2, 6
	if conflicts < free {
		return
	}
	limit := time.Millisecond << min(conflicts-free, doublings)
	sleep(ctx, time.Duration(jitter.Int64N(int64(limit))))
}

// Observe yields the value, and then again after each change. It may lag and
// skip versions, but ends on the latest. It stops after yielding an error, such
// as that of ctx.
func (v *Value) Observe(ctx context.Context) iter.Seq2[Snapshot, error] {
	return func(yield func(Snapshot, error) bool) {
		var now Snapshot
		last := int64(-1)
		err := follow(ctx, v.client, scope{path: v.path}, func(changes []Change) bool {
			for _, change := range changes {
				now = snapshotOf(change.Node.Data, change.Node.Stat)
			}
			if now.Version == last {
				return true
			}
			last = now.Version
			return yield(now, nil)
		})
		if err != nil {
			yield(Snapshot{}, failed("observe value", v.path, err))
		}
	}
}
