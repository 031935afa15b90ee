package recipes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/paddock/paddock/coord"
)

// A MultiMutex locks several [Mutex] paths, all or none, under one lease. It
// takes them in sorted order, so callers cannot deadlock whatever order they
// name them in. While it waits for one, it holds those that sort before it.
type MultiMutex struct {
	whole line // names the set in errors and traces
	lines []line
}

// NewMultiMutex returns the set of the mutexes at paths. A path that is named
// twice counts once.
func NewMultiMutex(c coord.Coordinator, paths []string, opts ...LockOption) *MultiMutex {
	m := &MultiMutex{whole: line{invalid: fmt.Errorf("%w: there must be at least one path", coord.ErrInvalid)}}
	for i, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		l := newLockLine(c, "MultiMutex", path, lockMarker, opts)
		if i == 0 || l.invalid != nil {
			m.whole = l
		}
		m.lines = append(m.lines, l)
	}
	return m
}

// Lock waits for every mutex until ctx ends. The lease ends when any of them is
// lost, and its token is valid for each. Guard writes with [Lease.Guards].
func (m *MultiMutex) Lock(ctx context.Context) (*Lease, error) { return m.lock(ctx, waitInLine) }

// TryLock is Lock that fails with [ErrLocked] rather than wait for another.
func (m *MultiMutex) TryLock(ctx context.Context) (*Lease, error) { return m.lock(ctx, tryOnce) }

// Run is [Mutex.Run] for the whole set.
func (m *MultiMutex) Run(ctx context.Context, work func(context.Context, *Lease) error) error {
	return run(ctx, m.Lock, work)
}

// lock gives the highest of the tokens. It was read while every node stood, so
// on each path it is still below a successor's.
func (m *MultiMutex) lock(ctx context.Context, p patience) (*Lease, error) {
	return m.whole.acquireBy(ctx, "lock all from", func(s coord.Session) (grant, error) {
		var (
			nodes   nodeSet
			highest int64
		)
		for _, l := range m.lines {
			node, token, err := l.takeTurn(ctx, s, p)
			if err != nil {
				return grant{}, leave(ctx, nodes, err)
			}
			nodes, highest = append(nodes, node), max(highest, token)
		}
		if err := nodes[:len(nodes)-1].confirm(ctx, s); err != nil {
			return grant{}, leave(ctx, nodes, err)
		}
		return grant{path: m.whole.path, session: s, token: highest, held: nodes}, nil
	})
}

// A nodeSet is the holding of a [MultiMutex].
type nodeSet []*ownNode

// confirm fails if a node was deleted during the wait for a later one.
func (nodes nodeSet) confirm(ctx context.Context, s coord.Session) error {
	if len(nodes) == 0 {
		return nil
	}
	reads := make([]coord.Op, len(nodes))
	for i, n := range nodes {
		reads[i] = coord.ExistsOp(n.path())
	}
	for _, r := range s.Batch(ctx, reads...) {
		if r.Err != nil || !r.Exists {
			return cmp.Or(r.Err, errLostPlace)
		}
	}
	return nil
}

// guards has the order of free, so the first fails before any lock can pass on.
func (nodes nodeSet) guards() (ops []coord.Op) {
	for _, n := range slices.Backward(nodes) {
		ops = append(ops, n.guards()...)
	}
	return ops
}

func (nodes nodeSet) watch(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	woken := make(chan error, len(nodes))
	var watchers sync.WaitGroup
	for _, n := range nodes {
		watchers.Go(func() { woken <- n.watch(ctx) })
	}
	err := <-woken
	cancel()
	watchers.Wait()
	return err
}

// free goes backwards, so that the next in line does not wake only to wait again.
func (nodes nodeSet) free(ctx context.Context, reason error) (err error) {
	for _, n := range slices.Backward(nodes) {
		err = errors.Join(err, n.free(ctx, reason))
	}
	return err
}
