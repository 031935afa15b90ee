package recipetest

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// limitsModel takes a recipe to one of ZooKeeper's limits.
func limitsModel(ctx context.Context, m *modelRun) {
	pick[model](m, lastNumbers, lastVersions, lastVersions, largestItems, endlessRefills)(ctx, m)
}

func lastNumbers(ctx context.Context, m *modelRun) {
	c := m.clients[0]
	m.must(m.Preload(map[string][]byte{lockPath: nil}), m.PresetCounter(lockPath, math.MaxInt32))
	require.ErrorIs(m, errOf(pick(m, mutexAt, writerAt)(c, lockPath)(ctx)), recipes.ErrSequenceExhausted)

	q := jobsAt(c)
	m.must(q.Put(ctx, nil, 0), m.PresetCounter(jobsPath+"/"+layout.PriorityDir(0), math.MaxInt32-1<<20))
	require.ErrorIs(m, q.Put(ctx, nil, 0), recipes.ErrSequenceExhausted)
	m.must(got(q.Take(ctx))(m).Ack(ctx))
	m.Heal() // A take tries only once to delete the directory.
	require.ErrorIs(m, errOf(q.TryTake(ctx)), recipes.ErrEmpty)
	m.must(q.Put(ctx, nil, 0)) // The numbers have started over.

	var shards []string
	for i := range 3 {
		shards = append(shards, fmt.Sprint(i, strings.Repeat("x", 200<<10)))
	}
	require.ErrorIs(m, recipes.NewPartitioner(c, "/p").SetShards(ctx, shards), coord.ErrTooLarge)
}

// lastVersions has a rival come between a read and a write at version -1, which requests take for any.
func lastVersions(ctx context.Context, m *modelRun) {
	const path = "/app/n"
	m.must(numberAt(m.clients[0], path).Set(ctx, 1), m.PresetVersion(path, -1))
	sum := got(numberAt(m.clients[0], path).Update(ctx, func(old int) (int, error) {
		if old == 1 {
			m.must(numberAt(m.clients[1], path).Set(ctx, 10))
		}
		return old + 1, nil
	}))(m)
	m.must(same("the sum", sum, 11))

	// The rival is a better item, between a take's look and its claim.
	q, version := jobsAt(m.clients[0]), pick[int32](m, -1, 7)
	m.must(q.Put(ctx, []byte("worse"), 5), m.PresetVersion(jobsPath+"/"+layout.Revision, version))
	if m.Choose(2) == 1 { // Its directory is there, and looks empty.
		m.must(m.Preload(map[string][]byte{jobsPath + "/" + layout.PriorityDir(0) + "/notes": nil}))
	}
	improve := func() { m.must(q.Put(ctx, []byte("better"), 0)) }
	if m.Choose(2) == 1 { // It is there, and claimed.
		improve()
		claim := got(q.Take(ctx))(m)
		improve = func() { m.must(claim.Release(ctx)) }
	}
	m.takesNext(ctx, jobsAt(around(m.clients[1], false, claimsAnItem, improve)).Take, "better")
}

// largestItems puts the largest item that a put takes. It is retried and set aside like any other.
func largestItems(ctx context.Context, m *modelRun) {
	m.Heal() // A write with no room for its receipt cannot tell what a lost reply has hidden.
	const limit = 4 << 10
	failures := 0
	c := recipes.Traced(m.Client("small", coord.WithMaxRequestSize(limit)), recipes.Trace{Failed: func(context.Context, recipes.Failure) { failures++ }})
	q, due := jobsAt(c).WithBackoff(2*time.Second, 2*time.Second), pick(m, time.Time{}, time.Now().Add(time.Second))
	size := limit
	for err := coord.ErrTooLarge; errors.Is(err, coord.ErrTooLarge); err = q.PutAt(ctx, make([]byte, size), 0, due) {
		size -= 64
	}
	var began []time.Time
	stop := m.start(ctx, func(ctx context.Context) error {
		return q.Run(ctx, func(context.Context, *recipes.Claim) error {
			began = append(began, time.Now())
			return errors.New(strings.Repeat("long ", 1000))
		})
	})
	time.Sleep(10 * time.Second)
	stop()
	letters := got(q.DeadLetters(ctx))(m)
	m.must(same("the deliveries, failures, items and letters", []int{len(began), failures, got(q.Len(ctx))(m), len(letters)}, []int{2, 2, 0, 1}))
	require.Len(m, letters[0].Data, size)
	require.WithinDuration(m, began[0].Add(2*time.Second), began[1], slack)
}

// endlessRefills has somebody give a node a new child whenever DeleteAll is about to delete it.
func endlessRefills(ctx context.Context, m *modelRun) {
	const path = "/app/busy"
	data, refills, rests := pick(m, nil, []byte("data")), 0, m.Choose(2) == 1
	m.must(m.Preload(map[string][]byte{path: data}))
	c := coord.Intercept(m.clients[0], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if len(ops) > 0 && (ops[0].Kind == coord.OpDelete && ops[0].Path == path || ops[0].Kind == coord.OpMulti && !rests) {
			refills++
			m.must(m.Preload(map[string][]byte{fmt.Sprint(path, "/", refills): nil}))
		}
		return next(ctx, ops...)
	})
	err := recipes.DeleteAll(ctx, c, path)
	m.must(except(err, coord.ErrNotEmpty), same("that it fails, and that the node stays", []bool{err != nil, m.exists(path)}, []bool{data != nil && !rests, !rests}))
}

