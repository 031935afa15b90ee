package simbackend_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest"
)

// onRequest shows f each transaction and grant of the client a.
func onRequest(s *simtest.Sim, f func(w *ensemble.World, txn *kvstore.Txn) (behind int64, refusal error)) {
	host.Of(s.Ensemble).Do(func(w *ensemble.World) {
		w.OnStoreRequest = func(c *ensemble.Client, txn *kvstore.Txn) (int64, error) {
			if c.Name != "a" {
				return 0, nil
			}
			return f(w, txn)
		}
	})
}

// storeRefusals has a store turn against a client at each request of its life, or throughout in one of two
// ways. The client's calls get the refusal or their right results, and it still cleans up after a dead session.
func storeRefusals(s *simtest.Sim, k *caseCounter) {
	refusal := eachOf(k, nil, coord.ErrTooLarge, coord.ErrNoAuth, coord.ErrThrottled, errBrokenConnection)
	nth, times := 0, 0
	if refusal != nil && !errors.Is(refusal, coord.ErrTooLarge) {
		nth, times = k.choose(45), eachOf(k, 1, 3)
	}
	dead := s.Client("dead", coord.WithSessionTimeout(4*time.Second))
	succeed(s, dead, creates(34, coord.Ephemeral)...)
	for i := range 9 {
		succeed(s, dead, coord.CreateOp(fmt.Sprint("/ttl", i), nil, coord.TTL(time.Millisecond)))
	}
	inject(s, fault.CrashClient("dead"), fault.RevokeLeases("dead"))
	onRequest(s, func(_ *ensemble.World, txn *kvstore.Txn) (int64, error) {
		nth--
		switch {
		case refusal == nil:
			return 1, nil
		case times == 0 && txn != nil && max(len(txn.If), len(txn.Reads)+len(txn.Writes), len(txn.Else)) > 14, nth < 0 && nth >= -times:
			return 0, refusal
		}
		return 0, nil
	})
	s.Go("the life", func(ctx context.Context) { liveThroughRefusals(ctx, s) })
}

func liveThroughRefusals(ctx context.Context, s *simtest.Sim) {
	ctx, cancel := context.WithTimeout(ctx, 40*time.Second)
	defer cancel()
	began := time.Now()
	c, err := s.Connect(ctx, coord.WithName("a"), coord.WithSessionTimeout(20*time.Second))
	if err != nil {
		require.ErrorIs(s, err, coord.ErrNoAuth)
		return
	}
	// insist repeats a batch that is safe to repeat.
	insist := func(ops ...coord.Op) []coord.Result {
		for {
			results := c.Batch(ctx, ops...)
			if !slices.ContainsFunc(results, func(r coord.Result) bool {
				again := errors.Is(r.Err, coord.ErrNoAuth) || errors.Is(r.Err, coord.ErrUnknownOutcome) || errors.Is(r.Err, coord.ErrAborted)
				require.True(s, r.Err == nil || again || errors.Is(r.Err, coord.ErrNodeExists), "%v", r.Err)
				return again
			}) {
				return results
			}
		}
	}
	insist(coord.CreateOp("/n", nil, coord.Ephemeral))
	inject(s, fault.LoseRequest("a"))
	insist(coord.SetOp("/n", []byte("set"), coord.AnyVersion))
	for _, r := range insist(slices.Repeat([]coord.Op{coord.GetOp("/n")}, 8)...) {
		require.Equal(s, "set", string(r.Data))
	}
	inject(s, fault.RevokeLeases("a"))
	session, err := c.Session(ctx)
	require.NoError(s, err)
	for err = coord.ErrNoAuth; errors.Is(err, coord.ErrNoAuth); {
		_, err = session.Alive(ctx)
	}
	require.NoError(s, err)
	require.Less(s, time.Since(began), 3*time.Second, "it has waited for a timeout, though the store answers")
	time.Sleep(22 * time.Second) // Three sweeps may be refused.
	require.Equal(s, []string{"n"}, insist(coord.ChildrenOp("/"))[0].Children)
	require.Zero(s, c.Stats().Expiries)
	began = time.Now()
	require.NoError(s, c.Close())
	require.Less(s, time.Since(began), time.Second)
}

// heldWrites has a proxy keep a copy of a write, and deliver it long after the client has had its answer or given up.
func heldWrites(s *simtest.Sim) {
	c, breaks := s.Client("a"), s.Choose(2) == 1
	require.NoError(s, s.Preload(map[string][]byte{"/p": nil}))
	succeed(s, c, coord.CreateOp("/p/first", nil), coord.GetOp("/p"))
	var held *kvstore.Txn
	onRequest(s, func(_ *ensemble.World, txn *kvstore.Txn) (int64, error) {
		if held == nil && txn != nil && len(txn.Writes) > 0 {
			if held = txn; breaks {
				return 0, errBrokenConnection
			}
		}
		return 0, nil
	})
	_, err := c.Create(s.Context(), "/p/n", nil)
	require.Equal(s, breaks, errors.Is(err, coord.ErrUnknownOutcome))
	if !breaks {
		succeed(s, s.Client("b"), coord.DeleteOp("/p/n", 0))
	}
	require.False(s, succeed(s, c, coord.SyncOp(), coord.ExistsOp("/p/n"))[1].Exists)
	host.Of(s.Ensemble).Do(func(w *ensemble.World) { w.EditStore(held) })
	_, applied := s.Node("/p/n")
	require.False(s, applied)
}

// starved has a write lose every race to a writer that heeds no claim. It is refused in the end, or its client
// dies. Either way its claims go.
func starved(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/hot": nil}))
	c, losing := s.Client("a"), true
	onRequest(s, func(w *ensemble.World, _ *kvstore.Txn) (int64, error) {
		if losing {
			w.EditStore(&kvstore.Txn{Writes: []kvstore.Write{{Key: kvtree.NodeKey("/hot"), Value: make([]byte, 9)}}})
		}
		return 0, nil
	})
	hot, began := coord.SetOp("/hot", nil, coord.AnyVersion), time.Now()
	want, dies := coord.ErrThrottled, s.Choose(2) == 1
	if dies {
		want = coord.ErrClosed
		time.AfterFunc(10*time.Second, func() { inject(s, fault.CrashClient("a")) })
	}
	require.ErrorIs(s, c.Batch(s.Context(), oneOf(s, hot, coord.MultiOp(append(creates(22), hot)...)))[0].Err, want)
	require.InDelta(s, 10.5, time.Since(began).Seconds(), 0.51)
	losing = false
	other := s.Client("b")
	if succeed(s, other, coord.GetOp("/hot")); dies { // The first write waits out its claims, and clears them.
		succeed(s, other, hot)
	}
	began = time.Now()
	succeed(s, other, hot)
	require.Less(s, time.Since(began), 200*time.Millisecond)
}
