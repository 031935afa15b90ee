package simbackend_test

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/simtest"
)

// storeLimits asks a store for more than one transaction holds, and for what it does not have.
func storeLimits(s *simtest.Sim, k *caseCounter) {
	ctx, c := s.Context(), s.Client("a", coord.WithMaxInFlight(400))
	switch k.choose(5) {
	case 4: // Each node's data has a key of its own, which a large Multi has no room to remove.
		sets := creates(60)
		succeed(s, c, sets...)
		for i := range sets {
			sets[i] = coord.SetOp(sets[i].Path, nil, 0)
		}
		require.Nil(s, succeed(s, c, coord.MultiOp(sets...), coord.GetOp("/0"))[1].Data)
		succeed(s, c, coord.DeleteOp("/0", 1))
	case 0:
		results := c.Batch(ctx, coord.CreateOp("/before", nil), coord.MultiOp(creates(130)...), coord.MultiOp(creates(120)...), coord.GetOp("/119"))
		require.ErrorIs(s, results[1].Err, coord.ErrTooLarge)
		require.NoError(s, errors.Join(results[0].Err, results[2].Err, results[3].Err))
		require.Len(s, results[3].Data, 1000)
		fitsSixty(s, c)
		succeed(s, c, append([]coord.Op{coord.SetOp("/119", nil, 0)}, slices.Repeat([]coord.Op{coord.ChildrenOp("/before")}, 90)...)...)
	case 1:
		var ops []coord.Op
		for i := range 4 {
			ops = append(ops, coord.CreateOp(fmt.Sprint("/", i), make([]byte, 500<<10)))
		}
		succeed(s, c, append(ops, slices.Repeat([]coord.Op{coord.SyncOp()}, 300)...)...)
		for _, n := range []int{255, 256, 300} { // A zxid has room for 256 requests in a transaction.
			stats := succeed(s, c, append(slices.Repeat([]coord.Op{coord.SyncOp()}, n), coord.SetOp("/0", nil, coord.AnyVersion), coord.GetOp("/0"))...)
			require.Equal(s, stats[n].Stat, stats[n+1].Stat)
		}
	case 2:
		succeed(s, c, creates(450, coord.TTL(time.Second))...)
		time.Sleep(7 * time.Second)
		require.Empty(s, s.Nodes())
	default:
		closed := []coord.ACL{coord.WorldACL(coord.PermRead)}
		for _, r := range c.Batch(ctx, coord.SetACLOp("/", closed, coord.AnyVersion), coord.Op{Kind: coord.OpCreate, Path: "/n", ACL: closed}) {
			require.ErrorIs(s, r.Err, errors.ErrUnsupported)
			require.ErrorContains(s, r.Err, "no access lists")
		}
		require.ErrorIs(s, c.Delete(ctx, "/", coord.AnyVersion), coord.ErrInvalid)
		for _, opts := range [][]coord.Option{{coord.WithDefaultACL(closed...)}, {coord.WithDigestAuth("a", "b"), coord.WithDigestAuth("c", "d")}} {
			_, err := s.Connect(ctx, opts...)
			require.ErrorIs(s, err, errors.ErrUnsupported)
		}
		acls := succeed(s, c, coord.GetACLOp("/"), coord.ExistsOp("/"))
		require.Equal(s, [][]coord.ACL{{coord.WorldACL(coord.PermAll)}, nil}, [][]coord.ACL{acls[0].ACL, acls[1].ACL})
		s.Client("one user", coord.WithDigestAuth("a", "b"))
		watch := succeed(s, c, coord.GetOp("/").Watched(), coord.SetOp("/", nil, coord.AnyVersion))[0].Watch
		require.Equal(s, coord.Event{Type: coord.EventDataChanged, Path: "/"}, <-watch)
	}
}

// fitsSixty has one Multi change sixty of the nodes from creates, in each way.
func fitsSixty(s *simtest.Sim, c coord.Tree) {
	for _, each := range []func(path string) coord.Op{
		func(path string) coord.Op { return coord.SetOp(path, make([]byte, 1000), 0) },
		func(path string) coord.Op { return coord.DeleteOp(path, 1) },
		func(path string) coord.Op { return coord.CreateOp(path, nil, coord.Ephemeral) },
		func(path string) coord.Op { return coord.DeleteOp(path, 0) },
	} {
		var ops []coord.Op
		for i := range 60 {
			ops = append(ops, each(fmt.Sprint("/", i)))
		}
		succeed(s, c, coord.MultiOp(ops...))
	}
}
