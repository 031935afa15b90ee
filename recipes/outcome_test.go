package recipes_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

// losingTicket returns a client whose first transaction that deletes a ticket is lost
// on its way, just as somebody else deletes that ticket.
func (w *world) losingTicket(marker string) coord.Coordinator {
	var lost atomic.Bool
	return coord.Intercept(w.client("a"), func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if parts := ops[0].Ops; len(parts) > 0 && parts[0].Kind == coord.OpDelete && strings.Contains(parts[0].Path, marker) && !lost.Swap(true) {
			require.NoError(w.t, w.admin.Delete(w.ctx, parts[0].Path, coord.AnyVersion))
			return []coord.Result{{Err: coord.ErrUnknownOutcome}}
		}
		return next(ctx, ops...)
	})
}

func TestWriteThatIsLostWithItsTicketReportsNoSuccess(t *testing.T) {
	for marker, write := range map[string]func(*world, coord.Coordinator) error{
		"-update":  func(w *world, c coord.Coordinator) error { return onlyErr(recipes.NewCounter(c, "/p").Next(w.ctx)) },
		"-put":     func(w *world, c coord.Coordinator) error { return recipes.NewQueue(c, "/p").Put(w.ctx, nil, 0) },
		"-barrier": func(w *world, c coord.Coordinator) error { return recipes.NewBarrier(c, "/p").Set(w.ctx) },
		"-claim-":  func(w *world, c coord.Coordinator) error { return w.claimOne(c).Ack(w.ctx) },
	} {
		t.Run(marker, func(t *testing.T) {
			onSim(t, func(t *testing.T, w *world) {
				require.ErrorIs(t, write(w, w.losingTicket(marker)), coord.ErrUnknownOutcome)
				w.awaitNoEphemerals()
			})
		})
	}
}

func TestTokensRiseOnEachPathAfterAMultiMutexExpires(t *testing.T) {
	onSimAndStore(t, func(t *testing.T, w *world) {
		paths := []string{"/a", "/b", "/c"}
		lease := start(w, recipes.NewMultiMutex(w.client("holder"), paths).Lock).must()
		w.inject(fault.Partition("holder"))
		for _, path := range paths {
			require.Greater(t, start(w, recipes.NewMutex(w.admin, path).Lock).must().Token(), lease.Token(), path)
		}
	})
}

func TestMultiMutexGuardChecksEveryLock(t *testing.T) {
	for _, path := range []string{"/a", "/b", "/c"} {
		onSim(t, func(t *testing.T, w *world) {
			guard := start(w, recipes.NewMultiMutex(w.admin, []string{"/a", "/b", "/c"}).Lock).must().Guard()
			results, err := w.admin.Multi(w.ctx, guard, coord.CreateOp("/first", nil))
			require.NoError(t, err)
			require.Equal(t, "/first", results[1].Path)

			results = w.admin.Batch(w.ctx, coord.DeleteOp(path+"/"+w.children(path)[0], coord.AnyVersion), coord.MultiOp(guard, coord.CreateOp("/second", nil)))
			require.ErrorIs(t, results[1].Err, coord.ErrNoNode, path)
			require.Len(t, results[1].Results, 2)
			require.ErrorIs(t, results[1].Results[0].Err, coord.ErrNoNode)
			require.ErrorIs(t, onlyErr(recipes.NewCounter(w.admin, "/n").WithGuard(guard).Next(w.ctx)), recipes.ErrLeaseLost)
		})
	}
}

func TestTriesAtOnceAllGetAPermitWhileThereAreEnough(t *testing.T) {
	onSim(t, func(_ *testing.T, w *world) {
		var tries []*future[*recipes.Lease]
		for _, name := range []string{"a", "b", "c"} {
			c := w.client(name)
			tries = append(tries, start(w, func(ctx context.Context) (*recipes.Lease, error) {
				time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
				return recipes.NewSemaphore(c, "/p", 3).TryAcquire(ctx)
			}))
		}
		for _, try := range tries {
			try.must()
		}
		w.requireLocked(recipes.NewSemaphore(w.admin, "/p", 3).TryAcquire)
	})
}

