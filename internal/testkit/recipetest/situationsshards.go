package recipetest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

var shardSituations = []situation{
	{"a settled fleet writes and yields nothing", settledFleet},
	{"a fleet that starts together needs one plan", fleetStartsTogether},
	{"a newcomer waits 2 s for answers", unansweredNewcomer},
	{"a shard's failure counts only while it is held", shardFailures},
	{"a leaver's shards move although a member of 1589cc9 is there", leaverBesideOldMember},
	{"a member that returns forgets the shards that it did not get back", returningFounder},
	{"a plan forgets the earliest leavers rather than outgrow its node", crowdedPlan},
}

func settledFleet(ctx context.Context, m *situationRun) {
	f, p := newShardFleet(m.modelRun, 0, "x"), recipes.NewPartitioner(m.clients[0], shardPath)
	defer f.leaveAll()
	news, stop := transcribe(ctx, m, p.Observe, ownerIDs)
	defer stop()
	m.must(same("the owners", news(), "[[]]"), p.SetShards(ctx, f.set), same("the owners", len(news()), 1))
	m.must(m.Preload(latchNodes(shardPath+"/notes/x", 0, 1)), same("the yields for a stranger", news(), "[]"))
	f.joinOn(ctx, m.clients[1], "a")
	m.must(same("the owners", news(), "[[a]]"))
	for _, id := range []string{"b", "c"} {
		f.joinOn(ctx, m.clients[1], id)
		m.must(same("the yields for a member without a shard", news(), "[]"))
	}
	for id, newcomers := range map[string]int{"a": 2, "b": 1, "c": 0} {
		m.must(same("the answers of "+id, m.memberNode(id).Stat.Version, newcomers))
	}
	require.LessOrEqual(m, len(watchesOf(m.clients[1])), 3*3+1)

	plan := m.nodeAt(shardPath + "/" + layout.Plan)
	m.must(p.SetShards(ctx, []string{"x", "x"}))
	require.ErrorIs(m, p.SetShards(ctx, []string{strings.Repeat("x", 513<<10)}), coord.ErrTooLarge)
	lock := shardPath + "/" + layout.Locks + "/x/"
	m.must(m.Preload(map[string][]byte{lock + "notes": nil, lock + latchName(7): []byte("waiter")}))
	m.must(same("the yields for strangers", news(), "[]"), same("the plan's version", m.nodeAt(plan.Path).Stat.Version, plan.Stat.Version))
	m.apply(ctx, removeOp(lock+"notes"), removeOp(lock+latchName(7)))
	m.must(same("the yields for strangers", news(), "[]"))
}

func fleetStartsTogether(ctx context.Context, m *situationRun) {
	f, p := newShardFleet(m.modelRun, 0, "0", "1", "2", "3", "4", "5"), recipes.NewPartitioner(m.clients[0], shardPath)
	defer f.leaveAll()
	for _, id := range []string{"a", "b", "c"} {
		f.joinOn(ctx, m.clients[1], id)
		settleBriefly()
	}
	want := map[string]int{"a": 2, "b": 2, "c": 2}
	if vary(m, false, true) { // One is cut off before the last comes, and so is given nothing.
		f.joinOn(ctx, m.patientClient("silent"), "silent")
		settleBriefly()
		m.must(m.Inject(ctx, fault.Partition("silent")))
		defer m.Heal()
		f.leave("c")
		f.joinOn(ctx, m.clients[1], "c")
		settleBriefly()
	}
	version := m.nodeAt(shardPath + "/" + layout.Plan).Stat.Version
	m.must(p.SetShards(ctx, f.set))
	settle()
	m.must(same("the loads", f.loads(), want), same("the writes of the plan", m.nodeAt(shardPath+"/"+layout.Plan).Stat.Version-version, 2))
}

// unansweredNewcomer has a member join while one of two others is cut off.
func unansweredNewcomer(ctx context.Context, m *situationRun) {
	f := newShardFleet(m.modelRun, 0, "0", "1", "2", "3", "4", "5")
	defer f.leaveAll()
	m.must(recipes.NewPartitioner(m.clients[0], shardPath).SetShards(ctx, f.set))
	for _, id := range vary(m, []string{"slow", "quick"}, []string{"quick", "slow"}) {
		f.joinOn(ctx, m.patientClient(id), id)
		settleBriefly()
	}
	admitted := func() bool {
		return bytes.Contains(m.nodeAt(shardPath+"/"+layout.Plan).Data, []byte(path.Base(m.memberNode("new").Path)))
	}
	m.must(m.Inject(ctx, fault.Partition("slow")))
	f.joinOn(ctx, m.clients[1], "new")
	time.Sleep(1500 * time.Millisecond)
	m.must(same("the loads, and whether it is admitted", []any{f.loads(), admitted()}, []any{"map[quick:3 slow:3]", false}))
	switch m.nextCase(3) {
	case 0: // It answers late, and keeps a share.
		m.Heal()
		settleBriefly()
		m.must(same("the loads", f.loads(), "map[new:2 quick:2 slow:2]"))
	case 1:
		m.evict(ctx, m.memberNode("slow").Path)
		settleBriefly()
		m.must(same("the share of the other, and whether it is admitted", []any{f.loads()["quick"], admitted()}, []any{3, true}))
	default: // The newcomer takes its share, but has to wait for the locks.
		time.Sleep(600 * time.Millisecond)
		m.must(same("the loads, and whether it is admitted", []any{f.loads(), admitted()}, []any{"map[quick:3 slow:3]", true}))
	}
	m.Heal()
	time.Sleep(3 * time.Second)
	m.must(same("the loads", f.loads(), "map[new:2 quick:2 slow:2]"))
}

