package recipes

import (
	"context"
	"math"

	"github.com/paddock/paddock/coord"
)

// A LockOption configures a [Mutex], a [MultiMutex], an [RWMutex] or a [Semaphore].
type LockOption func(*lockConfig)

type lockConfig struct{ id string }

// WithID stores id in the lock's nodes, to tell people who holds it and who
// waits. It is empty by default.
func WithID(id string) LockOption { return func(c *lockConfig) { c.id = id } }

func newLockLine(c coord.Coordinator, recipe, path string, m marker, opts []LockOption) line {
	var config lockConfig
	for _, o := range opts {
		o(&config)
	}
	return newLine(c, recipe, path, m, config.id)
}

// A Mutex is a lock that is granted first come, first served. Each call to Lock
// is its own contender, so it excludes goroutines as well as processes, and it
// is not reentrant.
//
// It can share a path with Curator's InterProcessMutex, go-zookeeper's Lock,
// and kazoo's Lock given extra_lock_patterns=["-lock-"].
type Mutex struct{ line line }

// NewMutex returns the mutex at path.
func NewMutex(c coord.Coordinator, path string, opts ...LockOption) *Mutex {
	return &Mutex{newLockLine(c, "Mutex", path, lockMarker, opts)}
}

// Lock waits for the mutex until ctx ends. Release the lease to unlock it.
func (m *Mutex) Lock(ctx context.Context) (*Lease, error) {
	return m.line.acquire(ctx, "lock", waitInLine)
}

// TryLock is Lock that fails with [ErrLocked] rather than wait for another
// contender. It does wait for a connection.
func (m *Mutex) TryLock(ctx context.Context) (*Lease, error) {
	return m.line.acquire(ctx, "lock", tryOnce)
}

// Run calls work while it holds the mutex, and unlocks it when work returns. If
// the lease is lost first, it locks and calls work again: see [Election.Run].
func (m *Mutex) Run(ctx context.Context, work func(context.Context, *Lease) error) error {
	return run(ctx, m.Lock, work)
}

// Contenders returns the holder and then the waiters, in order. It may be out
// of date by the time that it returns.
func (m *Mutex) Contenders(ctx context.Context) ([]Contender, error) {
	return m.line.contenders(ctx, "list contenders", math.MaxInt)
}
