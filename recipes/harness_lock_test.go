package recipes_test

import (
	"context"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

type acquireFunc = func(context.Context) (*recipes.Lease, error)

// A lockKind is one way to get an exclusive lease at a path.
type lockKind struct {
	name string
	// dir is where the holder and the first waiter of /l have their nodes.
	dir string
	at  func(c coord.Coordinator, path string) acquireFunc
}

func (k lockKind) on(c coord.Coordinator) acquireFunc { return k.at(c, "/l") }

var lockKinds = []lockKind{
	{"Mutex", "/l", func(c coord.Coordinator, path string) acquireFunc { return recipes.NewMutex(c, path).Lock }},
	{"RWMutex", "/l", func(c coord.Coordinator, path string) acquireFunc { return recipes.NewRWMutex(c, path).Lock }},
	{"Semaphore", "/l/leases", func(c coord.Coordinator, path string) acquireFunc { return recipes.NewSemaphore(c, path, 1).Acquire }},
	{"MultiMutex", "/l", func(c coord.Coordinator, path string) acquireFunc {
		return recipes.NewMultiMutex(c, []string{path, path}).Lock
	}},
	{"Election", "/l", func(c coord.Coordinator, path string) acquireFunc { return recipes.NewElection(c, path, "").Campaign }},
	{"HeartbeatLatch", "/l", func(c coord.Coordinator, path string) acquireFunc {
		return recipes.NewHeartbeatLatch(c, path, "", time.Hour).Campaign
	}},
}

// eachLock runs test for every kind of lock, on both backends.
func eachLock(t *testing.T, test func(t *testing.T, w *world, k lockKind)) {
	t.Parallel()
	for _, k := range lockKinds {
		t.Run(k.name, func(t *testing.T) { onBoth(t, func(t *testing.T, w *world) { test(t, w, k) }) })
	}
}

// eachLockOnSim is eachLock for a test that needs the simulator's clock or insight.
func eachLockOnSim(t *testing.T, test func(t *testing.T, w *world, k lockKind)) {
	for _, k := range lockKinds {
		t.Run(k.name, func(t *testing.T) { onSim(t, func(t *testing.T, w *world) { test(t, w, k) }) })
	}
}

// enqueue starts acquire, and waits until dir has n children.
func (w *world) enqueue(acquire acquireFunc, dir string, n int) *future[*recipes.Lease] {
	w.t.Helper()
	f := start(w, acquire)
	w.awaitChildren(dir, n)
	return f
}

func (w *world) release(lease *recipes.Lease) {
	w.t.Helper()
	require.NoError(w.t, lease.Release(w.ctx))
}

func nodeOf(lease *recipes.Lease) string { return lease.Guard().Path }

// waiterOf returns the node that stands beside the holder's.
func (w *world) waiterOf(holder *recipes.Lease) string {
	dir, held := path.Split(nodeOf(holder))
	names := w.awaitChildren(path.Clean(dir), 2)
	return dir + names[1-slices.Index(names, held)]
}
