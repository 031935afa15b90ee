package recipes

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock/paddock/coord"
)

// An RWMutex is held by one writer or by any number of readers. It is granted
// in order of arrival, so neither kind starves. It is not reentrant, and a
// read lease cannot be upgraded.
//
// It can share a path with Curator's InterProcessReadWriteLock.
type RWMutex struct{ readers, writers line }

// NewRWMutex returns the read/write lock at path.
func NewRWMutex(c coord.Coordinator, path string, opts ...LockOption) *RWMutex {
	return &RWMutex{newLockLine(c, "RWMutex", path, readMarker, opts), newLockLine(c, "RWMutex", path, writeMarker, opts)}
}

// Lock waits, until ctx ends, for every earlier reader and writer to leave.
func (m *RWMutex) Lock(ctx context.Context) (*Lease, error) {
	return m.writers.acquire(ctx, "lock", waitInLine)
}

// TryLock is Lock that fails with [ErrLocked] rather than wait for another.
func (m *RWMutex) TryLock(ctx context.Context) (*Lease, error) {
	return m.writers.acquire(ctx, "lock", tryOnce)
}

// RLock waits, until ctx ends, for every earlier writer to leave. Readers that
// hold the lock together may have equal tokens.
func (m *RWMutex) RLock(ctx context.Context) (*Lease, error) {
	return m.readers.acquire(ctx, "read-lock", waitInLine)
}

// TryRLock is RLock that fails with [ErrLocked] rather than wait for a writer.
func (m *RWMutex) TryRLock(ctx context.Context) (*Lease, error) {
	return m.readers.acquire(ctx, "read-lock", tryOnce)
}

// Run is [Mutex.Run] for a writer.
func (m *RWMutex) Run(ctx context.Context, work func(context.Context, *Lease) error) error {
	return run(ctx, m.Lock, work)
}

// RRun is [Mutex.Run] for a reader.
func (m *RWMutex) RRun(ctx context.Context, work func(context.Context, *Lease) error) error {
	return run(ctx, m.RLock, work)
}

// Downgrade exchanges a write lease on this lock for a read lease, which begins
// before the other ends, so that no writer comes between. ctx may be the write
// lease's context. After an error the caller must still release the write lease.
//
// Inside Run it ends the context that work got. Go on under the read lease's, and
// release that lease yourself.
func (m *RWMutex) Downgrade(ctx context.Context, write *Lease) (*Lease, error) {
	w := m.readers.wait()
	read, err := m.readBeside(ctx, write, w)
	if err != nil {
		w.failed(ctx, err)
		return nil, failed("downgrade", m.readers.path, err)
	}
	// The read lease stands by itself, whatever has become of the other by now.
	if err := ignore(write.Release(ctx), ErrLeaseLost); err != nil {
		return nil, errors.Join(err, read.Release(ctx))
	}
	return read, nil
}

// readBeside gives a read node the writer's own number, as Curator does, which
// puts it ahead of all who wait.
func (m *RWMutex) readBeside(ctx context.Context, write *Lease, w *wait) (*Lease, error) {
	var writer *ownNode
	if write != nil {
		writer, _ = write.held.(*ownNode)
	}
	if writer == nil || writer.dir != m.writers.dir || writer.marker != writeMarker.text {
		return nil, fmt.Errorf("%w: the lease is not a write lease on this lock", coord.ErrInvalid)
	}
	if cause := causeOf(write.ctx); cause != nil {
		return nil, leaseLost(cause)
	}
	node, err := newOwnNode(ctx, write.session, writer.dir, readMarker.text)
	var read *Lease
	if err == nil {
		var token int64
		if token, err = node.createBeside(ctx, writer, []byte(m.readers.id)); err == nil {
			read, err = m.readers.grant(node, token).start(ctx, w)
		}
		if err != nil {
			err = leave(ctx, node, withoutDoubt(ctx, err))
		}
	}
	switch cause := causeOf(write.ctx); {
	case err == nil:
		return read, nil
	case cause != nil:
		return nil, leaseLost(cause)
	case errors.Is(err, coord.ErrNoNode), write.session.Err() != nil:
		return nil, leaseLost(err)
	}
	return nil, err
}
