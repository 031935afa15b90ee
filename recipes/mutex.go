package recipes

import (
	"context"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes/internal/lock"
)

// A LockOption configures a [Mutex], a [MultiMutex], an [RWMutex] or a [Semaphore].
type LockOption func(*lockConfig)

type lockConfig struct{ id string }

// WithID stores id in the lock's nodes, to tell people who holds it and who
// waits. It is empty by default.
func WithID(id string) LockOption { return func(c *lockConfig) { c.id = id } }

func newLock(c coord.Coordinator, recipe, path string, m layout.Marker, opts []LockOption) *lock.Lock {
	var config lockConfig
	for _, o := range opts {
		o(&config)
	}
	return lock.New(forRecipe(c), tracerOf(c, recipe, path), path, m, config.id)
}

// A Mutex is a lock that is granted first come, first served. Each call to Lock
// is its own contender, so it excludes goroutines as well as processes, and it
// is not reentrant.
//
// It can share a path with Curator's InterProcessMutex, go-zookeeper's Lock,
// and kazoo's Lock given extra_lock_patterns=["-lock-"].
type Mutex struct{ lock *lock.Lock }

// NewMutex returns the mutex at path.
func NewMutex(c coord.Coordinator, path string, opts ...LockOption) *Mutex {
	l := newLock(c, "Mutex", path, layout.Lock, opts)
	l.ListsEarly = true
	return &Mutex{l}
}

// Lock waits for the mutex until ctx ends. Release the lease to unlock it.
func (m *Mutex) Lock(ctx context.Context) (*Lease, error) {
	return asLease(m.lock.Acquire(ctx, "lock", lock.Block))
}

// TryLock is Lock that fails with [ErrLocked] rather than wait for another
// contender. It does wait for a connection. On etcd and PostgreSQL it also waits
// for the session of a contender that has died to end, which takes up to its timeout.
func (m *Mutex) TryLock(ctx context.Context) (*Lease, error) {
	return asLease(m.lock.Acquire(ctx, "lock", lock.Try))
}

// Run calls work while it holds the mutex, and unlocks it when work returns. If
// the lease is lost first, it locks and calls work again: see [Election.Run].
func (m *Mutex) Run(ctx context.Context, work func(context.Context, *Lease) error) error {
	return m.lock.Run(ctx, "lock", asWork(work))
}

// Contenders returns the holder and then the waiters, in order. It may be out
// of date by the time that it returns.
func (m *Mutex) Contenders(ctx context.Context) ([]Contender, error) {
	return contenders(ctx, m.lock)
}
