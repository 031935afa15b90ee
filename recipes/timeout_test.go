package recipes_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
)

func TestCallThatRunsOutOfTimeNamesTheLastConnectionFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		e, err := simbackend.New()
		require.NoError(t, err)
		defer e.Close()
		c, err := e.Connect(ctx, coord.WithName("a"), coord.WithSessionTimeout(40*time.Second))
		require.NoError(t, err)
		lease, err := recipes.NewMutex(c, "/lock").Lock(ctx)
		require.NoError(t, err)
		member, err := recipes.NewGroup(c, "/group").Join(ctx, "a", nil)
		require.NoError(t, err)
		require.NoError(t, e.Inject(ctx, fault.Refuse("a")))

		for i, call := range []func(context.Context) error{
			lease.Release,
			func(ctx context.Context) error { return member.Update(ctx, nil) },
			member.Leave,
			recipes.NewCache(c, "/tree", recipes.CacheSubtree).Ready,
			func(ctx context.Context) error {
				_, err := recipes.NewDiscovery(c, "/services").Picker(ctx, "web")
				return err
			},
			func(ctx context.Context) error { _, err := recipes.NewMutex(c, "/other").Lock(ctx); return err },
		} {
			soon, cancel := context.WithTimeout(ctx, time.Second)
			assert.ErrorContains(t, call(soon), "the last connection", "call %d", i)
			cancel()
		}
	})
}
