//go:build bench

package speed_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/testkit/measure"
	"github.com/paddock/paddock/recipes"
)

// curator returns a function that has Curator do some work and time it.
func curator(t *testing.T) func(command ...any) time.Duration {
	jars := strings.Fields("curator-recipes curator-framework curator-client zookeeper zookeeper-jute guava slf4j-api slf4j-nop")
	classPath := "/usr/share/java/" + strings.Join(jars, ".jar:/usr/share/java/") + ".jar"
	cmd := exec.CommandContext(t.Context(), "java", "-cp", classPath, "testdata/Curator.java")
	cmd.Stderr = t.Output()
	in, err := cmd.StdinPipe()
	measure.Must(t, err)
	out, err := cmd.StdoutPipe()
	measure.Must(t, err)
	measure.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it.
	return func(command ...any) (took time.Duration) {
		fmt.Fprintln(in, command...)
		_, err := fmt.Fscanln(out, &took)
		require.NoError(t, err, "Curator needs default-jdk-headless and libcurator-recipes-java")
		return took
	}
}

// contend shares the cycles out among sessions that run side by side.
func contend(t *testing.T, sessions, cycles int, open func() (cycle func() error)) measure.Side {
	all := make([]func() error, sessions)
	for i := range all {
		all[i] = open()
	}
	return func() time.Duration {
		began := time.Now()
		var running sync.WaitGroup
		for _, cycle := range all {
			running.Go(func() { measure.Each(cycles/sessions, func(int) { assert.NoError(t, cycle()) }) })
		}
		running.Wait()
		return time.Since(began) / time.Duration(cycles)
	}
}

// locks returns the sides of our Mutex, zk.Lock and Curator's mutex.
func locks(t *testing.T, java func(...any) time.Duration, addr string, sessions, cycles int) []measure.Side {
	ctx := t.Context()
	ours := func() func() error {
		mutex := recipes.NewMutex(connect(t, addr), "/ours")
		return func() error {
			lease, err := mutex.Lock(ctx)
			if err != nil {
				return err
			}
			return lease.Release(ctx)
		}
	}
	plain := func() func() error {
		lock := zk.NewLock(connectPlain(t, addr), "/go", zk.WorldACL(zk.PermAll))
		return func() error {
			if err := lock.Lock(); err != nil {
				return err
			}
			return lock.Unlock()
		}
	}
	return []measure.Side{
		contend(t, sessions, cycles, ours), contend(t, sessions, cycles, plain),
		func() time.Duration { return java("lock", addr, "/java", sessions, cycles) / time.Duration(cycles) },
	}
}

// plainLockCycle makes the requests of an uncontended Mutex through go-zookeeper
// and nothing else, which bounds what a client on that library can reach.
func plainLockCycle(t *testing.T, addr string) func() error {
	conn, created := connectPlain(t, addr), make(chan string)
	return func() error {
		go func() {
			path, _ := conn.Create("/bare/_c_00000000-0000-0000-0000-000000000000-lock-", nil, zk.FlagEphemeral|zk.FlagSequence, zk.WorldACL(zk.PermAll))
			created <- path // Delete fails on an empty one.
		}()
		_, _, err := conn.Children("/bare")
		return errors.Join(err, conn.Delete(<-created, -1))
	}
}

