package recipes_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

// A fleet runs members of the partitioner at /p, and records what they work on.
type fleet struct {
	w      *world
	mu     sync.Mutex
	owners map[string]string
	starts int
}

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("s%04d", i))
	}
	return names
}

func (w *world) fleet(shards int) *fleet {
	require.NoError(w.t, recipes.NewPartitioner(w.admin, "/p").SetShards(w.ctx, numbered(shards)))
	return &fleet{w: w, owners: map[string]string{}}
}

// join returns a function that makes the member leave.
func (f *fleet) join(c coord.Coordinator, id string) (leave func()) {
	ctx, cancel := context.WithCancel(f.w.ctx)
	running := begin(f.w, func(context.Context) error {
		return recipes.NewPartitioner(c, "/p").Run(ctx, id, func(ctx context.Context, shard string, _ *recipes.Lease) error {
			f.mu.Lock()
			assert.Empty(f.w.t, f.owners[shard], shard)
			f.owners[shard] = id
			f.starts++
			f.mu.Unlock()
			<-ctx.Done()
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.owners, shard)
			return ctx.Err()
		})
	})
	return func() {
		cancel()
		require.ErrorIs(f.w.t, onlyErr(running.wait()), context.Canceled)
	}
}

// await waits for the loads, in any order, and returns how many works have started since it last did.
func (f *fleet) await(loads ...int) (starts int) {
	f.w.t.Helper()
	f.w.eventually(fmt.Sprint("the loads are ", loads), func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		load := map[string]int{}
		for _, id := range f.owners {
			load[id]++
		}
		if !slices.Equal(slices.Sorted(maps.Values(load)), loads) {
			return false
		}
		starts, f.starts = f.starts, 0
		return true
	})
	return starts
}

func TestPartitionerMovesOnlyTheShardsThatItMust(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		f, p := w.fleet(10), recipes.NewPartitioner(w.admin, "/p")
		next := pull(w, p.Observe)
		require.Equal(t, recipes.Shard{Name: "s0009"}, next()[9])
		leaveA := f.join(w.admin, "a")
		require.Equal(t, 10, f.await(10))
		f.join(w.admin, "b")
		require.Equal(t, 5, f.await(5, 5))
		f.join(w.admin, "c")
		require.Equal(t, 3, f.await(3, 3, 4))
		leaveA()
		require.Equal(t, 4, f.await(5, 5))
		require.NoError(t, p.SetShards(w.ctx, numbered(13)))
		require.Equal(t, 3, f.await(6, 7))

		listed := start(w, p.Shards).must()
		for _, shard := range listed {
			require.Equal(t, f.owners[shard.Name], shard.Owner.ID)
		}
		for !slices.Equal(next(), listed) { //nolint:revive // It fails when the test runs out of time.
		}
		require.NoError(t, p.SetShards(w.ctx, nil))
		f.await()
	})
}

func TestPartitionerHandsOverAtOnceWhileAnotherMemberIsDead(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		f := w.fleet(6)
		f.join(w.client("a"), "oldest")
		f.await(6)
		leave := f.join(w.admin, "b")
		f.join(w.admin, "c")
		f.await(2, 2, 2)
		w.inject(fault.Partition("a"))
		began := time.Now()
		leave()
		f.await(2, 3)
		require.Less(t, time.Since(began), 100*everyStep)
		f.await(6)
		w.inject(fault.HealClient("a"))
		f.await(3, 3)
	})
}

func TestPartitionerPassesAShardOnOnlyOnceItsWorkHasReturned(t *testing.T) {
	onSim(t, func(_ *testing.T, w *world) {
		f, finish := w.fleet(3), make(chan struct{})
		ctx, cancel := context.WithCancel(w.ctx)
		slow := begin(w, func(context.Context) error {
			return recipes.NewPartitioner(w.admin, "/p").Run(ctx, "slow", func(_ context.Context, shard string, _ *recipes.Lease) error {
				if shard == "s0000" {
					<-finish
				}
				return nil
			})
		})
		slow.requireBlocked()
		f.join(w.admin, "b")
		f.await(1)
		cancel()
		f.await(2)
		slow.requireBlocked()
		f.await(2)
		close(finish)
		f.await(3)
	})
}

func TestPartitionerMemberLeavesWithItsWorksError(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		w.fleet(3)
		require.Equal(t, io.EOF, recipes.NewPartitioner(w.admin, "/p").Run(w.ctx, "a", func(_ context.Context, shard string, _ *recipes.Lease) error {
			return map[string]error{"s0001": io.EOF}[shard]
		}))
		w.awaitNoEphemerals()
	})
}

func TestPartitionerTakesAShardAgainWhenItsNodesAreDeleted(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		f := w.fleet(2)
		f.join(w.admin, "a")
		f.await(2)
		for dir, restarts := range map[string]int{"/p/locks/s0000": 1, "/p/members": 2} {
			require.NoError(t, w.admin.Delete(w.ctx, dir+"/"+w.children(dir)[0], coord.AnyVersion))
			time.Sleep(time.Second)
			require.Equal(t, restarts, f.await(2))
		}
	})
}

func TestPartitionerRefusesBadInput(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		p := recipes.NewPartitioner(w.admin, "/p")
		for _, name := range []string{"", "a/b", "..", "a\nb"} {
			require.ErrorIs(t, p.SetShards(w.ctx, []string{"fine", name}), coord.ErrInvalid, name)
		}
		require.ErrorIs(t, p.SetShards(w.ctx, []string{strings.Repeat("x", 600_000)}), coord.ErrTooLarge)
		for _, data := range []string{"settings", `{"a":["../x"]}`, `{"a":["x"],"b":["x"]}`} {
			w.write("/p/plan", data)
			for _, err := range []error{p.SetShards(w.ctx, nil), p.Run(w.ctx, "a", nil), onlyErr(p.Shards(w.ctx)), untilErr(p.Observe(w.ctx))} {
				require.ErrorIs(t, err, recipes.ErrMalformed, data)
			}
			require.Equal(t, data, string(w.dataAt("/p/plan")))
		}
	})
}
