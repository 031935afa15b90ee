package recipetest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// restartsModel restarts a fleet's members in a drawn way, after which each id has the shards that it had.
func restartsModel(ctx context.Context, m *modelRun) {
	m.Heal() // A member that is slow to answer loses its share.
	f := newShardFleet(m, 0)
	for i := range 3 + m.Choose(9) {
		f.set = append(f.set, fmt.Sprintf("%02d", i))
	}
	m.must(recipes.NewPartitioner(m.clients[0], shardPath).SetShards(ctx, f.set))
	defer f.leaveAll()
	restart := pick(m, restartSome, restartSome, restartWithinGrace, surgeAll, restartAfterChurn)
	ids := []string{"v", "w", "x", "y", "z"}[:3+m.Choose(3)]
	restart(ctx, f, ids)
}

// shuffled returns the ids in a drawn order.
func (f *shardFleet) shuffled(ids []string) (order []string) {
	for i, id := range ids {
		order = slices.Insert(order, f.Choose(i+1), id)
	}
	return order
}

// joinInTurn has members join one by one, and returns who then works on what.
func (f *shardFleet) joinInTurn(ctx context.Context, ids []string) map[string]string {
	for _, id := range ids {
		f.join(ctx, id)
		settleBriefly()
	}
	return f.owners(ctx, 0)
}

// restartSome stops some members, and starts them again in another order.
func restartSome(ctx context.Context, f *shardFleet, ids []string) {
	before := f.joinInTurn(ctx, ids)
	for range 2 {
		stopped := f.shuffled(ids)[f.Choose(len(ids)):]
		for _, id := range stopped {
			f.leave(id)
			settleBriefly()
		}
		f.must(same(fmt.Sprint("the owners after a restart of ", stopped), f.joinInTurn(ctx, f.shuffled(stopped)), before))
	}
}

// restartWithinGrace stops all members but one, and starts them again. Meanwhile their shards have no owner.
func restartWithinGrace(ctx context.Context, f *shardFleet, ids []string) {
	f.grace = time.Minute
	before, stopped := f.joinInTurn(ctx, ids), f.shuffled(ids)[1:]
	for _, id := range stopped {
		f.leave(id)
	}
	for _, id := range f.shuffled(stopped) {
		after, want := f.joinInTurn(ctx, []string{id}), maps.Clone(before)
		maps.DeleteFunc(want, func(_, owner string) bool { return f.stops[owner] == nil })
		f.must(same("the owners", after, want))
	}
}

// surgeAll starts each member's successor before it stops that member, with several such pairs at a time.
func surgeAll(ctx context.Context, f *shardFleet, ids []string) {
	before := f.joinInTurn(ctx, ids)
	var old []func()
	for waiting := f.shuffled(ids); len(waiting)+len(old) > 0; settleBriefly() {
		if len(old) == 0 || len(waiting) > 0 && f.Choose(2) == 1 {
			old = append(old, f.stops[waiting[0]])
			f.join(ctx, waiting[0])
			waiting = waiting[1:]
		} else {
			i := f.Choose(len(old))
			old[i]()
			old = slices.Delete(old, i, i+1)
		}
	}
	f.must(same("the owners", f.owners(ctx, 0), before))
	require.NotContains(f, string(f.nodeAt(shardPath+"/"+layout.Plan).Data), " ", "the plan has nothing to remember")
	f.leave(ids[0])
	f.must(movedLeast(before, f.owners(ctx, 0), nil, ids[1:]))
}

// restartAfterChurn has members come and go for good, and then restarts each. The first has had every shard when it returns.
func restartAfterChurn(ctx context.Context, f *shardFleet, ids []string) {
	f.grace = pick(f.modelRun, 0, 0, time.Second)
	before := f.joinInTurn(ctx, ids[:1])
	for _, id := range slices.Concat(ids, ids[:1], f.shuffled(ids)[:2]) {
		if f.stops[id] == nil {
			f.join(ctx, id)
		} else {
			f.leave(id)
		}
		after, moved := f.owners(ctx, 0), 0
		for shard, id := range after {
			if before[shard] != id && f.stops[before[shard]] != nil {
				moved++
			}
		}
		// One that returns takes at most a full share, and others may have to make up for that.
		require.LessOrEqual(f, moved, 2*((len(f.set)+len(f.stops)-1)/max(1, len(f.stops))), "from %v to %v", before, after)
		before = after
	}
	for _, id := range slices.Sorted(maps.Keys(f.stops)) {
		f.leave(id)
		settleBriefly()
		f.must(same("the owners after a restart", f.joinInTurn(ctx, []string{id}), before))
	}
}
