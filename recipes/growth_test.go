package recipes_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// wide lets one client stand in for many.
var wide = coord.WithMaxInFlight(1000)

func TestPartitionerJoinCostsByTheMembersAndTheShardsThatMove(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		const members, shards, moved = 50, 1000, 1000 / 51
		var m meter
		f := w.fleet(0)
		for i := range members {
			f.join(m.on(w.client(fmt.Sprint(i))), fmt.Sprint(i))
		}
		m.settle()
		require.NoError(t, recipes.NewPartitioner(w.admin, "/p").SetShards(w.ctx, numbered(shards)))
		f.await(slices.Repeat([]int{shards / members}, members)...)
		requests, bytes := m.during(func() { f.join(m.on(w.admin), "new") })
		t.Log(requests, "requests,", bytes, "bytes")
		require.Equal(t, moved, f.starts)
		require.Less(t, requests, 10*(members+moved))
	})
}

func TestDoubleBarrierRoundCostsByItsSize(t *testing.T) {
	cost := map[int]int{}
	for _, size := range []int{20, 200} {
		onSim(t, func(t *testing.T, w *world) {
			var m meter
			c := m.on(w.client("a", wide))
			cost[size], _ = m.during(func() {
				var entrants []*future[*recipes.Participant]
				for i := range size {
					entrants = append(entrants, w.enter(c, size))
					if i%2 == 0 {
						time.Sleep(20 * everyStep)
					}
				}
				var leaving []*future[struct{}]
				for _, e := range entrants {
					leaving = append(leaving, begin(w, e.must().Leave))
					time.Sleep(20 * everyStep)
				}
				for _, l := range leaving {
					l.must()
				}
			})
			t.Log(size, "participants:", cost[size], "requests")
		})
	}
	require.LessOrEqual(t, cost[200], 15*cost[20])
}
