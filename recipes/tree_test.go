package recipes_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

func TestCreateAllAppliesItsOptionsToTheLastNodeOnly(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		byDefault := []coord.ACL{coord.WorldACL(coord.PermAll &^ coord.PermWrite)}
		a := w.client("a", coord.WithDefaultACL(byDefault...))
		w.inject(fault.LoseReply("a").At(coord.OpCreate, "/a", 1))
		created, err := recipes.CreateAll(w.ctx, a, "/a/b/n-", []byte("x"), coord.Ephemeral|coord.Sequential, coord.NodeACL(coord.WorldACL(coord.PermRead)))
		require.NoError(t, err)
		require.Equal(t, "/a/b/n-0000000000", created)
		for _, parent := range []string{"/a", "/a/b"} {
			acl, stat, err := a.GetACL(w.ctx, parent)
			require.NoError(t, err)
			require.Equal(t, byDefault, acl)
			require.Zero(t, stat.DataLength)
		}

		_, err = recipes.CreateAll(w.ctx, a, "/a/b", nil)
		require.ErrorIs(t, err, coord.ErrNodeExists)
		_, err = recipes.CreateAll(w.ctx, a, "a/b", nil)
		require.ErrorIs(t, err, coord.ErrInvalid)
	})
}

// KAFKA-1382
func TestSetAllSaysUnknownRatherThanWriteTwice(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		a := w.client("a")
		require.NoError(t, recipes.SetAll(w.ctx, a, "/a/b", []byte("1")))
		w.inject(fault.LoseReply("a").At(coord.OpSet, "/a/b", 1))
		require.ErrorIs(t, recipes.SetAll(w.ctx, a, "/a/b", []byte("2")), coord.ErrUnknownOutcome)
		data, stat, err := a.Get(w.ctx, "/a/b")
		require.NoError(t, err)
		require.Equal(t, "2", string(data))
		require.EqualValues(t, 1, stat.Version)
	})
}

func TestDeleteAllSaysThatItsContextKeptItFromTryingAgain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	err := recipes.DeleteAll(ctx, coord.Handler(func(context.Context, ...coord.Op) []coord.Result {
		cancel()
		return []coord.Result{{Err: coord.ErrUnknownOutcome}}
	}), "/a")
	require.ErrorIs(t, err, coord.ErrUnknownOutcome)
	require.ErrorIs(t, err, context.Canceled)
}

func TestDeleteAllRemovesOnlyItsSubtree(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		a := w.client("a")
		for i := range 30 {
			w.write(fmt.Sprintf("/a/%d/%d", i%15, i), "")
		}
		w.write("/ab", "")
		w.inject(fault.LoseReply("a").At(coord.OpDelete, "/a/*", 3))
		for range 2 {
			require.NoError(t, recipes.DeleteAll(w.ctx, a, "/a"))
		}
		for _, bad := range []string{"/", "", "/ab/"} {
			require.ErrorIs(t, recipes.DeleteAll(w.ctx, a, bad), coord.ErrInvalid)
		}
		require.Equal(t, []string{"ab"}, w.children("/"))

		_, err := a.SetACL(w.ctx, "/ab", []coord.ACL{coord.WorldACL(coord.PermRead | coord.PermCreate)}, coord.AnyVersion)
		require.NoError(t, err)
		w.write("/ab/kept", "")
		require.ErrorIs(t, recipes.DeleteAll(w.ctx, a, "/ab"), coord.ErrNoAuth)
	})
}
