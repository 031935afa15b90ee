package recipetest

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/recipes"
)

// memberModels are those of groups, caches, barriers and shards.
var memberModels = []namedModel{{"Registry", registryModel, 60, 7}, {"Shards", shardsModel, 30, 3}, {"Restarts", restartsModel, 35, 0}}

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
