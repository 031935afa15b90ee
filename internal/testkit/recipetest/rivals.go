package recipetest

import (
	"context"
	"errors"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// rivals are the obstacles in which another client acts between two requests of a call, perhaps after
// a write whose outcome the call has yet to find out. None excuses a failure.
var rivals = []obstacle{
	{"a rival", before((*trial).letRivalAct), nil, nil},
	{"a lost request and a rival", ofWrites(losing(false, (*trial).letRivalAct)), nil, nil},
	{"a lost reply and a rival", ofWrites(losing(true, (*trial).letRivalAct)), nil, nil},
}

// ofWrites returns a strike that lets reads go.
func ofWrites(strike strikeFunc) strikeFunc {
	return func(tr *trial, op coord.Op, send func() coord.Result) coord.Result {
		if !op.Kind.IsWrite() {
			return send()
		}
		return strike(tr, op, send)
	}
}

// letRivalAct does nothing if the rival has acted already.
func (tr *trial) letRivalAct() {
	if !tr.rivalled.Swap(true) {
		tr.rival()
		tr.must(tr.bare.Sync(tr.ctx))
	}
}

// A rivalledCall is a call whose prepare sets the trial's rival.
type rivalledCall struct {
	call
	obstacles []obstacle
}

// readBeside returns a call that only reads, and so has no write to lose.
func readBeside(name string, prepare func(*trial) func(context.Context) error) rivalledCall {
	return rivalledCall{call{name, prepare}, rivals[:1]}
}

var rivalledCalls = []rivalledCall{
	{call{"Group.Join", joinBesideRival}, rivals},
	{call{"SetAll", setBesideRival}, rivals[:1]},
	{call{"DeleteAll", deleteBesideRival}, rivals},
	{call{"Partitioner.Run", runBesideRival}, rivals[:1]},
	{call{"DoubleBarrier.Enter", enterBesideRival}, rivals[:1]},
	readBeside("Cache", cacheBesideRival),
	readBeside("Election.Observe", observeBesideRival),
	readBeside("Group", listBesideRival),
	readBeside("Partitioner.Shards", shardsBesideRival),
}

// listBesideRival has one member come and another go, so that there is always one to pick.
func listBesideRival(tr *trial) func(context.Context) error {
	first := got(tr.join(tr.ctx, tr.admin, tr.path+"/api"))(tr)
	tr.rival = func() { tr.register("b"); tr.must(first.Leave(tr.ctx)) }
	g := recipes.NewGroup(tr.c, tr.path+"/api")
	return func(ctx context.Context) error {
		return errors.Join(errOf(g.Next(ctx)), errOf(g.Members(ctx)), errOf(recipes.NewDiscovery(tr.c, tr.path).Instances(ctx, "api")))
	}
}

// shardsBesideRival has the first shard lose its owner. That must not affect what is said of the second.
func shardsBesideRival(tr *trial) func(context.Context) error {
	locks := tr.path + "/" + layout.Locks
	tr.must(recipes.NewPartitioner(tr.admin, tr.path).SetShards(tr.ctx, []string{"x", "y"}))
	tr.must(tr.Preload(latchNodes(locks+"/x", 0, 1)), tr.Preload(latchNodes(locks+"/y", 1, 2)))
	tr.rival = func() { tr.must(recipes.DeleteAll(tr.ctx, tr.admin, locks+"/x")) }
	return func(ctx context.Context) error {
		shards, err := recipes.NewPartitioner(tr.c, tr.path).Shards(ctx)
		if tr.rivalled.Load() && same("", ownerIDs(shards), []string{"", "1"}) == nil {
			return err
		}
		return gives(ownerIDs(shards), []string{"0", "1"}, err)
	}
}

// joinBesideRival has another membership take the id for a second. Join must neither adopt its node nor evict it.
func joinBesideRival(tr *trial) func(context.Context) error {
	node, kind := tr.path+"/a", pick(tr.modelRun, "another session", "the same session", "an update", "an edit")
	// After a lost create, Join knows its node only by the data.
	answered := tr.obstacle.name == "a rival"
	tr.must(tr.Preload(map[string][]byte{tr.path: nil}))
	var taken atomic.Int64
	tr.rival = func() {
		if kind == "an edit" { // An operator only edits the node.
			if tr.exists(node) && answered {
				tr.apply(tr.ctx, overwriteOp(node, "edited"))
			}
			return
		}
		tr.evict(tr.ctx, node)
		c, data := tr.bare, "other"
		if kind == "another session" {
			c, data = tr.admin, "old"
		}
		tr.must(tr.bare.Sync(tr.ctx))
		other := got(recipes.NewGroup(c, tr.path).Join(tr.ctx, "a", []byte(data)))(tr)
		if kind == "an update" && !answered {
			tr.must(other.Update(tr.ctx, []byte("updated")))
		}
		taken.Store(tr.nodeAt(node).Stat.Czxid)
		tr.later(func() {
			tr.must(same("the rival's node", tr.nodeAt(node).Stat.Czxid, taken.Load()), other.Leave(tr.ctx))
		})
	}
	return func(ctx context.Context) error {
		_, err := tr.join(ctx, tr.c, tr.path)
		return gives(tr.nodeAt(node).Stat.Czxid > taken.Load(), true, err)
	}
}

func setBesideRival(tr *trial) func(context.Context) error {
	tr.rival = pick(tr.modelRun,
		func() { tr.must(recipes.SetAll(tr.ctx, tr.admin, tr.path, []byte("rival"))) },
		func() { tr.must(recipes.DeleteAll(tr.ctx, tr.admin, "/app")) },
	)
	return func(ctx context.Context) error {
		err := recipes.SetAll(ctx, tr.c, tr.path, []byte("set"))
		return gives(string(tr.nodeAt(tr.path).Data), "set", err)
	}
}

func deleteBesideRival(tr *trial) func(context.Context) error {
	tr.must(tr.Preload(map[string][]byte{tr.path + "/a/b": nil, tr.path + "/c": nil}))
	tr.rival = pick(tr.modelRun,
		func() { tr.apply(tr.ctx, coord.CreateOp(tr.path+"/a/new", nil), coord.CreateOp(tr.path+"/new", nil)) },
		func() { tr.must(recipes.DeleteAll(tr.ctx, tr.admin, tr.path)) },
	)
	return func(ctx context.Context) error {
		err := recipes.DeleteAll(ctx, tr.c, tr.path)
		return gives(tr.exists(tr.path), false, err)
	}
}

// runBesideRival has the only other member leave, or the newcomer lose its node. It must get the one shard without delay.
func runBesideRival(tr *trial) func(context.Context) error {
	p, evicts := recipes.NewPartitioner(tr.admin, tr.path), tr.Choose(2) == 1
	tr.must(p.SetShards(tr.ctx, []string{"x"}))
	stop := tr.start(tr.ctx, func(ctx context.Context) error {
		return p.Run(ctx, "admin", func(context.Context, string, *recipes.Lease) error { return nil })
	})
	settleBriefly()
	tr.rival = func() {
		if stop(); evicts {
			tr.evictAll()
		}
	}
	tr.others.Go(func() { time.Sleep(time.Second / 2); tr.letRivalAct() })
	return func(ctx context.Context) error {
		return callWithin(ctx, time.Second, func(ctx context.Context) error {
			return except(recipes.NewPartitioner(tr.c, tr.path).Run(ctx, "a", func(context.Context, string, *recipes.Lease) error { return errDone }), errDone)
		})
	}
}

// enterBesideRival has a waiter ahead go, or the whole barrier. A peer then makes up the number.
func enterBesideRival(tr *trial) func(context.Context) error {
	ahead, peer := tr.path+"/"+pick(tr.modelRun, firstWaiter, lastWaiter), tr.path+"/ffffffff-0000-4000-8000-000000000000"
	tr.must(tr.Preload(map[string][]byte{ahead: nil}))
	gone := pick(tr.modelRun, ahead, tr.path)
	tr.rival = func() { tr.must(recipes.DeleteAll(tr.ctx, tr.admin, gone)) }
	tr.later(func() {
		tr.letRivalAct()
		settleBriefly()
		tr.must(tr.Preload(map[string][]byte{peer: nil}))
	})
	return func(ctx context.Context) error {
		p, err := recipes.NewDoubleBarrier(tr.c, tr.path, 2).Enter(ctx)
		if err != nil {
			return err
		}
		tr.afterwards(func() { tr.evict(tr.ctx, peer); tr.must(p.Leave(tr.ctx)) })
		return errors.Join(p.Context().Err(), same("the roster", strings.Fields(string(tr.nodeAt(tr.path).Data)), []string{path.Base(tr.realWaiter(tr.path)), path.Base(peer)}))
	}
}

// cacheBesideRival has a subtree go, or go and come again, while a cache loads it or follows a change.
func cacheBesideRival(tr *trial) func(context.Context) error {
	tr.must(tr.Preload(map[string][]byte{tr.path + "/a/b": nil}))
	gone, returns := tr.path+pick(tr.modelRun, "/a", ""), tr.Choose(2) == 1
	tr.rival = func() {
		if tr.must(recipes.DeleteAll(tr.ctx, tr.admin, gone)); returns {
			tr.must(tr.Preload(map[string][]byte{tr.path + "/a/c": nil}))
		}
	}
	return func(ctx context.Context) error {
		cache := recipes.NewCache(tr.c, tr.path, recipes.CacheSubtree)
		defer tr.start(ctx, cache.Run)()
		for _, change := range []func(){
			func() {},
			func() { tr.must(recipes.DeleteAll(tr.ctx, tr.admin, tr.path)) },
			func() { tr.must(tr.Preload(map[string][]byte{tr.path + "/a/d": nil})) },
		} {
			change()
			settleBriefly()
			tr.checkCache(cache, tr.path, 9)
		}
		return nil
	}
}

// observeBesideRival has a leader come to an election that is missing, empty or led by another.
func observeBesideRival(tr *trial) func(context.Context) error {
	tr.must(tr.Preload(pick(tr.modelRun, nil, map[string][]byte{tr.path: nil}, latchNodes(tr.path, 0, 1))))
	lead := func() { tr.must(tr.Preload(latchNodes(tr.path, 7, 1))) }
	swept := tr.Choose(2) == 1
	tr.rival = func() {
		if tr.must(recipes.DeleteAll(tr.ctx, tr.admin, tr.path)); !swept {
			lead()
		}
	}
	tr.later(func() {
		if tr.letRivalAct(); swept {
			lead()
		}
	})
	return func(ctx context.Context) error {
		return sees(recipes.NewElection(tr.c, tr.path, "").Observe(ctx), contenderID, 7)
	}
}
