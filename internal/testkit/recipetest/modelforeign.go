package recipetest

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// foreignModel has recipes meet what people and other programs have stored. They read what they
// can, say so where they cannot, and overwrite nothing.
func foreignModel(ctx context.Context, m *modelRun) {
	const path = "/app/foreign"
	c := m.clients[0]
	malformed := func(node, data string, calls func() []error) {
		m.must(m.Preload(map[string][]byte{node: []byte(data)}))
		for i, err := range calls() {
			require.ErrorIs(m, err, recipes.ErrMalformed, "call %d on %q", i, data)
		}
		now, _ := m.Node(node)
		m.must(same("the data", string(now.Data), data), recipes.DeleteAll(ctx, c, path))
	}
	p, s := recipes.NewPartitioner(c, path), recipes.NewSchedule(c, path, recipes.Every(time.Second))
	malformed(path+"/"+layout.Plan, pick(m, "text", `{"":["x","x"]}`, `{"":["a/b"]}`), func() []error {
		return []error{p.SetShards(ctx, []string{"y"}), errOf(p.Shards(ctx)), sees(p.Observe(ctx), count, -1), p.Run(ctx, "a", nil)}
	})
	malformed(path+"/"+layout.LastRun, pick(m, "text", "{}"), func() []error { return []error{errOf(s.Status(ctx)), s.Run(ctx, "a", nil)} })
	first, second := layout.Participant("a"), layout.Participant("b")
	malformed(path, pick(m, "text", max(first, second)+" "+min(first, second)), func() []error {
		return []error{errOf(recipes.NewDoubleBarrier(c, path, 1).Enter(ctx))}
	})
	malformed(path, "text", func() []error {
		return []error{errOf(numberAt(c, path).Get(ctx)), errOf(numberAt(c, path).Update(ctx, func(int) (int, error) { return 1, nil }))}
	})

	m.must(m.Preload(map[string][]byte{path + "/a": nil}))
	require.ErrorIs(m, errOf(recipes.NewGroup(c, path).Join(ctx, "a", nil)), coord.ErrNodeExists)
	foreignInstances(ctx, m)
	foreignItems(ctx, m)
	badArguments(ctx, m)
}

// foreignInstances registers an instance by hand, in one of the ways that Curator reads or refuses.
func foreignInstances(ctx context.Context, m *modelRun) {
	const path = "/app/services"
	epoch := time.UnixMilli(0)
	written := []struct {
		json string
		want []recipes.Instance
	}{
		{`{"address":"h","port":"80","sslPort":"null","enabled":0}`, []recipes.Instance{{Service: "api", ID: "a", Address: "h", Port: 80, Disabled: true, Registered: epoch}}},
		{"\ufeff" + `{"id":7,"port":80.5,"enabled":1,"payload":null}`, []recipes.Instance{{Service: "api", ID: "7", Port: 80, Registered: epoch}}},
		{`{"name":"n","enabled":" TRUE ","uriSpec":"{x}","address":{}}`, []recipes.Instance{{Service: "n", ID: "a", URISpec: "{x}", Registered: epoch}}},
		{`{"port":80}`, nil}, {`{"id":"a","port":[80]}`, nil}, {`{"id":"a","port":1e30}`, nil}, {`{"id":"a","port":"http"}`, nil},
	}
	d := recipes.NewDiscovery(m.clients[0], path)
	m.must(m.Preload(map[string][]byte{path + "/api": []byte(`{"id":"no instance"}`)}))
	observed, stop := follow(ctx, m, func(ctx context.Context) iter.Seq2[[]recipes.Instance, error] { return d.Observe(ctx, "api") })
	for range 3 {
		each := pick(m, written...)
		m.must(m.Preload(map[string][]byte{path + "/api/a": []byte(each.json)}))
		settle()
		m.must(same("the instances", got(d.Instances(ctx, "api"))(m), each.want), same("the observed instances", observed(), each.want))
	}
	stop()

	m.must(m.Preload(map[string][]byte{path + "/two/a": []byte(`{"id":"a"}`), path + "/two/b": []byte(`{"id":"b"}`)}))
	for first, tries := map[string]bool{}, 0; len(first) < 2; tries++ {
		require.Less(m, tries, 40, "new pickers all begin with the same instance")
		p := got(d.Picker(ctx, "two"))(m)
		first[got(p.Pick())(m).ID] = true
		p.Close()
	}

	since := time.UnixMilli(5000)
	r := got(d.Register(ctx, recipes.Instance{Service: "own", Registered: since}))(m)
	m.must(same("the time", got(d.Instances(ctx, "own"))(m)[0].Registered, since), r.Update(ctx, recipes.Instance{Registered: epoch}))
	node, _ := m.Node(path + "/own/" + r.ID())
	require.Contains(m, string(node.Data), `"port":null,"sslPort":null,"payload":null,"registrationTimeUTC":0,"serviceType":"DYNAMIC","uriSpec":null}`)
	m.must(r.Deregister(ctx))
}

