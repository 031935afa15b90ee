package recipetest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/recipes"
)

// follow runs an observer, and returns what it has yielded last.
func follow[T any](ctx context.Context, m *modelRun, observer func(context.Context) iter.Seq2[T, error], onYield ...func()) (last func() T, stop func()) {
	for _, err := range observer(ctx) { // It yields at once, and must stop when told to.
		m.must(err)
		break
	}
	var seen atomic.Pointer[T]
	return func() T { return *seen.Load() }, m.start(ctx, func(ctx context.Context) error {
		for value, err := range observer(ctx) {
			if err != nil {
				return err
			}
			seen.Store(&value)
			for _, f := range onYield {
				f()
			}
		}
		return errors.New("the observer stopped without an error")
	})
}

// registryModel registers, updates, evicts and deregisters instances. Every view of them must agree.
func registryModel(ctx context.Context, m *modelRun) {
	const path, service = "/app/services", "api"
	m.must(m.Preload(map[string][]byte{path + "/" + service + "/stranger": []byte("no instance")}))
	reader, group := recipes.NewDiscovery(m.clients[1], path), recipes.NewGroup(m.clients[1], path+"/"+service)
	picker, err := reader.Picker(ctx, service, recipes.WithFilter(func(i recipes.Instance) bool { return i.Address != "far" }))
	m.must(err)
	observed, stopObserver := follow(ctx, m, func(ctx context.Context) iter.Seq2[[]recipes.Instance, error] { return reader.Observe(ctx, service) })
	var yields atomic.Int32
	members, stopMembers := follow(ctx, m, group.Observe, func() { yields.Add(1) })
	registrations, want := map[string]*recipes.Registration{}, map[string]recipes.Instance{}
	for range 6 {
		i := recipes.Instance{
			Service: service, ID: pick(m, "x", "y", "z"), Address: pick(m, "near", "near", "far"), Port: pick(m, 80, 0, 65535), TLSPort: pick(m, 0, 443),
			URISpec: pick(m, "", "{scheme}://{address}/x"), Payload: pick(m, nil, []byte(`{"a":"<b>"}`)), Disabled: m.Choose(4) == 3,
		}
		switch r, kind, d := registrations[i.ID], m.Choose(4), recipes.NewDiscovery(pick(m, m.clients...), path); {
		case r == nil:
			registered := time.UnixMilli(time.Now().UnixMilli())
			registrations[i.ID], err = d.Register(ctx, i)
			i.Registered = registered
			want[i.ID] = i
			m.must(err)
		case kind < 2:
			m.must(r.Update(ctx, i))
			i.Registered = want[i.ID].Registered
			want[i.ID] = i
			m.refused(r.Update(ctx, recipes.Instance{ID: "other"}), r.Update(ctx, recipes.Instance{Service: "other"}), r.Update(ctx, recipes.Instance{Port: -1}),
				r.Update(ctx, recipes.Instance{TLSPort: 65536}), r.Update(ctx, recipes.Instance{Payload: []byte("{")}), r.Update(ctx, recipes.Instance{Address: "\xff"}))
		case kind == 2:
			m.evict(ctx, path+"/"+service+"/"+i.ID)
		default:
			m.must(r.Context().Err(), r.Deregister(ctx))
			require.Error(m, r.Update(ctx, i))
			delete(registrations, i.ID)
			delete(want, i.ID)
		}
		settle()
		listed, err := reader.Instances(ctx, service)
		all := slices.SortedFunc(maps.Values(want), func(a, b recipes.Instance) int { return int(a.ID[0]) - int(b.ID[0]) })
		m.must(err, same("the instances", listed, all), same("the observed instances", observed(), all), checkPicks(picker, all))
		m.must(checkGroup(ctx, group, members(), slices.Sorted(maps.Keys(want))))
	}
	before := yields.Load()
	m.must(m.Preload(map[string][]byte{path + "/" + service + "/stranger": []byte("still none")}))
	settle()
	m.must(same("the states that a stranger's change has yielded", yields.Load()-before, 0))
	for _, id := range slices.Sorted(maps.Keys(registrations)) {
		m.must(registrations[id].Deregister(ctx))
	}
	picker.Close()
	require.ErrorIs(m, errOf(picker.Pick()), context.Canceled)
	m.refused(errOf(reader.Register(ctx, recipes.Instance{})), errOf(reader.Instances(ctx, "a/b")), errOf(reader.Picker(ctx, "")), errOf(group.Join(ctx, "a/b", nil)))
	stopObserver()
	stopMembers()
}

