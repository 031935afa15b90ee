package existingclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/simbackend/simtest"
)

// These tests search go-zookeeper's own lock, unmodified:
//
//	go run ./simbackend/cmd/simgo test -v ./examples/existingclient

// contend has two services each take the lock once, and work under it.
func contend(s *simtest.Sim, work func(name string)) {
	for _, name := range []string{"a", "b"} {
		s.Service(name, func(ctx context.Context, h *simtest.Host) {
			servers, dial := h.ZooKeeper()
			conn, _, err := zk.Connect(servers, 10*time.Second, zk.WithDialer(dial), quiet)
			require.NoError(s, err)
			context.AfterFunc(ctx, conn.Close)
			persist := func(step func() error) bool {
				// An unlock that has been sent before may find its node gone.
				for err := step(); err != nil && !errors.Is(err, zk.ErrNoNode) && ctx.Err() == nil; err = step() {
					h.Logger().Info("trying again", "error", err)
					time.Sleep(time.Second)
				}
				return ctx.Err() == nil
			}
			if lock := zk.NewLock(conn, "/lock", zk.WorldACL(zk.PermAll)); persist(lock.Lock) {
				work(name)
				persist(lock.Unlock)
			}
			<-ctx.Done()
		})
	}
}

func find(t *testing.T, scenario simtest.Scenario) *simtest.Failure {
	simtest.SkipWithoutSimgo(t)
	f := simtest.Find(t, scenario).Failure
	require.NotNil(t, f)
	t.Log("\n", f)
	return f
}

// If the reply to its create or its listing is lost, zk.Lock gives up on a node that
// its session keeps alive. Everyone then waits behind that node, its maker too.
func TestLockLeavesANodeThatBlocksEveryone(t *testing.T) {
	f := find(t, func(s *simtest.Sim) {
		worked := map[string]bool{}
		contend(s, func(name string) { worked[name] = true })
		time.Sleep(5 * time.Second)
		s.Eventually("both have had the lock", time.Minute, func() error {
			if len(worked) < 2 {
				return fmt.Errorf("only %d has", len(worked))
			}
			return nil
		})
	})
	require.Contains(t, f.Check, "both have had the lock")
	require.Regexp(t, `(?s)create ephemeral "/lock/.*reply is lost`, strings.Join(f.Timeline, "\n"))
}

// Nothing tells the holder of a zk.Lock that its session has expired.
func TestLockHolderGoesOnAfterItsSessionHasExpired(t *testing.T) {
	f := find(t, func(s *simtest.Sim) {
		holder := ""
		contend(s, func(name string) {
			holder = name
			time.Sleep(20 * time.Second)
			if holder != name {
				s.Errorf("%s has taken the lock while %s was at work", holder, name)
			}
		})
		time.Sleep(time.Minute)
	})
	require.Contains(t, f.Message, "has taken the lock")
	require.Contains(t, strings.Join(f.Timeline, "\n"), "expires the session")
}
