package recipetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

var groupSituations = []situation{
	{"an update that fails says whether it may have applied", failedUpdates},
	{"a membership ends with its client", closedMember},
	{"an update spares a successor whatever its version", updateBesideSuccessor},
	{"an update that has applied once never fails for certain", overwrittenUpdate},
	{"a membership adopts no node that only looks like its own", lookalikeMember},
	{"a join that runs out of time during its write fails for certain, and says why", hangingJoin},
	{"a group's picks take turns, or have equal chances", groupPicks},
	{"a picked instance is the caller's own", copiedPick},
}

const groupPath = "/app/group"

func joinGroup(ctx context.Context, m *situationRun, c coord.Coordinator, id, data string) *recipes.Membership {
	return got(recipes.NewGroup(c, groupPath).Join(ctx, id, []byte(data)))(m)
}

func setsData(op coord.Op) bool { return len(op.Ops) > 0 && op.Ops[0].Kind == coord.OpSet }

func failedUpdates(ctx context.Context, m *situationRun) {
	var member *recipes.Membership
	last := func(op coord.Op) bool { return setsData(op) && string(op.Ops[0].Data) == "last" }
	c := around(m.clients[1], vary(m, false, true), last, func() { beginCall(ctx, member.Leave) })
	member = joinGroup(ctx, m, c, "a", "0")
	for _, data := range []string{"1", "1", "2"} {
		m.must(member.Update(ctx, []byte(data)))
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for _, failure := range [][2]error{{member.Update(ended, nil), context.Canceled}, {member.Update(ctx, make([]byte, 2<<20)), coord.ErrTooLarge}} {
		require.ErrorIs(m, failure[0], failure[1])
		require.NotErrorIs(m, failure[0], coord.ErrUnknownOutcome)
	}
	settle()
	node := m.nodeAt(groupPath + "/a")
	m.must(same("the data, its version and the watches", []any{string(node.Data), node.Stat.Version, len(watchesOf(m.clients[1]))}, []any{2, 2, 1}))
	m.apply(ctx, overwriteOp(node.Path, "edited"))
	settle()
	m.must(same("the data after an operator's edit", string(m.nodeAt(node.Path).Data), "edited"))
	m.evict(ctx, node.Path)
	settle()
	m.must(same("the data that is registered again", string(m.nodeAt(node.Path).Data), 2))

	err := member.Update(ctx, []byte("last"))
	require.ErrorIs(m, err, coord.ErrUnknownOutcome)
	require.ErrorContains(m, err, "has left")
	require.ErrorContains(m, member.Update(ctx, nil), "has left")
	m.must(member.Leave(ctx))
}

func closedMember(ctx context.Context, m *situationRun) {
	member := joinGroup(ctx, m, m.clients[1], "a", "")
	err := callWithin(ctx, time.Second, func(ctx context.Context) error {
		return errOf(recipes.NewGroup(m.clients[0], groupPath).Join(ctx, "a", nil))
	})
	require.ErrorIs(m, err, context.DeadlineExceeded)
	require.ErrorContains(m, err, fmt.Sprintf("in use by session %#x", m.nodeAt(groupPath+"/a").Stat.EphemeralOwner))
	if vary(m, false, true) { // It is busy registering again.
		m.must(m.Inject(ctx, fault.Refuse("b")))
		settle()
		for range 2 { // The first has begun, and the second waits for its turn.
			err := callWithin(ctx, time.Second, func(ctx context.Context) error { return member.Update(ctx, nil) })
			require.ErrorIs(m, err, context.DeadlineExceeded)
			require.ErrorContains(m, err, "the last connection")
		}
	}
	_ = m.clients[1].Close() // It may reach no server.
	settle()
	require.ErrorIs(m, context.Cause(member.Context()), coord.ErrClosed)
	require.ErrorIs(m, member.Update(ctx, nil), coord.ErrClosed)
	m.must(member.Leave(ctx))
}

// wrappingVersions are those around which a check could go wrong.
var wrappingVersions = []int32{1, math.MaxInt32, -2, -1}

func updateBesideSuccessor(ctx context.Context, m *situationRun) {
	const node = groupPath + "/a"
	c := around(m.clients[1], false, setsData, func() {
		m.apply(ctx, coord.MultiOp(removeOp(node), coord.CreateOp(node, []byte("successor"), coord.Ephemeral)))
	})
	member := joinGroup(ctx, m, c, "a", "old")
	m.must(m.PresetVersion(node, vary(m, wrappingVersions...)))
	updating := beginCall(ctx, func(ctx context.Context) error { return member.Update(ctx, []byte("new")) })
	m.must(same("the data, and whether Update has returned", []any{string(m.nodeAt(node).Data), updating.returned()}, []any{"successor", false}))
	m.evict(ctx, node)
	m.must(errOf(updating.result()), same("the data", string(m.nodeAt(node).Data), "new"), member.Leave(ctx))
}

// overwrittenUpdate has an operator undo an update at once, and forbid another.
func overwrittenUpdate(ctx context.Context, m *situationRun) {
	const node = groupPath + "/a"
	c := around(m.clients[1], true, setsData, func() {
		m.apply(ctx, overwriteOp(node, "edited"), coord.SetACLOp(node, []coord.ACL{coord.WorldACL(coord.PermRead)}, coord.AnyVersion))
	})
	member := joinGroup(ctx, m, c, "a", "old")
	for _, applied := range []bool{true, false} {
		err := member.Update(ctx, []byte("new"))
		require.ErrorIs(m, err, coord.ErrNoAuth)
		require.Equal(m, applied, errors.Is(err, coord.ErrUnknownOutcome))
	}
	m.must(member.Context().Err(), member.Leave(ctx))
}

// lookalikeMember has a member's node replaced by one from the same client, with the same data.
func lookalikeMember(ctx context.Context, m *situationRun) {
	const node = groupPath + "/a"
	m.must(m.Preload(map[string][]byte{groupPath: nil}))
	create := coord.CreateOp(node, []byte("same"), coord.Ephemeral)
	if vary(m, false, true) {
		member := joinGroup(ctx, m, m.clients[1], "a", "same")
		m.must(errOf(m.clients[1].Multi(ctx, removeOp(node), create)))
		settle()
		m.must(member.Leave(ctx))
	} else { // It is made in the next session, before Join has seen its own.
		c := around(m.clients[1], true, func(op coord.Op) bool { return op.Kind == coord.OpCreate }, func() {
			m.must(m.Inject(ctx, fault.Expire("b")))
			settle()
			m.must(m.clients[1].Batch(ctx, create)[0].Err)
		})
		require.ErrorIs(m, callWithin(ctx, 3*time.Second, func(ctx context.Context) error {
			return errOf(recipes.NewGroup(c, groupPath).Join(ctx, "a", []byte("same")))
		}), context.DeadlineExceeded)
	}
	m.must(m.clients[1].Delete(ctx, node, coord.AnyVersion))
}

func hangingJoin(ctx context.Context, m *situationRun) {
	c := coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		if ops[0].Kind == coord.OpCreate && results[0].Err == nil && ops[0].Path == groupPath+"/a" {
			<-ctx.Done()
			results[0].Err = &coord.Error{Op: coord.OpCreate, Err: errors.Join(coord.ErrUnknownOutcome, fmt.Errorf("%w: the server is slow", ctx.Err()))}
		}
		return results
	})
	err := callWithin(ctx, time.Second, func(ctx context.Context) error { return errOf(recipes.NewGroup(c, groupPath).Join(ctx, "a", nil)) })
	require.ErrorIs(m, err, context.DeadlineExceeded)
	require.NotErrorIs(m, err, coord.ErrUnknownOutcome)
	require.ErrorContains(m, err, "the server is slow")
	require.Empty(m, m.below(groupPath+"/"))
}

