package recipes

import (
	"cmp"
	"context"

	"github.com/paddock/paddock/coord"
)

// A Semaphore hands out a fixed number of permits, first come, first served.
//
// It has the layout of Curator's InterProcessSemaphoreV2. As there, the limit
// is not stored: every client of a path must be given the same.
type Semaphore struct{ line line }

// NewSemaphore returns the semaphore at path, which has limit permits.
func NewSemaphore(c coord.Coordinator, path string, limit int, opts ...LockOption) *Semaphore {
	gate := newLockLine(c, "Semaphore", path, lockMarker, opts)
	gate.dir = join(path, "locks")
	permits := newLockLine(c, "Semaphore", path, permitMarker, opts)
	permits.dir, permits.limit, permits.gate = join(path, "leases"), limit, &gate
	permits.invalid = cmp.Or(permits.invalid, atLeastOne("the limit", limit))
	return &Semaphore{permits}
}

// Acquire waits for one permit until ctx ends. Release the lease to return it.
func (s *Semaphore) Acquire(ctx context.Context) (*Lease, error) {
	return s.line.acquire(ctx, "acquire", waitInLine)
}

// TryAcquire is Acquire that fails with [ErrLocked] if no permit is free, or if
// an earlier call has yet to take one.
func (s *Semaphore) TryAcquire(ctx context.Context) (*Lease, error) {
	return s.line.acquire(ctx, "acquire", tryOnce)
}

// Run is [Mutex.Run] for one permit.
func (s *Semaphore) Run(ctx context.Context, work func(context.Context, *Lease) error) error {
	return run(ctx, s.Acquire, work)
}
