package simbackend_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest"
)

// claimsOnStore returns the keys by which waiting writers claim a priority.
func claimsOnStore(s *simtest.Sim) (keys []string) {
	entries, _ := storeContents(s)
	for _, e := range entries {
		if strings.Contains(e.Key, "//t") {
			keys = append(keys, e.Key)
		}
	}
	return keys
}

// busyWriter has a near client write without pause, and a far one write the same nodes. That one gets through soon
// after it has gained its first priority, and leaves no claim behind.
func busyWriter(s *simtest.Sim, k *caseCounter) {
	type ops = []coord.Op
	var (
		hot, cold = coord.SetOp("/p/hot", nil, coord.AnyVersion), coord.SetOp("/cold", nil, coord.AnyVersion)
		remove    = coord.DeleteOp("/p/hot", coord.AnyVersion)
		next      = coord.CreateOp("/p/n", nil, coord.Sequential)
		replace   = coord.MultiOp(remove, coord.CreateOp("/p/hot", nil))
		three     = coord.MultiOp(coord.CreateOp("/p/a", nil), coord.CreateOp("/p/b", nil), coord.CreateOp("/p/c", nil))
	)
	pair := eachOf(k, [][2]ops{ // the busy client's batch, and the other's
		{{hot}, {hot}}, {{hot}, {cold, hot}}, {{cold, hot}, {hot}}, {{hot}, {remove}}, {{hot}, {replace}},
		{{hot}, {coord.MultiOp(cold, hot)}}, {{hot}, {coord.MultiOp(append(creates(70), hot)...)}},
		{{hot}, {coord.MultiOp(coord.CheckOp("/p/hot", coord.AnyVersion), cold)}}, {{hot}, {coord.MultiOp(next, hot)}},
		{{next}, {next}}, {{next}, {coord.MultiOp(cold, next)}}, {{next}, {coord.MultiOp(hot, next)}}, {{replace}, {hot}},
		{{coord.MultiOp(next, next, next)}, {three}}, {{hot, next}, {coord.MultiOp(coord.CreateOp("/p/a", nil), hot)}},
		{{next}, {coord.MultiOp(coord.SetOp("/p", nil, 0), coord.CreateOp("/p/a", nil))}},
	}...)
	require.NoError(s, s.Preload(map[string][]byte{"/p/hot": nil, "/cold": nil}))
	near, far := probeStore(s, "busy"), probeStore(s, "a")
	c, busy := s.Client("a"), s.Client("busy")
	near.delayAnswers(func(*kvstore.Txn) time.Duration { return 4 * time.Millisecond })
	far.delayAnswers(func(*kvstore.Txn) time.Duration { return 10 * time.Millisecond })
	ctx, stop := context.WithTimeout(s.Context(), time.Second)
	defer stop()
	s.Go("the busy client", func(context.Context) {
		for ctx.Err() == nil {
			busy.Batch(s.Context(), pair[0]...)
		}
	})
	time.Sleep(20 * time.Millisecond)
	require.Less(s, elapsed(func() { succeed(s, c, pair[1]...) }), 300*time.Millisecond)
	require.Empty(s, claimsOnStore(s))
	stop()
}