// shardFailures has work return an error because its lease has gone. That is no failure, so it is called again at once.
// A node that it may not use ends Run, with or without a back-off.
func shardFailures(ctx context.Context, m *situationRun) {
	p := recipes.NewPartitioner(m.clients[1], shardPath)
	if vary(m, false, true) {
		p = p.WithBackoff(time.Minute, time.Minute)
	}
	m.must(p.SetShards(ctx, []string{"x"}))
	var calls atomic.Int32
	running := beginCall(ctx, func(ctx context.Context) error {
		return p.Run(ctx, "a", func(ctx context.Context, _ string, _ *recipes.Lease) error {
			calls.Add(1)
			<-ctx.Done()
			return errDone
		})
	})
	for i, node := range []string{got(p.Shards(ctx))(m)[0].Owner.Path, m.memberNode("a").Path} {
		m.evict(ctx, node)
		settle()
		m.must(same("the calls, and whether Run has returned", []any{calls.Load(), running.returned()}, []any{i + 2, false}))
	}
	want := coord.ErrNoAuth
	switch m.nextCase(4) {
	case 0:
		m.must(m.clients[1].Close())
		want = coord.ErrClosed
	case 1:
		m.apply(ctx, coord.CreateOp(shardPath+"/"+layout.Locks+"/secret", nil, coord.NodeACL(secretACL)))
		m.must(p.SetShards(ctx, []string{"secret", "x"}))
	case 2: // It cannot store a plan that has it.
		m.apply(ctx, coord.SetACLOp(shardPath+"/"+layout.Plan, []coord.ACL{coord.WorldACL(coord.PermAll &^ coord.PermWrite)}, coord.AnyVersion))
		m.evict(ctx, m.memberNode("a").Path)
	default: // It cannot answer a newcomer.
		m.apply(ctx, coord.SetACLOp(m.memberNode("a").Path, []coord.ACL{coord.WorldACL(coord.PermRead)}, coord.AnyVersion))
		m.must(m.Preload(latchNodes(shardPath+"/"+layout.Members, 9, 1)))
	}
	require.ErrorIs(m, errOf(running.result()), want)
}

func leaverBesideOldMember(ctx context.Context, m *situationRun) {
	f := newShardFleet(m.modelRun, time.Hour, "0", "1", "2", "3", "4", "5")
	defer f.leaveAll()
	m.must(recipes.NewPartitioner(m.clients[0], shardPath).SetShards(ctx, f.set))
	m.must(m.Preload(map[string][]byte{shardPath + "/" + layout.Members + "/" + layout.WithSequence(layout.Permit.Name(firstWaiter), 0): nil}))
	for _, id := range []string{"a", "b"} {
		f.joinOn(ctx, m.clients[1], id)
		settle()
	}
	m.must(same("the loads", f.loads(), "map[a:2 b:2]"))
	f.leave("a")
	settle()
	m.must(same("the loads", f.loads(), "map[b:3]"))
}

// returningFounder has a member that once had every shard return, inherit from a leaver, and restart.
func returningFounder(ctx context.Context, m *situationRun) {
	f := newShardFleet(m.modelRun, 0, "0", "1", "2", "3", "4", "5")
	defer f.leaveAll()
	m.must(recipes.NewPartitioner(m.clients[0], shardPath).SetShards(ctx, f.set))
	f.joinInTurn(ctx, []string{"founder"})
	f.leave("founder")
	f.joinInTurn(ctx, []string{"a", "b", "founder"})
	f.leave(vary(m, "a", "b"))
	before := f.owners(ctx, 0)
	f.leave("founder")
	settle()
	m.must(same("the owners after a restart", f.joinInTurn(ctx, []string{"founder"}), before))
}

// crowdedPlan has SetShards meet a plan of nearly a megabyte, in which each shard has had eight members of its own.
func crowdedPlan(ctx context.Context, m *situationRun) {
	const path = shardPath + "/" + layout.Plan
	var (
		shards, former []string
		stored         = map[string][]string{}
	)
	for i := range 2600 {
		shards, former = append(shards, fmt.Sprintf("%0190d", i)), nil
		for n := range 8 {
			former = append(former, fmt.Sprintf("%012x", 8*i+n))
		}
		stored[layout.PlanKey(layout.WithSequence(layout.PartitionMember("a").Name(firstWaiter), 0), "", former)] = shards[i:]
	}
	m.must(m.Preload(map[string][]byte{path: got(json.Marshal(stored))(m)}))
	require.Greater(m, len(m.nodeAt(path).Data), 901<<10)
	m.must(recipes.NewPartitioner(m.clients[0], shardPath).SetShards(ctx, shards[1:]))
	plan := string(m.nodeAt(path).Data)
	require.LessOrEqual(m, len(plan), 900<<10)
	m.must(same("whether it has the earliest and the latest", []bool{strings.Contains(plan, former[0]), strings.Contains(plan, former[7])}, []bool{false, true}))
}
