package etcdbackend_test

import (
	"testing"

	"github.com/paddock/paddock/coord/coordtest"
	"github.com/paddock/paddock/etcdbackend/etcdtest"
	"github.com/paddock/paddock/internal/recipetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.WithServers(3))
	coordtest.TestClusterWithout(t, func(t *testing.T, run func(*testing.T, coordtest.Cluster)) { run(t, cluster) }, coordtest.AccessLists)
}

func TestRecipesUnderFaults(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.WithServers(3))
	recipetest.TestProperties(t, func(*testing.T) coordtest.Cluster { return cluster })
}