func TestDeadlineOfAWaitIsExpectedUnlessARequestHangs(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		var unexpected atomic.Int32
		c := recipes.Traced(coord.Intercept(w.client("a"), func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
			results := next(ctx, ops...)
			for _, r := range results {
				if r.Err != nil && !recipes.Expected(ctx, r.Err) {
					unexpected.Add(1)
				}
			}
			return results
		}), recipes.Trace{})
		start(w, recipes.NewMutex(w.admin, "/lock").Lock).must()
		require.NoError(t, recipes.NewBarrier(w.admin, "/gate").Set(w.ctx))
		require.NoError(t, onlyErr(recipes.NewGroup(w.admin, "/g").Join(w.ctx, "m", nil)))
		within := func(d time.Duration, wait func(context.Context) error) {
			ctx, cancel := context.WithTimeout(w.ctx, d)
			defer cancel()
			require.ErrorIs(t, wait(ctx), context.DeadlineExceeded)
		}
		take := func(ctx context.Context) error { return onlyErr(recipes.NewQueue(c, "/q").Take(ctx)) }
		for i, wait := range []func(context.Context) error{
			take, recipes.NewBarrier(c, "/gate").Wait,
			func(ctx context.Context) error { return onlyErr(recipes.NewMutex(c, "/lock").Lock(ctx)) },
			func(ctx context.Context) error { return onlyErr(recipes.NewDoubleBarrier(c, "/round", 2).Enter(ctx)) },
			func(ctx context.Context) error { return onlyErr(recipes.NewGroup(c, "/g").Join(ctx, "m", nil)) },
			func(ctx context.Context) error { return recipes.NewCache(c, "/gate", recipes.CacheNode).Run(ctx) },
		} {
			within(1500*time.Microsecond, wait) // A request is in flight.
			within(2*time.Second, wait)
			require.Zero(t, unexpected.Load(), i)
		}
		w.inject(fault.Partition("a"))
		within(2*time.Second, take)
		require.NotZero(t, unexpected.Load())
	})
}

func TestDeleteAllEndsBesideRecipesThatCreateTheirNodesAgain(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		ctx, stop := context.WithCancel(w.ctx)
		var running sync.WaitGroup
		defer running.Wait()
		defer stop()
		require.NoError(t, recipes.NewPartitioner(w.admin, "/p/shards").SetShards(ctx, []string{"x", "y"}))
		for _, name := range []string{"a", "b"} {
			c := w.client(name)
			require.NoError(t, onlyErr(recipes.NewGroup(c, "/p/group").Join(ctx, name, nil)))
			running.Go(func() {
				err := recipes.NewPartitioner(c, "/p/shards").Run(ctx, name, func(context.Context, string, *recipes.Lease) error { return nil })
				if !errors.Is(err, context.Canceled) {
					t.Error("the member did not join again:", err)
				}
			})
		}
		w.write("/p", "old")
		time.Sleep(time.Second)
		limit, cancel := context.WithTimeout(ctx, 10*time.Second)
		defer cancel()
		require.NoError(t, recipes.DeleteAll(limit, w.admin, "/p"))
		time.Sleep(time.Second)
		require.Empty(t, w.dataAt("/p"))
		require.Empty(t, start(w, recipes.NewPartitioner(w.admin, "/p/shards").Shards).must())
	})
}

func TestDiscoveryListsWhatJacksonReads(t *testing.T) {
	for _, fields := range []string{
		`"name":"s","id":"7","port":"80"`, `"name":"s","id":7,"port":80.9`, `"port":8e1`, `"port":" 80 ","sslPort":""`,
		`"port":80,"registrationTimeUTC":1700000000.25`, `"port":80,"registrationTimeUTC":"17"`, `"port":80,"Port":"x","ID":{}`,
		`"port":80,"enabled":"true"`, `"port":80,"enabled":1`, `"port":80}{"trailing":0`,
	} {
		onSim(t, func(t *testing.T, w *world) {
			w.write("/d/s/7", `{"address":"h","uriSpec":"{port}",`+fields+`}`)
			listed, err := recipes.NewDiscovery(w.admin, "/d").Instances(w.ctx, "s")
			require.NoError(t, err)
			require.Len(t, listed, 1, fields)
			require.Equal(t, recipes.Instance{Service: "s", ID: "7", Address: "h", Port: 80, URISpec: "{port}", Registered: listed[0].Registered}, listed[0], fields)
		})
	}
}
