package recipes_test

import (
	"testing"

	"github.com/paddock/paddock/internal/testkit/recipetest"
)

// TestProperty runs alone, since it breaks servers.
func TestProperty(t *testing.T) {
	for _, s := range recipetest.All() {
		t.Run(s.Name(), func(t *testing.T) {
			t.Run("sim", s.CheckOnSimulator)
			t.Run("zk", func(t *testing.T) { s.Check(t, zooKeeper.get(t)) })
		})
	}
}

func TestExplore(t *testing.T) {
	for _, s := range recipetest.All() {
		t.Run(s.Name(), s.Explore)
	}
	t.Run("Models", recipetest.ExploreModels)
	t.Run("Obstacles", recipetest.ExploreObstacles)
	t.Run("Services", recipetest.ExploreServices)
}
