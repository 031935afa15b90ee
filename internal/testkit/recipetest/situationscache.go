package recipetest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

var cacheSituations = []situation{
	{"a cache follows each kind of change with few reads", cacheFollows},
	{"a cache of over 32 nodes watches the whole tree", cacheGrows},
	{"a large cache outlasts the end of its watch", cacheLosesItsWatch},
	{"a large cache finds a node that it may not read", cacheAudits},
	{"an unreadable instance hides no other", unreadableInstance},
	{"a busy observer gets the net effect", busyObserver},
	{"a cache follows a change that repeats a zxid", repeatedZxid},
}

const treePath = "/app/tree"

// plantTree makes the children 0 to n-1 of a node.
func (m *modelRun) plantTree(path string, n int) {
	nodes := map[string][]byte{path: nil}
	for i := range n {
		nodes[fmt.Sprint(path, "/", i)] = nil
	}
	m.must(m.Preload(nodes))
}

// checkCache fails unless the cache equals the tree at path, down to a depth.
func (m *modelRun) checkCache(cache *recipes.Cache, path string, depth int) (nodes map[string]string) {
	var stored []recipes.Node
	for _, n := range m.Nodes() {
		if strings.HasPrefix(n.Path+"/", path+"/") && strings.Count(n.Path[len(path):], "/") <= depth {
			stored = append(stored, recipes.Node{Path: n.Path, Data: n.Data, Stat: n.Stat})
		}
	}
	nodes = describeNodes(stored)
	require.Equal(m, nodes, describeNodes(cached(cache, path)))
	return nodes
}

// A treeWatchGate stands between a client and the servers' persistent watches.
type treeWatchGate struct {
	asked atomic.Int32
	// The first so many watches are granted, and last as long as lease. The rest get the refusal.
	grants  int32
	lease   context.Context
	refusal error
}

func (g *treeWatchGate) on(c coord.Coordinator) coord.Coordinator {
	return coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		switch {
		case len(ops) == 0 || ops[0].Kind != coord.OpWatch:
		case g.asked.Add(1) <= g.grants:
			return next(g.lease, ops...)
		case g.refusal != nil:
			return []coord.Result{{Err: g.refusal}}
		}
		return next(ctx, ops...)
	})
}

// A treeChange is a transaction below a path, with the most requests that a cache of the
// subtree may spend on it: with a watch on each node, and with one on the whole tree.
type treeChange struct {
	ops          []coord.Op
	small, large int
}

// treeChanges need the children 0 to 2, and must be made in order.
func treeChanges(path string) []treeChange {
	create := func(name string, opts ...coord.CreateOption) coord.Op { return coord.CreateOp(path+name, nil, opts...) }
	remove := func(name string) coord.Op { return removeOp(path + name) }
	return []treeChange{
		{[]coord.Op{overwriteOp(path+"/0", "new")}, 1, 1},
		{[]coord.Op{overwriteOp(path, "new")}, 1, 1},
		{[]coord.Op{create("/0/deep"), create("/0/deep/er")}, 5, 3},
		{[]coord.Op{overwriteOp(path+"/0", "newer"), overwriteOp(path+"/0/deep/er", "new")}, 2, 2},
		{[]coord.Op{remove("/1")}, 3, 1},
		{[]coord.Op{create("/brief"), create("/brief/er"), remove("/brief/er"), remove("/brief")}, 1, 1},
		{[]coord.Op{remove("/2"), create("/2"), create("/2/new")}, 5, 3},
		{[]coord.Op{create("/1", coord.Ephemeral)}, 2, 1},
		{[]coord.Op{remove("/0/deep/er"), remove("/0/deep"), remove("/0"), remove("/1")}, 8, 4},
	}
}

