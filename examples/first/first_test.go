package first_test

import (
	"context"
	"testing"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend/simtest"
)

func TestOneHolderAtATime(t *testing.T) {
	simtest.Explore(t, func(s *simtest.Sim) { // 5,000 runs, with crashes, partitions and lost replies.
		var last *recipes.Lease
		for _, name := range []string{"a", "b", "c"} {
			s.Process(name, func(ctx context.Context, c coord.Coordinator) {
				lease, err := recipes.NewMutex(c, "/lock").Lock(ctx)
				if err != nil {
					s.Fatalf("%s: %v", name, err)
				}
				defer lease.Release(ctx)
				// A process can pause at any point, so even a new lease may have ended.
				if last != nil && last.Context().Err() == nil && lease.Context().Err() == nil {
					s.Fatalf("%s got the lock while another held it", name)
				}
				last = lease
				time.Sleep(20 * time.Second) // Time is virtual.
			})
		}
	})
}
