package etcdbackend_test

import (
	"context"
	"log"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/etcdbackend"
	"github.com/paddock/paddock/etcdbackend/etcdtest"
	"github.com/paddock/paddock/zkbackend"
)

func Example() {
	ctx := context.Background()
	c, err := coord.Open(ctx, "etcd://e1:2379,e2:2379/app", zkbackend.Scheme, etcdbackend.Scheme)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
}

func TestClusterExample(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cluster := etcdtest.Start(t, etcdtest.WithServers(3))
	c, err := cluster.Connect(ctx, coord.WithName("a"))
	require.NoError(t, err)

	require.NoError(t, cluster.Inject(ctx, fault.LoseReply("a").At(coord.OpCreate, "/job", 1)))
	_, err = c.Create(ctx, "/job", nil)
	require.ErrorIs(t, err, coord.ErrUnknownOutcome)
}