func groupPicks(ctx context.Context, m *situationRun) {
	m.must(m.Preload(map[string][]byte{groupPath + "/b-settings": nil}))
	g := recipes.NewGroup(m.clients[0], groupPath)
	news, stop := transcribe(ctx, m, g.Observe, count)
	defer stop()
	m.must(same("the members", news(), "[0]"))
	members := map[string]*recipes.Membership{}
	for _, id := range []string{"c", "a", "d"} {
		members[id] = joinGroup(ctx, m, m.clients[0], id, "")
		m.must(same("the members", news(), []int{len(members)}))
	}
	m.apply(ctx, overwriteOp(groupPath, "note"), overwriteOp(groupPath+"/b-settings", "note"))
	m.must(same("the yields for other nodes", news(), "[]"))
	turns, drawn := "", map[string]bool{}
	for range 5 {
		turns += got(g.Next(ctx))(m).ID
	}
	for tries := 0; len(drawn) < 3; tries++ {
		require.Less(m, tries, 100, "only %v are ever drawn", drawn)
		drawn[got(g.Random(ctx))(m).ID] = true
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	m.must(members["c"].Leave(ended)) // It waits a moment past its context.
	m.must(same("the turns", turns+got(g.Next(ctx))(m).ID, "acdacd"), members["a"].Leave(ctx), members["d"].Leave(ctx))
}

func copiedPick(ctx context.Context, m *situationRun) {
	m.must(m.Preload(map[string][]byte{"/app/services/api/a": []byte(`{"id":"a","payload":7}`)}))
	picker := got(recipes.NewDiscovery(m.clients[0], "/app/services").Picker(ctx, "api"))(m)
	defer picker.Close()
	clear(got(picker.Pick())(m).Payload)
	m.must(same("the payload", string(got(picker.Pick())(m).Payload), 7))
}
