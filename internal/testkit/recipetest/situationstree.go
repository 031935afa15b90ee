package recipetest

import (
	"context"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

var treeSituations = []situation{
	{"DeleteAll ends beside a client that makes nodes again", refilledTree},
	{"a call says that its namespace is gone for good", deletedNamespace},
	{"a name must be fit for a node", badNames},
}

// refilledTree has another client put a child back as soon as DeleteAll has deleted it.
func refilledTree(ctx context.Context, m *situationRun) {
	data, keepsUp := vary(m, "", "data", "unreadable"), vary(m, false, true)
	m.must(m.Preload(map[string][]byte{treePath + "/a/0": nil, treePath + "/idle": nil, treePath + "/a": []byte(data)}))
	refills := 0
	c := coord.Intercept(m.clients[1], func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if ops[0].Kind == coord.OpDelete && ops[0].Path == treePath+"/a" || ops[0].Kind == coord.OpMulti && keepsUp {
			refills++
			m.apply(ctx, coord.CreateOp(fmt.Sprint(treePath, "/a/", refills), nil))
		}
		results := next(ctx, ops...)
		if ops[0].Kind == coord.OpExists && data == "unreadable" {
			clear(results)
			results[0].Err = errRefused
		}
		return results
	})
	began := time.Now()
	err := recipes.DeleteAll(ctx, c, treePath)
	if keepsUp {
		require.WithinRange(m, time.Now(), began.Add(time.Second/2), began.Add(2*time.Second))
		require.ErrorIs(m, err, map[string]error{"data": coord.ErrNotEmpty, "unreadable": errRefused}[data])
	} else {
		m.must(err)
	}
	m.must(same("what is left", []bool{m.exists(treePath), m.exists(treePath + "/idle")}, []bool{keepsUp, false}))
}

// deletedNamespace has the namespace go where the client may not create it again.
func deletedNamespace(ctx context.Context, m *situationRun) {
	c := m.patientClient("inner", coord.WithNamespace("/outer/inner"))
	m.apply(ctx, removeOp("/outer/inner"), coord.SetACLOp("/outer", []coord.ACL{coord.WorldACL(coord.PermRead)}, coord.AnyVersion))
	m.must(c.Sync(ctx))
	for i, err := range []error{
		recipes.SetAll(ctx, c, "/a/b", nil), errOf(leaderAt(c, lockPath)(ctx)), errOf(recipes.NewGroup(c, groupPath).Join(ctx, "a", nil)),
		errOf(recipes.NewDoubleBarrier(c, roundPath, 1).Enter(ctx)), recipes.NewBarrier(c, "/app/gate").Set(ctx),
	} {
		require.ErrorIs(m, err, coord.ErrNoNode, "call %d", i)
		require.ErrorContains(m, err, "namespace was deleted", "call %d", i)
	}
}

func badNames(ctx context.Context, m *situationRun) {
	c := m.clients[0]
	d := recipes.NewDiscovery(c, "/app/services")
	for _, name := range []string{"", "a/b", "..", "a\n"} {
		m.refused(
			errOf(recipes.NewGroup(c, groupPath).Join(ctx, name, nil)), recipes.NewPartitioner(c, shardPath).SetShards(ctx, []string{"fine", name}),
			errOf(d.Register(ctx, recipes.Instance{Service: name})), errOf(d.Instances(ctx, name)), sees(d.Observe(ctx, name), count, -1),
		)
	}
	for _, bad := range []recipes.Instance{{ID: ".."}, {Port: 65536}, {TLSPort: -1}, {Payload: []byte("text")}, {URISpec: "\xff"}} {
		bad.Service = "api"
		m.refused(errOf(d.Register(ctx, bad)))
	}
	require.Empty(m, m.below("/app"), "a refused call has made nodes")
	r := got(d.Register(ctx, recipes.Instance{Service: "api", Payload: []byte{}}))(m)
	m.must(r.Deregister(ctx))
}