// foreignItems leaves nodes of no kind in a queue, and takes a key's nodes away.
func foreignItems(ctx context.Context, m *modelRun) {
	q := jobsAt(m.clients[0]).WithKey("k")
	m.must(q.Put(ctx, nil, 0))
	pointer, want := m.below(jobsPath + "/" + layout.Keys + "/")[1], 2
	switch m.Choose(4) {
	case 0:
		m.evict(ctx, pointer)
	case 1: // Another key has the same short name.
		m.must(m.Preload(map[string][]byte{pointer[:strings.LastIndex(pointer, "/")]: []byte("another digest")}))
	case 2: // A consumer of 1589cc9 has finished the item.
		m.evict(ctx, m.below(jobsPath + "/" + layout.PriorityDir(0) + "/")[0])
		want = 1
	default:
		want = 1
	}
	item := layout.Item.Name(strings.Repeat("0", 36)) + "0000000000"
	m.must(m.Preload(map[string][]byte{jobsPath + "/notes/" + item: nil, jobsPath + "/dead/notes": nil, jobsPath + "/delayed/notes": nil}))
	m.must(q.Put(ctx, nil, 0), same("the length", got(q.Len(ctx))(m), want))
	require.Empty(m, got(q.DeadLetters(ctx))(m))
	for range want {
		m.must(got(q.TryTake(ctx))(m).Ack(ctx))
	}
	require.ErrorIs(m, errOf(q.TryTake(ctx)), recipes.ErrEmpty)
}

func badArguments(ctx context.Context, m *modelRun) {
	c, nan := m.clients[0], math.NaN()
	float, latch := recipes.ValueOf[float64](recipes.NewValue(c, "/float")), recipes.NewHeartbeatLatch(c, "/latch", "a", time.Minute)
	plain, other := got(leaderAt(c, "/latch")(ctx))(m), got(recipes.NewHeartbeatLatch(c, "/other", "a", time.Minute).Campaign(ctx))(m)
	m.refused(
		float.Set(ctx, nan), errOf(float.CompareAndSet(ctx, 0, nan)), recipes.QueueOf[float64](jobsAt(c)).Put(ctx, nan, 0),
		latch.Beat(nil), latch.Beat(plain), latch.Beat(other), errOf(recipes.NewHeartbeatLatch(c, "/l", "a", 0).Campaign(ctx)),
		errOf(recipes.NewMultiMutex(c, nil).Lock(ctx)), errOf(recipes.NewMultiMutex(c, []string{"/a", "b"}).Lock(ctx)),
		errOf(recipes.NewSemaphore(c, "/s", 0).Acquire(ctx)), errOf(recipes.NewDoubleBarrier(c, "/b", 0).Enter(ctx)),
		recipes.NewPartitioner(c, "/p").WithBackoff(2, 1).Run(ctx, "a", nil), recipes.NewPartitioner(c, "/p").SetShards(ctx, []string{"a\x00"}),
		errOf(recipes.NewCounter(c, "/n").WithGuard(coord.DeleteOp("/x", 0)).Next(ctx)), errOf(jobsAt(c).WithGuard(coord.DeleteOp("/x", 0)).Len(ctx)),
	)
	m.refused(recipes.DeleteAll(ctx, m.Client("inner", coord.WithNamespace("/inner")), "/"))
	m.must(plain.Release(ctx), other.Release(ctx), recipes.NoRetry(nil), jobsAt(c).WithTimeout(0).Put(ctx, nil, 0))
	require.ErrorIs(m, errOf(jobsAt(c).WithGuard(coord.CheckOp("/gone", coord.AnyVersion)).TryTake(ctx)), recipes.ErrLeaseLost)
	require.Contains(m, recipes.RetryAfter(nil, time.Second).Error(), "1s")
}