var (
	unreadable = []coord.ACL{coord.WorldACL(coord.PermAll &^ coord.PermRead)}
	readable   = []coord.ACL{coord.WorldACL(coord.PermAll)}
)

// hiddenModel has a recipe meet an access list that is against it.
func hiddenModel(ctx context.Context, m *modelRun) {
	pick[model](m, hiddenHolder, hiddenInstance, hiddenInstance, undeletableWaiter, hiddenQueue)(ctx, m)
}

func hiddenHolder(ctx context.Context, m *modelRun) {
	held := got(pick(m, mutexAt, writerAt)(m.clients[0], lockPath)(ctx))(m)
	m.apply(ctx, coord.SetACLOp(held.Guard().Path, unreadable, coord.AnyVersion))
	require.ErrorIs(m, errOf(recipes.NewMutex(m.clients[1], lockPath).TryLock(ctx)), recipes.ErrLocked)
	waiter := begin(ctx, pick(m, mutexAt, writerAt)(m.clients[1], lockPath))
	m.apply(ctx, coord.CreateOp(lockPath+"/notes", nil))
	settle()
	require.False(m, waiter.returned())
	m.must(held.Context().Err(), held.Release(ctx), got(waiter.result())(m).Release(ctx))
}

// undeletableWaiter has a waiter, a holder, a Run and a downgrade say so if they must leave a node behind.
func undeletableWaiter(ctx context.Context, m *modelRun) {
	closeOff := func(ctx context.Context, path string) { m.withhold(ctx, path, coord.PermDelete) }
	held := got(mutexAt(m.clients[0], lockPath)(ctx))(m)
	waiting, cancel := context.WithCancel(ctx)
	waiter := begin(waiting, mutexAt(m.clients[1], lockPath))
	closeOff(ctx, lockPath)
	m.Heal() // It waits only briefly for the refusal.
	cancel()
	require.ErrorIs(m, errOf(waiter.result()), coord.ErrNoAuth)
	require.ErrorIs(m, held.Release(ctx), coord.ErrNoAuth)
	require.ErrorIs(m, recipes.NewMutex(m.clients[0], lockPath+"/run").Run(ctx, func(ctx context.Context, _ *recipes.Lease) error {
		closeOff(ctx, lockPath+"/run")
		return nil
	}), coord.ErrNoAuth)
	rw := recipes.NewRWMutex(m.clients[0], lockPath+"/rw")
	write := got(rw.Lock(ctx))(m)
	closeOff(ctx, lockPath+"/rw")
	require.ErrorIs(m, errOf(rw.Downgrade(ctx, write)), coord.ErrNoAuth)
	m.apply(ctx, coord.SetACLOp(lockPath+"/run", readable, coord.AnyVersion), coord.SetACLOp(lockPath+"/rw", readable, coord.AnyVersion))
	m.apply(ctx, coord.SetACLOp(lockPath, readable, coord.AnyVersion))
	m.must(recipes.DeleteAll(ctx, m.clients[0], lockPath))
}

// hiddenInstance has an instance that may not be read among a few or many. Discovery passes over it. A cache must
// not, although a watch on the tree does not tell of it.
func hiddenInstance(ctx context.Context, m *modelRun) {
	const path, dir = "/app/services", "/app/services/api"
	size, instance := pick(m, 2, 40), []byte(`{"address":"h"}`)
	for i := range size {
		m.must(m.Preload(map[string][]byte{fmt.Sprint(dir, "/", i): instance}))
	}
	cache := begin(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, recipes.NewCache(m.clients[0], pick(m, path, dir, "/app"), recipes.CacheSubtree).Run(ctx)
	})
	m.apply(ctx, coord.Op{Kind: coord.OpCreate, Path: dir + "/hidden", Data: instance, ACL: unreadable})
	d := recipes.NewDiscovery(m.clients[1], path)
	observed, stop := follow(ctx, m, func(ctx context.Context) iter.Seq2[[]recipes.Instance, error] { return d.Observe(ctx, "api") })
	time.Sleep(12 * time.Second)
	require.ErrorIs(m, errOf(cache.result()), coord.ErrNoAuth)
	m.must(same("the instances", []int{len(got(d.Instances(ctx, "api"))(m)), len(observed())}, []int{size, size}))

	m.apply(ctx, coord.SetACLOp(dir+"/hidden", readable, coord.AnyVersion), coord.SetOp(dir+"/hidden", instance, coord.AnyVersion), coord.CreateOp(dir+"/new", instance))
	settle()
	m.must(same("the observed instances", len(observed()), size+2))
	stop()
}

// hiddenQueue has a consumer that may not write to items, and a queue that may not be read.
func hiddenQueue(ctx context.Context, m *modelRun) {
	q := jobsAt(m.clients[0])
	m.must(q.Put(ctx, nil, 0))
	m.apply(ctx, coord.SetACLOp(m.itemPaths()[0], []coord.ACL{coord.WorldACL(coord.PermRead | coord.PermAdmin)}, coord.AnyVersion))
	m.must(got(q.Take(ctx))(m).Ack(ctx))
	m.apply(ctx, coord.SetACLOp(jobsPath, unreadable, coord.AnyVersion))
	m.must(q.PutAt(ctx, nil, 0, time.Now().Add(time.Hour)))
	require.ErrorIs(m, q.Run(ctx, nil), coord.ErrNoAuth)
}
