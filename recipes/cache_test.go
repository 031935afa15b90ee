package recipes_test

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

// cache returns a loaded cache of /tree.
func (w *world) cache(c coord.Coordinator, scope recipes.CacheScope) *recipes.Cache {
	w.t.Helper()
	cache := recipes.NewCache(c, "/tree", scope)
	begin(w, cache.Run)
	require.NoError(w.t, cache.Ready(w.ctx))
	return cache
}

// cached returns the paths that a cache holds at path and below.
func cached(cache *recipes.Cache, path string) (paths []string) {
	if _, ok := cache.Get(path); ok {
		paths = append(paths, path)
	}
	for _, child := range cache.Children(path) {
		paths = append(paths, cached(cache, child.Path)...)
	}
	return paths
}

func spellChanges(changes []recipes.Change) []string {
	var words []string
	for _, change := range changes {
		words = append(words, fmt.Sprintf("%v %s=%s", change.Type, change.Node.Path, change.Node.Data))
	}
	return words
}

func TestCacheHoldsItsScopeAndReadsNoMore(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		w.write("/tree/a/deep", "")
		w.write("/treetop", "")
		_, err := w.admin.Create(w.ctx, "/tree/b", nil, coord.Ephemeral)
		require.NoError(t, err)
		for _, want := range []struct {
			scope    recipes.CacheScope
			paths    []string
			requests int64
		}{
			{recipes.CacheNode, []string{"/tree"}, 1},
			{recipes.CacheChildren, []string{"/tree", "/tree/a", "/tree/b"}, 4},
			{recipes.CacheSubtree, []string{"/tree", "/tree/a", "/tree/a/deep", "/tree/b"}, 7},
		} {
			var requests atomic.Int64
			cache := w.cache(counting(w.admin, &requests, anyRequest), want.scope)
			require.Equal(t, want.paths, cached(cache, "/tree"))
			time.Sleep(time.Second)
			require.Equal(t, want.requests, requests.Load())
		}
	})
}

func TestCacheOfTheRoot(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		w.write("/a/b", "")
		cache := recipes.NewCache(w.admin, "/", recipes.CacheSubtree)
		begin(w, cache.Run)
		require.Equal(t, []string{"created /=", "created /a=", "created /a/b="}, spellChanges(pull(w, cache.Observe)()))
		require.Len(t, cached(cache, "/"), 3)
	})
}

// fill makes n children of /tree, with 100 bytes each.
func fill(ctx context.Context, c coord.Coordinator, n int) error {
	ops := []coord.Op{coord.CreateOp("/tree", nil)}
	for i := range n {
		ops = append(ops, coord.CreateOp(fmt.Sprint("/tree/node-", i), make([]byte, 100)))
	}
	for chunk := range slices.Chunk(ops, 500) {
		if _, err := c.Multi(ctx, chunk...); err != nil {
			return err
		}
	}
	return nil
}

func TestCacheLoadsByPipeliningWithFewGoroutines(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		const nodes, window, roundTrip = 3000, 100, 2 * time.Millisecond
		require.NoError(t, fill(w.ctx, w.admin, nodes))
		c := w.client("a", coord.WithMaxInFlight(window))
		began, goroutines := time.Now(), runtime.NumGoroutine()
		cache := w.cache(c, recipes.CacheSubtree)
		require.Less(t, time.Since(began), nodes/window*roundTrip*5/4)
		w.write("/tree/node-999/new", "") // Its parent is not watched yet.
		time.Sleep(time.Second)
		require.Len(t, cache.Children("/tree/node-999"), 1)
		require.Less(t, runtime.NumGoroutine()-goroutines, nodes/10)
		require.Len(t, cache.Children("/tree"), nodes)
	})
}

// samuel/go-zookeeper 153
func TestCacheGivesASlowObserverTheNetEffect(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		cache := w.cache(w.admin, recipes.CacheSubtree)
		next := pull(w, cache.Observe)
		require.Empty(t, next(), "the first turn says that it is ready")
		w.write("/tree/gone/leaf", "1")
		w.write("/tree/kept", "1")
		time.Sleep(time.Second)
		require.Equal(t, []string{"created /tree=", "created /tree/gone=", "created /tree/gone/leaf=1", "created /tree/kept=1"}, spellChanges(next()))

		for _, path := range []string{"/tree/gone/leaf", "/tree/kept", "/tree/brief", "/tree/new"} {
			w.write(path, "2")
			w.write(path, "3")
		}
		time.Sleep(time.Second)
		require.NoError(t, recipes.DeleteAll(w.ctx, w.admin, "/tree/gone"))
		require.NoError(t, recipes.DeleteAll(w.ctx, w.admin, "/tree/brief"))
		time.Sleep(time.Second)
		changes := next()
		require.Equal(t, []string{"deleted /tree/gone/leaf=1", "deleted /tree/gone=", "data changed /tree/kept=3", "created /tree/new=3"}, spellChanges(changes))

		changes[2].Node.Data[0] = 'x'
		cache.Children("/tree")[0].Data[0] = 'x'
		kept, _ := cache.Get("/tree/kept")
		require.Equal(t, "3", string(kept.Data))
	})
}