// deadClaims has a write meet the claim of a client that has died. If it would have to yield, it waits
// until it has that priority itself, asks only now and then, and clears the claim.
func deadClaims(s *simtest.Sim, k *caseCounter) {
	require.NoError(s, s.Preload(map[string][]byte{"/hot/child": nil, "/leaf": nil, "/cold": nil}))
	probe := probeStore(s, "a")
	c, priority := s.Client("a"), 1+k.choose(3)
	wait := 100 * time.Millisecond << (2 * (priority - 1))
	edit(s, kvstore.Write{Key: fmt.Sprint("d/hot//t", priority)}, kvstore.Write{Key: fmt.Sprint("d/leaf//t", priority)})
	succeed(s, c, coord.GetOp("/hot"), coord.GetOp("/leaf"))
	set := func(path string) coord.Op { return coord.SetOp(path, nil, coord.AnyVersion) }
	if k.choose(2) == 0 {
		require.Zero(s, elapsed(func() {
			succeed(s, c, set("/cold"), set("/hot/child"), coord.DeleteOp("/hot/child", 1), coord.MultiOp(coord.CheckOp("/hot", 0)))
			require.ErrorIs(s, c.Batch(s.Context(), coord.MultiOp(set("/hot"), set("/missing")))[0].Err, coord.ErrNoNode)
			succeed(s, c, coord.MultiOp(coord.DeleteOp("/leaf", 0), coord.CreateOp("/leaf", nil), set("/leaf")), coord.DeleteOp("/hot", 0))
		}))
		return
	}
	op := eachOf(k, set("/hot"), coord.CreateOp("/hot/new", nil), coord.MultiOp(set("/cold"), set("/hot"), set("/hot")), coord.MultiOp(set("/leaf"), coord.DeleteOp("/leaf", 1)))
	trips := probe.count(func() {
		require.InDelta(s, wait+13*time.Millisecond, elapsed(func() { succeed(s, c, op) }), float64(13*time.Millisecond))
	})
	require.Less(s, trips, 8+int(wait/(8*time.Millisecond)))
	require.Len(s, claimsOnStore(s), 1)
}

// losingRaces has a write lose to a rival that heeds no claim. It backs off, claims each priority once and in
// its time, and is refused only if it has both lost often and waited long.
func losingRaces(s *simtest.Sim, k *caseCounter) {
	require.NoError(s, s.Preload(map[string][]byte{"/hot": nil}))
	probe := probeStore(s, "a")
	c, hot, began := s.Client("a", coord.WithSessionTimeout(40*time.Second)), coord.SetOp("/hot", nil, coord.AnyVersion), time.Now()
	way, losses, claimed := k.choose(5), 0, map[string][]time.Duration{}
	onRequest(s, func(w *ensemble.World, txn *kvstore.Txn) (int64, error) {
		switch writes := func(prefix string) bool {
			return slices.ContainsFunc(txn.Writes, func(w kvstore.Write) bool { return !w.Delete && strings.HasPrefix(w.Key, prefix) })
		}; {
		case writes("d/hot//t") && way == 3:
			return 0, coord.ErrNoAuth
		case writes("d/hot//t"):
			claimed[txn.Writes[0].Key] = append(claimed[txn.Writes[0].Key], time.Since(began))
		case !writes(kvtree.NodeKey("/hot")):
		case way == 4 && len(claimed) > 0:
			return 0, coord.ErrNoAuth
		case way == 0 && time.Since(began) < 2*time.Second, way == 1 && losses < 10, way == 2 && losses < 1, way >= 3:
			losses++
			w.EditStore(&kvstore.Txn{Writes: []kvstore.Write{{Key: kvtree.NodeKey("/hot"), Value: varints("", 0, 1, 1<<20, 0, 0, 0, 0, 0, 0)}}})
		}
		return 0, nil
	})
	switch way {
	case 0:
		succeed(s, c, hot)
		require.InDelta(s, 105, losses, 35, "it pauses for up to 50 ms")
		require.InDelta(s, 2.03, time.Since(began).Seconds(), 0.03)
		for i, after := range []time.Duration{100 * time.Millisecond, 400 * time.Millisecond, 1600 * time.Millisecond} {
			require.InDeltaSlice(s, []time.Duration{after + 25*time.Millisecond}, claimed[fmt.Sprint("d/hot//t", i+1)], float64(25*time.Millisecond))
		}
		require.Len(s, claimed, 3)
	case 1:
		probe.delayAnswers(func(*kvstore.Txn) time.Duration { return 2 * time.Second })
		succeed(s, c, hot)
	case 2: // One loss only shows that what it knew was stale.
		probe.delayAnswers(func(*kvstore.Txn) time.Duration { return 200 * time.Millisecond })
		require.Equal(s, 600*time.Millisecond, elapsed(func() { succeed(s, c, hot) }))
	default:
		require.ErrorIs(s, c.Batch(s.Context(), hot)[0].Err, coord.ErrNoAuth)
		require.Less(s, time.Since(began), 200*time.Millisecond)
	}
	require.Empty(s, claimsOnStore(s))
}
