package recipetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
)

// A shardFleet is the members of one partitioner.
type shardFleet struct {
	*modelRun
	// linger is how long work goes on after its context has ended.
	grace, linger time.Duration
	stops         map[string]func() // by id
	set           []string

	mu      sync.Mutex
	working map[string]string // by shard
	former  map[string]bool   // by id and shard, whether it may have had that
}

func newShardFleet(m *modelRun, grace time.Duration, set ...string) *shardFleet {
	return &shardFleet{modelRun: m, grace: grace, set: set, stops: map[string]func(){}, working: map[string]string{}, former: map[string]bool{}}
}

func (f *shardFleet) join(ctx context.Context, id string) {
	f.joinOn(ctx, pick(f.modelRun, f.clients...), id)
}

func (f *shardFleet) joinOn(ctx context.Context, c coord.Coordinator, id string) {
	p := recipes.NewPartitioner(c, shardPath).WithGrace(f.grace)
	f.stops[id] = f.start(ctx, func(ctx context.Context) error {
		return p.Run(ctx, id, func(ctx context.Context, shard string, _ *recipes.Lease) error {
			f.mu.Lock()
			if f.working[shard] != "" {
				f.Errorf("%s and %s both work on %s", f.working[shard], id, shard)
			}
			f.working[shard], f.former[id+shard] = id, true
			f.mu.Unlock()
			<-ctx.Done()
			time.Sleep(f.linger)
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.working, shard)
			return nil
		})
	})
}

func (f *shardFleet) leave(id string) {
	f.stops[id]()
	delete(f.stops, id)
}

func (f *shardFleet) leaveAll() {
	for _, id := range slices.Sorted(maps.Keys(f.stops)) {
		f.leave(id)
	}
}

// loads returns the number of shards that each member works on.
func (f *shardFleet) loads() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	loads := map[string]int{}
	for _, id := range f.working {
		loads[id]++
	}
	return loads
}

// memberNode returns the node of the partitioner's member with an id.
func (m *modelRun) memberNode(id string) (node simbackend.Node) {
	for _, n := range m.Nodes() {
		if string(n.Data) == id && strings.HasPrefix(n.Path, shardPath+"/"+layout.Members+"/") {
			node = n
		}
	}
	return node
}

// leaveEarly has a newcomer leave before the others have let go of its share, which may be any shards.
func (f *shardFleet) leaveEarly(id string) {
	settle()
	f.leave(id)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, shard := range f.set {
		f.former[id+shard] = true
	}
}

// owners waits for the members to act, and returns who then works on what.
func (f *shardFleet) owners(ctx context.Context, after time.Duration) map[string]string {
	time.Sleep(after + f.linger + 4*time.Second)
	listed, err := recipes.NewPartitioner(f.clients[0], shardPath).Shards(ctx)
	named := map[string]string{}
	for _, shard := range listed {
		named[shard.Name] = shard.Owner.ID
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(named, func(_, id string) bool { return id == "" })
	f.must(err, same("the owners", named, f.working), same("the number of shards", len(listed), len(f.set)))
	return named
}

// shardsModel has members join and leave, and changes the set. Each change moves only the shards that it must.
func shardsModel(ctx context.Context, m *modelRun) {
	f := newShardFleet(m, pick(m, 0, 20*time.Second), "0", "1", "2", "3")
	f.linger = pick(m, 0, 2*time.Second)
	p := recipes.NewPartitioner(m.clients[0], shardPath)
	m.must(p.SetShards(ctx, f.set))
	f.join(ctx, "stayer")
	before := f.owners(ctx, 0)
	for range 4 {
		f.mu.Lock()
		returning := maps.Clone(f.former)
		f.mu.Unlock()
		switch id, kind := pick(m, "x", "y"), m.Choose(4); {
		case kind == 3:
			returning, f.set = nil, pick(m, []string{"0", "1", "2", "3", "4"}, []string{"1", "3"}, []string{"0", "2", "4"})
			m.must(p.SetShards(ctx, f.set))
		case f.stops[id] == nil:
			if f.join(ctx, id); kind == 2 && f.grace == 0 {
				f.leaveEarly(id)
				before = nil
			}
		case kind == 2 && f.grace > 0:
			f.leave(id)
			require.NotContains(m, slices.Collect(maps.Values(f.owners(ctx, 0))), id)
			f.join(ctx, id)
			m.must(same("the owners after a restart", f.owners(ctx, 0), before))
		case kind == 1:
			m.evict(ctx, m.memberNode(id).Path) // It joins again.
			before = nil
		default:
			returning = nil
			f.leave(id)
		}
		after := f.owners(ctx, f.grace)
		m.must(same("the number of shards with an owner", len(after), len(f.set)), movedLeast(before, after, returning, slices.Sorted(maps.Keys(f.stops))))
		before = after
	}
	f.leaveAll()
	shardsFail(ctx, m, p)
}

// shardsFail checks that a member ends with its function's error, and that bad arguments are refused.
func shardsFail(ctx context.Context, m *modelRun, p *recipes.Partitioner) {
	errWork := errors.New("the work has failed")
	require.ErrorIs(m, p.Run(ctx, "failing", func(context.Context, string, *recipes.Lease) error { return errWork }), errWork)
	m.refused(p.SetShards(ctx, []string{"a/b"}), p.WithGrace(-1).Run(ctx, "x", nil), p.WithBackoff(0, time.Second).Run(ctx, "x", nil))
}

// movedLeast fails unless the loads differ by at most one, and no member has both lost and gained a shard.
// A member that returns gets its own shards back, so the moves in returning do not count.
func movedLeast(before, after map[string]string, returning map[string]bool, members []string) error {
	loads, lost, gained := map[string]int{}, map[string]bool{}, map[string]bool{}
	for shard, id := range after {
		if loads[id]++; before[shard] != id && !returning[id+shard] {
			lost[before[shard]], gained[id] = true, true
		}
	}
	for _, id := range members {
		if even := len(after) / len(members); loads[id] < even || loads[id] > (len(after)+len(members)-1)/len(members) || (lost[id] && gained[id]) {
			return fmt.Errorf("the owners have gone from %v to %v", before, after)
		}
	}
	return nil
}
