package etcdbackend_test

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/etcdtest"
	"github.com/paddock/paddock/internal/differential"
)

var differentialOps = flag.Int("differential.ops", 3000, "how many requests TestDifferential compares, at least")

// What the configuration leaves out is the list in docs/etcd.md. It is not parallel,
// because it sets the flags of rapid.
func TestDifferential(t *testing.T) {
	// A busy machine must cause no election, which would cost a request its answer.
	cluster := etcdtest.Start(t, etcdtest.WithServers(3), etcdtest.WithSweepInterval(0), etcdtest.WithFlag("election-timeout", "10000"))
	seen := differential.Run(t, cluster, differential.Config{
		Requests: *differentialOps, Version: "3.8.0", Persistent: true,
		NoACLs: true, LooseZxids: true, LoosePzxids: true, LooseEvents: true,
	})
	for _, outcome := range []any{
		coord.ErrNoNode, coord.ErrNodeExists, coord.ErrBadVersion, coord.ErrNotEmpty, coord.ErrEphemeralParent, coord.ErrAborted,
		coord.EventCreated, coord.EventDeleted, coord.EventDataChanged, coord.EventChildrenChanged, coord.EventRecheck,
	} {
		require.Positive(t, seen[fmt.Sprint(outcome)], "the run never met %q", outcome)
	}
}