func cacheFollows(ctx context.Context, m *situationRun) {
	var t meter
	size, depth := vary(m, 3, 33), vary(m, 9, 1)
	m.plantTree(treePath, size)
	scope := map[int]recipes.CacheScope{9: recipes.CacheSubtree, 1: recipes.CacheChildren}[depth]
	cache := recipes.NewCache(t.on(m.clients[1]), treePath, scope)
	defer m.start(ctx, cache.Run)()
	events := &replica{root: treePath, nodes: map[string]recipes.Node{}}
	news, stop := transcribe(ctx, m, cache.Observe, func(changes []recipes.Change) any { m.must(events.apply(changes)); return len(changes) })
	defer stop()
	m.must(same("the first yield", news(), []int{size + 1}))
	require.LessOrEqual(m, int(t.requests.Load()), map[int]int{3: 5 + 3*min(1, depth-1), 33: 37}[size], "the requests that load it")
	follows := func(change func()) (requests int) {
		spent := t.during(func() { change(); require.NotContains(m, news(), 0, "it has yielded no change") })
		require.Equal(m, m.checkCache(cache, treePath, depth), events.contents())
		for _, path := range watchesOf(m.clients[1]) {
			require.True(m, m.exists(path) || path == treePath, "it still watches %s", path)
		}
		return spent.requests
	}
	for i, change := range treeChanges(treePath) {
		spent := follows(func() { m.apply(ctx, coord.MultiOp(change.ops...)) })
		require.LessOrEqual(m, spent, map[int]int{3: change.small, 33: change.large}[size], "the requests for change %d", i)
	}
	follows(func() {
		m.must(m.Inject(ctx, fault.Refuse("b").For(time.Second)))
		m.plantTree(treePath+"/unseen", 1)
		time.Sleep(3 * time.Second)
	})
	for _, children := range []int{0, 2} {
		follows(func() { m.must(recipes.DeleteAll(ctx, m.clients[0], treePath)) })
		require.LessOrEqual(m, follows(func() { time.Sleep(15 * time.Second) }), 2*(size/33), "the requests while there is no node")
		follows(func() { m.plantTree(treePath, children) })
		follows(func() { m.plantTree(treePath+"/late", 1) })
	}
	m.must(same("that it has one watch", len(watchesOf(m.clients[1])) == 1, size > 32))
}

func cacheGrows(ctx context.Context, m *situationRun) {
	gate := &treeWatchGate{refusal: vary(m, nil, errors.ErrUnsupported, coord.ErrNoAuth)}
	size := vary(m, 31, 32)
	m.plantTree(treePath, size)
	cache := recipes.NewCache(gate.on(m.clients[1]), treePath, recipes.CacheChildren)
	defer m.start(ctx, cache.Run)()
	m.must(cache.Ready(ctx), same("the persistent watches", gate.asked.Load(), 0))
	for _, name := range []string{"/x", "/y"} {
		for _, op := range []coord.Op{coord.CreateOp(treePath+name, nil), overwriteOp(treePath+name, "new"), removeOp(treePath + name)} {
			m.apply(ctx, op)
			settleBriefly()
			m.checkCache(cache, treePath, 1)
		}
	}
	m.must(same("the persistent watches", gate.asked.Load(), size-31))
	m.must(same("that it has one watch", len(watchesOf(m.clients[1])) == 1, size == 32 && gate.refusal == nil))
}

func cacheLosesItsWatch(ctx context.Context, m *situationRun) {
	lease, revoke := context.WithCancel(ctx)
	defer revoke()
	gate := &treeWatchGate{grants: 1, lease: lease, refusal: vary(m, nil, errors.ErrUnsupported, errRefused)}
	m.plantTree(treePath, 33)
	cache := recipes.NewCache(gate.on(m.clients[1]), treePath, recipes.CacheChildren)
	running, stop := context.WithCancel(ctx)
	defer stop()
	run := beginCall(running, cache.Run)
	revoke()
	if settle(); errors.Is(gate.refusal, errRefused) {
		require.ErrorIs(m, errOf(run.result()), errRefused)
		require.ErrorIs(m, cache.Ready(ctx), errRefused)
	} else {
		m.apply(ctx, coord.CreateOp(treePath+"/new", nil), overwriteOp(treePath+"/7", "new"))
		settle()
	}
	m.checkCache(cache, treePath, 1)
	m.must(same("the persistent watches", gate.asked.Load(), 2))
}

// cacheAudits has a cache check the root and 64 of its other nodes after each quiet 10 s.
func cacheAudits(ctx context.Context, m *situationRun) {
	var t meter
	where := []struct {
		parent string
		audits int
	}{{"", 1}, {"/0/0", 1}, {"/9", 2}, {"refused", 1}, {"none", 1}}[m.nextCase(5)]
	m.plantTree(treePath, 66)
	m.plantTree(treePath+"/0", 1)
	c := coord.Intercept(t.on(m.clients[1]), func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		if where.parent == "refused" && ops[0].Kind == coord.OpExists {
			results[1] = coord.Result{Err: errRefused}
		}
		return results
	})
	run, want := beginCall(ctx, recipes.NewCache(c, treePath, recipes.CacheSubtree).Run), errRefused
	switch where.parent {
	case "refused":
	case "none": // The root itself comes back unreadable.
		m.must(recipes.DeleteAll(ctx, m.clients[0], treePath))
		settle()
		m.apply(ctx, coord.CreateOp(treePath, nil, coord.NodeACL(secretACL)))
		want = coord.ErrNoAuth
	default:
		m.must(same("the requests of two audits", t.during(func() { time.Sleep(20 * time.Second) }).requests, 2+67))
		m.apply(ctx, coord.CreateOp(treePath+where.parent+"/secret", nil, coord.NodeACL(secretACL)))
		want = coord.ErrNoAuth
	}
	time.Sleep(time.Duration(where.audits) * 10 * time.Second)
	require.ErrorIs(m, errOf(run.result()), want)
}