// checkPicks fails unless one round of picks gets each instance that is enabled and near.
func checkPicks(picker *recipes.Picker, all []recipes.Instance) error {
	want, got := map[string]recipes.Instance{}, map[string]recipes.Instance{}
	for _, i := range all {
		if !i.Disabled && i.Address != "far" {
			picked, _ := picker.Pick() // A failure shows as the zero instance.
			want[i.ID], got[picked.ID] = i, picked
		}
	}
	_, err := picker.Pick()
	return errors.Join(same("the picks", got, want), same("that there is none to pick", errors.Is(err, recipes.ErrNoInstances), len(want) == 0))
}

func checkGroup(ctx context.Context, group *recipes.Group, observed []recipes.Member, ids []string) error {
	listed, err := group.Members(ctx)
	var picked []string
	for range listed {
		next, nextErr := group.Next(ctx)
		picked, err = append(picked, next.ID), errors.Join(err, nextErr)
	}
	slices.Sort(picked)
	drawn, drawErr := group.Random(ctx)
	return errors.Join(err, same("the observed members", observed, listed), same("a round of picks", picked, ids),
		same("that a member is drawn", []bool{slices.Contains(ids, drawn.ID), errors.Is(drawErr, recipes.ErrNoMembers)}, []bool{len(ids) > 0, len(ids) == 0}))
}

// shardsModel has members join and leave, and changes the set. Each change moves only the shards that it must.
func shardsModel(ctx context.Context, m *modelRun) {
	const path = "/app/shards"
	grace, linger := pick(m, 0, 20*time.Second), pick(m, 0, 2*time.Second)
	var mu sync.Mutex
	working, stops, set := map[string]string{}, map[string]func(){}, []string{"0", "1", "2", "3"}
	former := map[string]bool{} // by id and shard, whether it has had that
	p := recipes.NewPartitioner(m.clients[0], path)
	m.must(p.SetShards(ctx, set))
	join := func(id string) {
		p := recipes.NewPartitioner(pick(m, m.clients...), path).WithGrace(grace)
		stops[id] = m.start(ctx, func(ctx context.Context) error {
			return p.Run(ctx, id, func(ctx context.Context, shard string, _ *recipes.Lease) error {
				mu.Lock()
				if working[shard] != "" {
					m.Errorf("%s and %s both work on %s", working[shard], id, shard)
				}
				working[shard], former[id+shard] = id, true
				mu.Unlock()
				<-ctx.Done()
				time.Sleep(linger)
				mu.Lock()
				defer mu.Unlock()
				delete(working, shard)
				return nil
			})
		})
	}
	leave := func(id string) {
		stops[id]()
		delete(stops, id)
	}
	// owners waits for the members to act, and returns who then works on what.
	owners := func(after time.Duration) map[string]string {
		time.Sleep(after + linger + 4*time.Second)
		listed, err := p.Shards(ctx)
		named := map[string]string{}
		for _, shard := range listed {
			named[shard.Name] = shard.Owner.ID
		}
		mu.Lock()
		defer mu.Unlock()
		maps.DeleteFunc(named, func(_, id string) bool { return id == "" })
		m.must(err, same("the owners", named, working), same("the number of shards", len(listed), len(set)))
		return named
	}
	join("stayer")
	before := owners(0)
	for range 4 {
		mu.Lock()
		returning := maps.Clone(former)
		mu.Unlock()
		switch id, kind := pick(m, "x", "y"), m.Choose(4); {
		case kind == 3:
			returning = nil
			set = pick(m, []string{"0", "1", "2", "3", "4"}, []string{"1", "3"}, []string{"0", "2", "4"})
			m.must(p.SetShards(ctx, set))
		case stops[id] == nil:
			if join(id); kind == 2 && grace == 0 { // It leaves before the others have let go of its share.
				settle()
				leave(id)
				before = nil
				for _, shard := range set { // It may have been given any of them.
					mu.Lock()
					former[id+shard] = true
					mu.Unlock()
				}
			}
		case kind == 2 && grace > 0:
			leave(id)
			require.NotContains(m, slices.Collect(maps.Values(owners(0))), id)
			join(id)
			m.must(same("the owners after a restart", owners(0), before))
		case kind == 1:
			for _, n := range m.Nodes() { // It joins again.
				if string(n.Data) == id && strings.HasPrefix(n.Path, path+"/members/") {
					m.evict(ctx, n.Path)
				}
			}
			before = nil
		default:
			returning = nil
			leave(id)
		}
		after := owners(grace)
		m.must(same("the number of shards with an owner", len(after), len(set)), movedLeast(before, after, returning, slices.Sorted(maps.Keys(stops))))
		before = after
	}
	for _, id := range slices.Sorted(maps.Keys(stops)) {
		leave(id)
	}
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