func TestMutex(t *testing.T) {
	addr, java := server(t), curator(t)
	for _, parent := range []string{"/ours", "/go", "/java", "/bare"} {
		measure.Must(t, recipes.SetAll(t.Context(), connect(t, addr), parent, nil))
	}
	overPeers := func(m []measure.Series) float64 { return min(m[1].Over(m[0]), m[2].Over(m[0])) }
	againstPeers := func(work string, target float64, m []measure.Series) {
		measure.AtLeast(t, work+", times the faster peer", overPeers(m), target, "%v a cycle against zk.Lock's %v and Curator's %v", m[0], m[1], m[2])
	}
	const cycles = 160
	bare := contend(t, 1, cycles, func() func() error { return dialBare(t, addr).lockCycle })
	plain := contend(t, 1, cycles, func() func() error { return plainLockCycle(t, addr) })
	m := measure.Alternate(15, 151, append(locks(t, java, addr, 1, cycles), plain, bare)...)
	measure.AtLeast(t, "Mutex uncontended, times go-zookeeper making the same requests", m[3].Over(m[0]), 0.95,
		"%v a cycle against %v; %.2f times the faster peer, and %.2f times a bare socket", m[0], m[3], overPeers(m), m[4].Over(m[0]))
	againstPeers("Mutex with 8 sessions", 1, measure.Alternate(10, 61, locks(t, java, addr, 8, cycles)...))

	distant := far(t, addr, 2*time.Millisecond)
	againstPeers("Mutex uncontended, 2 ms away", 1.4, measure.Alternate(1, 15, locks(t, java, distant, 1, 32)...))
	againstPeers("Mutex with 8 sessions, 2 ms away", 1.4, measure.Alternate(1, 15, locks(t, java, distant, 8, 96)...))
}

// follow returns a cache of /tree that is ready, and a function that adds a node
// through writer and waits until the cache has it.
func follow(ctx context.Context, t *testing.T, c, writer coord.Coordinator) (*recipes.Cache, func(path string)) {
	cache := recipes.NewCache(c, "/tree", recipes.CacheSubtree)
	go func() { _ = cache.Run(ctx) }() // Ready returns its error.
	measure.Must(t, cache.Ready(ctx))
	return cache, func(path string) {
		_, err := writer.Create(ctx, path, nil)
		measure.Must(t, err)
		for _, found := cache.Get(path); !found; _, found = cache.Get(path) {
			time.Sleep(time.Millisecond)
		}
	}
}

func TestCache(t *testing.T) {
	const nodes = 10_000
	addr, java := server(t), curator(t)
	writer := connect(t, addr)
	fill(t, writer, nodes, make([]byte, 100))
	// Each load has a new client, so that the server holds none of its watches yet.
	ours := func() time.Duration {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		c := connect(t, addr, coord.WithMaxInFlight(nodes))
		defer c.Close()
		began, probe := time.Now(), leaf(nodes-1)+"/probe"
		cache, add := follow(ctx, t, c, writer)
		add(probe) // It shows that even the last leaf is watched.
		took := time.Since(began)
		require.Len(t, cache.Children("/tree"), nodes)
		measure.Must(t, writer.Delete(ctx, probe, coord.AnyVersion))
		return took
	}
	m := measure.Alternate(4, 31, ours, func() time.Duration { return java("load", addr, "/tree", nodes+1) }, dialBare(t, addr).gets(nodes))
	measure.AtLeast(t, "Cache of 10,000 nodes, ready and watched, times CuratorCache", m[1].Over(m[0]), 1.4,
		"%v against %v; a bare socket that only reads each node gets %.2f", m[0], m[1], m[1].Over(m[2]))
}

func TestLargeCache(t *testing.T) {
	const nodes = 100_000
	ctx, addr := t.Context(), server(t)
	writer := connect(t, addr)
	fill(t, writer, nodes, nil)
	var line wiretap
	c := connect(t, addr, coord.WithDialer(line.dial), coord.WithMaxInFlight(500), coord.WithSessionTimeout(time.Minute))
	_, add := follow(ctx, t, c, writer)
	add(leaf(nodes-1) + "/probe")
	before := line.bytes.Load()
	add(leaf(nodes))
	measure.Must(t, c.Sync(ctx))
	measure.AtMost(t, "One new child among 100,000 in a cache, in KB on the wire", float64(line.bytes.Load()-before)/1000, 10, "")

	m := measure.Alternate(0, 3, func() time.Duration {
		line.cut()
		return measure.Each(1, func(int) { _, _, err := c.Get(ctx, "/tree"); measure.Must(t, err) })
	})
	measure.AtMost(t, "Get after a reconnect with that cache, in s", m[0].Median().Seconds(), 1, "%v", m[0])
}