// CURATOR-391, CURATOR-623, CURATOR-311, samuel/go-zookeeper 83
func TestCacheSeesANodeThatWasRecreatedWhileItWasAway(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.write("/tree/a", "first")
		w.write("/tree/same", "")
		require.NoError(t, w.admin.Sync(w.ctx))
		cache := w.cache(w.client("a"), recipes.CacheChildren)
		next := pull(w, cache.Observe)
		require.Len(t, next(), 3)
		for _, data := range []string{"same session", "new session"} {
			w.inject(fault.Refuse("a"))
			if data == "new session" {
				w.inject(fault.Expire("a"))
			}
			_, err := w.admin.Multi(w.ctx, coord.DeleteOp("/tree/a", 0), coord.CreateOp("/tree/a", []byte(data)))
			require.NoError(t, err)
			require.Len(t, cache.Children("/tree"), 2, "it serves what it has")
			w.inject(fault.HealClient("a"))
			require.Equal(t, []string{"data changed /tree/a=" + data}, spellChanges(next()))
		}
		w.write("/tree/new", "")
		require.Equal(t, []string{"created /tree/new="}, spellChanges(next()))
	})
}

// CURATOR-107
func TestCacheLeavesNoWatchOnNodesThatHaveGone(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		w.write("/tree", "")
		w.cache(w.client("a"), recipes.CacheSubtree)
		for i := range 20 {
			path := fmt.Sprint("/tree/", i)
			w.write(path, "")
			time.Sleep(time.Duration(i) * 400 * time.Microsecond)
			require.NoError(t, w.admin.Delete(w.ctx, path, coord.AnyVersion))
		}
		time.Sleep(time.Second)
		require.Len(t, w.sim.Watches(), 2)
	})
}

func TestCacheReportsWhyItStopped(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		require.ErrorIs(t, recipes.NewCache(w.admin, "/tree", 0).Run(w.ctx), coord.ErrInvalid)
		w.write("/tree", "kept")
		cache := w.cache(w.admin, recipes.CacheChildren)
		require.ErrorContains(t, cache.Run(w.ctx), "called before")

		_, err := w.admin.Create(w.ctx, "/tree/secret", nil, coord.NodeACL(coord.DigestACL(coord.PermAll, "u", "p")))
		require.NoError(t, err)
		for _, err = range cache.Observe(w.ctx) {
			_, ok := cache.Get("/tree")
			require.True(t, ok)
		}
		require.ErrorIs(t, err, coord.ErrNoAuth)
		require.ErrorContains(t, err, "/tree/secret")
		require.Equal(t, err, cache.Ready(w.ctx))
	})
}

func TestLargeCacheMissesNothingThatItsWatchDoes(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		require.NoError(t, fill(w.ctx, w.admin, 100))
		c := w.client("a")
		require.NoError(t, c.Sync(w.ctx))
		cache := w.cache(c, recipes.CacheSubtree)
		holds := func(n int) {
			t.Helper()
			w.eventually(fmt.Sprint("it holds ", n, " nodes"), func() bool { return len(cached(cache, "/tree")) == n })
		}
		for i, away := range []fault.Fault{fault.Refuse("a"), fault.Expire("a")} {
			w.inject(away)
			w.write(fmt.Sprint("/tree/node-", i, "/new/deep"), "")
			require.NoError(t, w.admin.Delete(w.ctx, fmt.Sprint("/tree/node-", 50+i), 0))
			w.inject(fault.HealClient("a"))
			holds(102 + i)
		}
		require.NoError(t, recipes.DeleteAll(w.ctx, w.admin, "/tree"))
		holds(0)
		require.NoError(t, fill(w.ctx, w.admin, 1500)) // More events than a watch buffers.
		holds(1501)
	})
}

// The servers send a watch on the tree no event for such a node.
func TestLargeCacheFindsANodeThatItMayNotRead(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		require.NoError(t, fill(w.ctx, w.admin, 40))
		cache := w.cache(w.admin, recipes.CacheSubtree)
		_, err := w.admin.Create(w.ctx, "/tree/node-7/secret", nil, coord.NodeACL(coord.DigestACL(coord.PermAll, "u", "p")))
		require.NoError(t, err)
		require.ErrorIs(t, untilErr(cache.Observe(w.ctx)), coord.ErrNoAuth)
	})
}
