package recipes

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// A shardMember is one stay in a [Partitioner], for as long as place lasts.
//
// Every member works out the same plan and tries to store it, so there is no
// leader whose death could hold up a join or a leave.
type shardMember struct {
	*Partitioner
	id    string
	place *Lease
	work  func(context.Context, string, *Lease) error

	workers map[string]*shardWorker
	running sync.WaitGroup
	fail    context.CancelCauseFunc
}

// A shardWorker waits for one shard's lock, and works under it.
type shardWorker struct {
	stop func() // nil once it has been called
	done chan struct{}
}

// A workError ends a stay with what a worker has returned.
type workError struct{ error }

// serve takes Run's context, and that of the stay.
func (m *shardMember) serve(caller, term context.Context) error {
	ctx, fail := context.WithCancelCause(term)
	m.fail = fail
	var err error
	for err == nil && ctx.Err() == nil {
		err = m.step(ctx)
	}
	if m.place.session.Err() != nil {
		<-term.Done() // The session supplies the cause.
	}
	if term.Err() == nil {
		fail(workError{failed("run partitioner", m.path, err)})
	}
	fail(nil)
	// Leaving first lets successors line up, so that each shard passes as soon as
	// its own work has returned. Run asks again for the verdict.
	_ = m.place.Release(caller)
	m.running.Wait()
	var failure workError
	if errors.As(context.Cause(ctx), &failure) {
		return failure.error
	}
	return nil
}

// step mends the plan, or else follows it and waits for a change.
func (m *shardMember) step(ctx context.Context) error {
	watchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, node := m.place.session, m.place.Guard().Path
	// In this order, the members are no older than those that the plan was made for.
	reads := s.Batch(watchCtx, coord.GetOp(m.planPath()).Watched(), coord.ChildrenOp(parentOf(node)).Watched())
	value, list := &reads[0], &reads[1]
	if list.Err == nil && errors.Is(value.Err, coord.ErrNoNode) {
		return makeDir(ctx, s, m.planPath(), persistent)
	} else if err := cmp.Or(list.Err, value.Err); err != nil {
		return err
	}
	current, err := decodePlan(value.Data)
	if err != nil {
		return err
	}
	var members []string
	for _, p := range placesOf(list.Children) {
		members = append(members, p.name)
	}
	if next := current.balanced(members); !next.equal(current) {
		_, err := NewValue(m.client, m.planPath()).CompareAndSet(ctx, value.Stat.Mzxid, next.encode())
		if errors.Is(err, coord.ErrUnknownOutcome) {
			branch.Reached(ctx, "a plan's write stays in doubt")
			return nil // The next read tells.
		}
		return err
	}
	m.keepTo(ctx, current[baseOf(node)])
	awaitAny(value.Watch, list.Watch, nil)
	return nil
}

// keepTo starts and stops workers, so that they are those of the sorted shards.
func (m *shardMember) keepTo(ctx context.Context, shards []string) {
	for _, shard := range slices.Sorted(maps.Keys(m.workers)) {
		w := m.workers[shard]
		if _, stays := slices.BinarySearch(shards, shard); !stays && w.stop != nil {
			w.stop()
			w.stop = nil
		} else if w.stop == nil && isClosed(w.done) {
			delete(m.workers, shard)
		}
	}
	for _, shard := range shards {
		if last := m.workers[shard]; last == nil || last.stop == nil {
			m.workers[shard] = m.start(ctx, shard, last)
		}
	}
}

// start waits for the shard's last worker, if any, which may have lost its lease
// and not yet returned.
func (m *shardMember) start(ctx context.Context, shard string, last *shardWorker) *shardWorker {
	ctx, stop := context.WithCancel(ctx)
	w := &shardWorker{stop, make(chan struct{})}
	lock := &Mutex{newLine(m.client, "Partitioner", m.path, lockMarker, m.id)}
	lock.line.dir = join(m.locksDir(), shard)
	m.running.Go(func() {
		defer close(w.done)
		if last != nil {
			<-last.done
		}
		err := lock.Run(ctx, func(term context.Context, lease *Lease) error {
			err := m.work(term, shard, lease)
			if err == nil {
				<-term.Done()
			}
			return err
		})
		// The stay's own lease may be a moment behind the shard's.
		if ctx.Err() == nil && m.place.ctx.Err() == nil {
			m.fail(workError{cmp.Or(err, failed("run shard", lock.line.dir, errReleased))})
		}
	})
	return w
}