// peersModel shares recipes with clients that keep only Curator's rules, or those of 1589cc9.
func peersModel(ctx context.Context, m *modelRun) {
	if m.Choose(3) == 0 {
		oldMember(ctx, m)
		return
	}
	const path = "/app/round"
	m.must(m.Preload(map[string][]byte{path: nil}))
	for round := range 2 {
		peer := fmt.Sprint(path, "/", pick(m, "00000000", "ffffffff"), "-0000-4000-8000-00000000000", round)
		if m.Choose(2) == 1 { // Curator has left it from an earlier round.
			m.apply(ctx, coord.CreateOp(path+"/ready", nil))
		}
		entering := begin(ctx, recipes.NewDoubleBarrier(m.clients[1], path, 2).Enter)
		require.False(m, entering.returned(), "it has passed alone")
		stays := m.exists(path+"/ready") || m.Choose(2) == 1
		if stays {
			m.apply(ctx, coord.CreateOp(peer, nil, coord.Ephemeral))
		} else { // The peer has counted two, and has left at once.
			m.apply(ctx, coord.MultiOp(coord.CreateOp(peer, nil), coord.CreateOp(path+"/ready", nil), coord.DeleteOp(peer, coord.AnyVersion)))
		}
		p := got(entering.result())(m)
		require.True(m, m.exists(path+"/ready"), "Curator waits for that")
		leaving := begin(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, p.Leave(ctx) })
		require.Equal(m, !stays, leaving.returned(), "whether it has left")
		if nodes := m.below(path + "/"); stays {
			// Curator leaves once it finds itself alone, or one lower node. So the lowest goes last.
			require.Len(m, nodes, map[bool]int{true: 2, false: 3}[strings.HasPrefix(peer, path+"/0")])
		}
		m.apply(ctx, coord.DeleteOp(peer, coord.AnyVersion))
		m.must(errOf(leaving.result()), same("the nodes that are left", m.below(path+"/"), []string{}))
	}
}

// oldMember has a partitioner's member of 1589cc9 come and go. It must get a share, in a plan that it would not rewrite.
func oldMember(ctx context.Context, m *modelRun) {
	const path = "/app/shards"
	shards := pick(m, []string{"x"}, []string{"w", "x", "y", "z"})
	p := recipes.NewPartitioner(m.clients[1], path).WithGrace(time.Hour)
	m.must(p.SetShards(ctx, shards))
	stop := m.start(ctx, func(ctx context.Context) error {
		return p.Run(ctx, "new", func(context.Context, string, *recipes.Lease) error { return nil })
	})
	owned := func() int {
		settle()
		return len(slices.DeleteFunc(got(p.Shards(ctx))(m), func(s recipes.Shard) bool { return s.Owner.ID == "" }))
	}
	m.must(same("the shards with an owner", owned(), len(shards)))
	old := layout.Permit.Name("00000000-0000-4000-8000-000000000000") + "0000000009"
	m.apply(ctx, coord.CreateOp(path+"/"+layout.Members+"/"+old, nil, coord.Ephemeral))
	m.must(same("the shards with an owner", owned(), (len(shards)+1)/2))
	plan, _ := m.Node(path + "/" + layout.Plan)
	require.NotContains(m, string(plan.Data), "[]")
	require.Equal(m, len(shards) > 1, strings.Contains(string(plan.Data), fmt.Sprintf("%q:", old)), "%s", plan.Data)
	m.apply(ctx, coord.DeleteOp(path+"/"+layout.Members+"/"+old, coord.AnyVersion))
	m.must(same("the shards with an owner", owned(), len(shards)))
	stop()
}