func unreadableInstance(ctx context.Context, m *situationRun) {
	const dir = "/app/services/api"
	var t meter
	others := vary(m, 1, 40)
	m.plantTree(dir, others)
	instance := func(id string, opts ...coord.CreateOption) coord.Op {
		return coord.CreateOp(dir+"/"+id, fmt.Appendf(nil, `{"id":%q}`, id), opts...)
	}
	m.apply(ctx, instance("secret", coord.NodeACL(secretACL)), instance("a"))
	d := recipes.NewDiscovery(t.on(m.clients[1]), "/app/services")
	observer := func(ctx context.Context) iter.Seq2[[]recipes.Instance, error] { return d.Observe(ctx, "api") }
	news, stop := transcribe(ctx, m, observer, func(all []recipes.Instance) any { return spell(&all) })
	m.must(same("the instances", news(), "[[a:0]]"), same("the listed instances", len(got(d.Instances(ctx, "api"))(m)), 1))
	require.LessOrEqual(m, t.during(func() { time.Sleep(25 * time.Second) }).requests, 2, "the requests while nothing changes")
	access := func(path string, perms coord.Perm) coord.Op {
		return coord.SetACLOp(path, []coord.ACL{coord.WorldACL(perms)}, coord.AnyVersion)
	}
	m.apply(ctx, overwriteOp(dir+"/0", "no instance"), access(dir+"/a", coord.PermAll&^coord.PermRead))
	m.must(same("the yields for a stranger", news(), "[]"), m.Inject(ctx, fault.Expire("b")))
	m.must(same("the instances", news(), "[[]]"))
	m.apply(ctx, access(dir+"/a", coord.PermAll))
	m.must(m.Inject(ctx, fault.Expire("b")), same("the instances", news(), "[[a:0]]"))
	stop()
	m.apply(ctx, access(dir, coord.PermAll&^coord.PermRead))
	require.ErrorIs(m, sees(observer(ctx), count, -1), coord.ErrNoAuth)
	require.ErrorIs(m, errOf(d.Picker(ctx, "api")), coord.ErrNoAuth)
}

// busyObserver has one node for each history of four writes and deletions. The observer sees only the first and the last state.
func busyObserver(ctx context.Context, m *situationRun) {
	cache := recipes.NewCache(m.clients[1], treePath, recipes.CacheSubtree)
	require.ErrorIs(m, callWithin(ctx, time.Second, cache.Ready), context.DeadlineExceeded, "it is ready before it runs")
	defer m.start(ctx, cache.Run)()
	next, stop := iter.Pull2(cache.Observe(ctx))
	defer stop()
	events := &replica{root: treePath, nodes: map[string]recipes.Node{}}
	for turn := range 5 {
		if turn < 2 || turn == 4 {
			changes, err, _ := next()
			m.must(err, events.apply(changes))
			require.Equal(m, m.checkCache(cache, treePath, 9), events.contents())
			for _, change := range changes {
				clear(change.Node.Data) // It is the observer's own.
			}
			m.checkCache(cache, treePath, 9)
			for _, node := range cached(cache, treePath) {
				events.nodes[node.Path] = node
			}
		}
		for history := range 16 {
			if path := fmt.Sprint(treePath, "/", history); history>>turn&1 == 1 {
				m.must(m.Preload(map[string][]byte{path: fmt.Append(nil, turn), path + "/leaf": nil}))
			} else if turn < 4 && m.exists(path) {
				m.apply(ctx, coord.MultiOp(removeOp(path+"/leaf"), removeOp(path)))
			}
		}
		settle()
	}
}

// repeatedZxid has other data stored under the zxids that a cache has seen, as after a restore.
func repeatedZxid(ctx context.Context, m *situationRun) {
	c := coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		for i := range results {
			results[i].Stat.Czxid, results[i].Stat.Mzxid = 1, 2
		}
		return results
	})
	cache := recipes.NewCache(c, treePath, recipes.CacheNode)
	defer m.start(ctx, cache.Run)()
	for _, data := range []string{"lost", "kept"} {
		m.must(m.Preload(map[string][]byte{treePath: []byte(data)}), m.Inject(ctx, fault.Expire("b")))
		settle()
		node, _ := cache.Get(treePath)
		m.must(same("the data", string(node.Data), data))
	}
}
