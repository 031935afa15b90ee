// Package boxofficetest holds the tutorial's first test, so that the tests of
// every backend can run it.
package boxofficetest

import (
	"context"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/coordtest"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/examples/tutorial"
)

// SellsOut sells every seat and asks for one more, at a desk that loses a reply.
func SellsOut(ctx context.Context, t require.TestingT, cluster coordtest.Cluster, sell tutorial.Seller) {
	c, err := cluster.Connect(ctx, coord.WithName("desk"))
	require.NoError(t, err)
	defer c.Close()
	_, err = c.Create(ctx, "/sold", nil)
	require.NoError(t, err)

	atOnce := func() {}
	require.NoError(t, sell(ctx, c, "ann", atOnce))
	require.NoError(t, cluster.Inject(ctx, fault.LoseReply("desk").At(coord.OpCreate, "/lock/*", 1)))
	require.NoError(t, sell(ctx, c, "bob", atOnce))
	require.Positive(t, c.Stats().Reconnects)
	require.ErrorIs(t, sell(ctx, c, "cat", atOnce), tutorial.ErrSoldOut)
}
