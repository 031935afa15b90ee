package linearizability_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/coordtest"
	"github.com/paddock/paddock/coord/fault"
	lin "github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/zkbackend/zktest"
)

func randomWrite(r *rand.Rand, inMulti bool) coord.Op {
	path, data := randomPath(r), fmt.Append(nil, r.IntN(1000))
	version := []int32{coord.AnyVersion, coord.AnyVersion, 0, 1}[r.IntN(4)]
	switch n := r.IntN(12); {
	case n < 5:
		modes := []coord.Mode{0, coord.Container, coord.Ephemeral, coord.Ephemeral | coord.Sequential, 0}
		return coord.CreateOp(path, data, modes[n])
	case n < 8:
		return coord.SetOp(path, data, version)
	case n < 10:
		return coord.DeleteOp(path, version)
	case inMulti:
		return coord.CheckOp(path, version)
	case n == 10:
		return coord.CreateOp(path, nil, coord.TTL(20*time.Millisecond))
	}
	return coord.SetACLOp(path, []coord.ACL{coord.WorldACL(coord.PermAll)}, version)
}

func randomPath(r *rand.Rand) string { return []string{"/a", "/b", "/a/x", "/a/y", "/b/x"}[r.IntN(5)] }

func randomOp(r *rand.Rand) coord.Op {
	switch n := r.IntN(10); n {
	case 0, 1, 2, 3:
		return []func(string) coord.Op{coord.GetOp, coord.ExistsOp, coord.ChildrenOp, coord.GetACLOp}[n](randomPath(r))
	case 4:
		return coord.ChildrenOp("/")
	case 5:
		return coord.MultiOp(randomWrite(r, true), randomWrite(r, true))
	}
	return randomWrite(r, false)
}

// churn has three clients, of two goroutines each, send random batches through
// faults. Under the recorder, each client is wrapped in tamper.
func churn(t *testing.T, cluster coordtest.Cluster, seed uint64, rounds int, tamper func() coord.Interceptor) *lin.Tree {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	var tree *lin.Tree
	var wg sync.WaitGroup
	for i := range uint64(3) {
		name := fmt.Sprintf("%c%d", 'a'+i, seed)
		c, err := cluster.Connect(ctx, coord.WithName(name), coord.WithNamespace(fmt.Sprint("/run", seed)))
		require.NoError(t, err)
		defer c.Close()
		if tree == nil {
			_, err = c.Create(ctx, "/b", []byte("from before"), coord.Container)
			require.NoError(t, err)
			tree, err = lin.NewTree(ctx, c)
			require.NoError(t, err)
		}
		if tamper != nil {
			c = coord.Intercept(c, tamper())
		}
		c = tree.Wrap(name, c)
		faults := []fault.Fault{
			fault.LoseReply(name), fault.LoseRequest(name), fault.Expire(name), fault.Lag(int(i)+1, 50*time.Millisecond),
		}
		for j := range uint64(2) {
			r := rand.New(rand.NewPCG(seed, 2*i+j))
			wg.Go(func() {
				for range rounds {
					if f := faults[r.IntN(len(faults))]; r.IntN(10) == 0 && cluster.Inject(ctx, f) == nil {
						tree.Annotate(f.String())
					}
					c.Batch(ctx, []coord.Op{randomOp(r), randomOp(r), randomOp(r)}[r.IntN(3):]...)
					time.Sleep(time.Duration(r.IntN(10)) * time.Millisecond)
				}
			})
		}
	}
	wg.Wait()
	require.NoError(t, cluster.Inject(ctx, fault.Heal()))
	return tree
}

func churnSimulator(t *testing.T, seed uint64, tamper func() coord.Interceptor, opts ...simbackend.Option) lin.Result {
	var tree *lin.Tree
	synctest.Test(t, func(t *testing.T) {
		ensemble, err := simbackend.New(opts...)
		require.NoError(t, err)
		defer func() { _ = ensemble.Close() }()
		tree = churn(t, ensemble, seed, 25, tamper)
	})
	return tree.Check(patience)
}

func TestTreeAcceptsTheSimulator(t *testing.T) {
	for seed := range uint64(100) {
		// With latency, a session that expires leaves several writes in doubt for good.
		res := churnSimulator(t, seed, nil, simbackend.WithLatency(time.Duration(seed%4*3)*time.Millisecond))
		require.NoError(t, res.Err(), "seed %d", seed)
		require.Greater(t, res.Operations, 100)
	}
}

func TestTreeAcceptsZooKeeper(t *testing.T) {
	cluster := zktest.Start(t, zktest.WithServers(3))
	for seed := range uint64(3) {
		res := churn(t, cluster, seed, 40, nil).Check(patience)
		require.NoError(t, res.Err(), "seed %d", seed)
		require.Greater(t, res.Operations, 100)
	}
}

func TestTreeRejectsBrokenClients(t *testing.T) {
	for name, tamper := range map[string]func() coord.Interceptor{
		"resends writes": func() coord.Interceptor {
			var calls atomic.Int32
			return func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
				if calls.Add(1)%5 == 0 {
					next(ctx, ops...)
				}
				return next(ctx, ops...)
			}
		},
		"caches listings": func() coord.Interceptor {
			var cache sync.Map
			return func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
				results := next(ctx, ops...)
				for i, op := range ops {
					if op.Kind == coord.OpChildren {
						first, _ := cache.LoadOrStore(op.Path, results[i])
						results[i] = first.(coord.Result)
					}
				}
				return results
			}
		},
		"reverses batches": func() coord.Interceptor {
			return func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
				results := make([]coord.Result, len(ops))
				for i := len(ops) - 1; i >= 0; i-- {
					results[i] = next(ctx, ops[i])[0]
				}
				return results
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			// Whether one run shows the flaw is up to Go's scheduler.
			for seed := range uint64(50) {
				if res := churnSimulator(t, seed, tamper); res.Verdict != lin.OK {
					require.ErrorContains(t, res.Err(), "cannot explain")
					t.Logf("seed %d: %v", seed, res.Err())
					return
				}
			}
			t.Fatal("never rejected")
		})
	}
}
