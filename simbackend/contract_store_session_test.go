package simbackend_test

import (
	"context"
	"errors"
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

var errBrokenConnection = errors.New("the connection has broken")

// sessionTiming holds a session to the times in docs/stores.md, with the leases of etcd and of PostgreSQL. It writes nothing
// while it idles or reconnects, and ends in about a timeout once its client has died.
func sessionTiming(s *simtest.Sim, k *caseCounter) {
	share, most := time.Duration(4), 1.16
	if k.choose(2) == 1 {
		share, most = 8, 1
		host.Of(s.Ensemble).Do(func(w *ensemble.World) { w.ShortLeases = true })
	}
	probe, asked := probeStore(s, "a"), eachOf(k, time.Second, 10*time.Second, time.Hour)
	timeout := min(max(asked, 2*time.Second), 40*time.Second)
	c := s.Client("a", coord.WithSessionTimeout(asked))
	s.Client("b", coord.WithSessionTimeout(40*time.Second))
	succeed(s, c, coord.CreateOp("/e", nil, coord.Ephemeral))
	watchLeases(s)(s.Context(), c)
	require.Equal(s, timeout*76/100, c.Stats().LeaseLeft)
	require.Zero(s, revisionsDuring(s, func() {
		for range 5 { // No connection lasts until its first refresh is due.
			time.Sleep(timeout / share / 3)
			inject(s, fault.DropConnection("a"))
		}
		time.Sleep(time.Millisecond)
		probe.txns, probe.keepAlives = nil, 0
		time.Sleep(timeout)
	}))
	require.Equal(s, []time.Duration{timeout / share}, probe.grants)
	require.InDelta(s, 2.5*float64(share), probe.keepAlives, 1)
	require.LessOrEqual(s, len(probe.txns), 4+int(timeout/kvtree.DefaultSweepInterval)+1, "renewals and sweeps")
	require.False(s, slices.ContainsFunc(probe.txns, kvtree.ConcernsNodes))

	inject(s, fault.CrashClient("a"))
	time.Sleep(timeout * 84 / 100)
	require.Len(s, s.Nodes(), 1)
	if asked > time.Second || share == 8 { // etcd has no lease that short.
		time.Sleep(time.Duration((most - 0.84) * float64(timeout)))
		require.Empty(s, s.Nodes())
	}
}

// A mishap befalls one transaction on its way.
type mishap func(port kvtree.Port, txn *kvstore.Txn, done func(*kvstore.Result, error))

func mishaps() []mishap {
	type answer = func(*kvstore.Result, error)
	applyAndFail := func(err error) mishap {
		return func(port kvtree.Port, txn *kvstore.Txn, done answer) {
			port.Txn(txn, func(*kvstore.Result, error) { done(nil, err) })
		}
	}
	touchMeta := &kvstore.Txn{Writes: []kvstore.Write{kvtree.MetaWrite(false, 0)}}
	return []mishap{
		applyAndFail(errBrokenConnection),
		func(port kvtree.Port, txn *kvstore.Txn, done answer) { // The meta key changes just before it.
			port.Txn(touchMeta, func(*kvstore.Result, error) { port.Txn(txn, done) })
		},
		func(port kvtree.Port, txn *kvstore.Txn, done answer) { // A proxy repeats it.
			port.Txn(txn, func(*kvstore.Result, error) { port.Txn(txn, done) })
		},
		func(port kvtree.Port, txn *kvstore.Txn, done answer) { // Others overtake it.
			port.After(50*time.Millisecond, func() { port.Txn(txn, done) })
		},
		func(port kvtree.Port, txn *kvstore.Txn, done answer) { // Others overtake its answer, and see the meta key change.
			port.Txn(txn, func(r *kvstore.Result, err error) {
				port.Txn(touchMeta, func(*kvstore.Result, error) { port.After(50*time.Millisecond, func() { done(r, err) }) })
			})
		},
	}
}

// mishapsOfASession has one mishap befall each transaction of a short life. The session goes on, with little delay,
// and each write applies once if it succeeds and at most once otherwise.
func mishapsOfASession(s *simtest.Sim, k *caseCounter) {
	probe, befall, nth := probeStore(s, "a"), eachOf(k, mishaps()...), k.choose(24)
	probe.intercept = func(port kvtree.Port, txn *kvstore.Txn, done func(*kvstore.Result, error)) {
		if len(probe.txns) == nth+1 {
			befall(port, txn, done)
		} else {
			port.Txn(txn, done)
		}
	}
	s.Go("the life", func(ctx context.Context) {
		began, c, sure, unsure := time.Now(), s.Client("a"), 0, 0
		for _, f := range []fault.Fault{fault.Heal(), fault.RevokeLeases("a"), fault.LoseRequest("a"), fault.LoseReply("a"), fault.Heal()} {
			inject(s, f)
			if _, err := c.Create(ctx, "/n", nil, coord.Sequential|coord.Ephemeral); err == nil {
				sure++
			} else {
				require.ErrorIs(s, err, coord.ErrUnknownOutcome)
				unsure++
			}
		}
		watchLeases(s)(ctx, c)
		require.Subset(s, []int{sure, sure + 1, sure + unsure - 1}, []int{len(succeed(s, c, coord.ChildrenOp("/"))[0].Children)})
		require.LessOrEqual(s, unsure, 3)
		require.LessOrEqual(s, probe.dials, 4)
		require.Zero(s, c.Stats().Expiries)
		require.NoError(s, c.Close())
		require.Less(s, time.Since(began), 200*time.Millisecond)
	})
}

// showingTheSign has a client show its sign again while the store is slow, full or closed.
func showingTheSign(s *simtest.Sim, k *caseCounter) {
	probe := probeStore(s, "a")
	ctx, c, set := s.Context(), s.Client("a"), coord.SetOp("/", nil, coord.AnyVersion)
	succeed(s, c, set)
	slowWrites := func(txn *kvstore.Txn) time.Duration {
		return time.Duration(min(len(txn.Writes), 1)) * 2700 * time.Millisecond
	}
	dials := 1
	switch k.choose(7) {
	case 0: // A renewal finds the sign missing too, and they share one lease.
		time.Sleep(2400 * time.Millisecond)
		probe.grantDelay = time.Second
		inject(s, fault.RevokeLeases("a"))
		require.Equal(s, 1, revisionsDuring(s, func() { time.Sleep(10 * time.Second) }))
		require.Len(s, probe.grants, 2)
	case 1: // A write waits for it, and meanwhile a renewal learns that the root has been closed.
		probe.delayAnswers(slowWrites)
		inject(s, fault.RevokeLeases("a"))
		time.Sleep(time.Millisecond)
		time.AfterFunc(time.Millisecond, func() { edit(s, kvtree.MetaWrite(true, 0)) })
		require.ErrorIs(s, c.Batch(ctx, set)[0].Err, coord.ErrNoAuth)
	case 2: // It waits for a write, and the connection breaks.
		probe.delayAnswers(slowWrites)
		go c.Batch(ctx, set)
		time.Sleep(time.Millisecond)
		inject(s, fault.RevokeLeases("a"))
		time.Sleep(time.Millisecond)
		probe.intercept = nil
		inject(s, fault.DropConnection("a"))
		require.Equal(s, 2, revisionsDuring(s, func() {
			time.Sleep(time.Second)
			succeed(s, c, set)
		}))
		dials++
	case 3: // A full store serves a reader on one connection, which does not ask without pause.
		inject(s, fault.ExceedQuota("a"), fault.RevokeLeases("a"))
		require.Less(s, probe.count(func() { time.Sleep(12 * time.Second) }), 15)
	case 4: // It gives no lease, and says why.
		inject(s, fault.ExceedQuota("a"), fault.RevokeLeases("a"))
		time.Sleep(8 * time.Second)
		session, err := c.Session(ctx)
		require.NoError(s, err)
		_, err = session.Alive(ctx)
		require.ErrorIs(s, err, coord.ErrQuotaExceeded)
		return
	case 5: // Only a renewal finds the sign missing. It shows the sign, and then extends the lease as any other does.
		watchLeases(s)(ctx, c)
		probe.lags = []time.Duration{time.Hour}
		inject(s, fault.RevokeLeases("a"))
		time.Sleep(2600 * time.Millisecond)
		require.InDelta(s, 7.5, c.Stats().LeaseLeft.Seconds(), 0.1)
	default: // The store does not give the lease at once.
		refusal := eachOf(k, errBrokenConnection, coord.ErrThrottled, coord.ErrNoAuth)
		if errors.Is(refusal, errBrokenConnection) {
			dials++
		}
		onRequest(s, func(_ *ensemble.World, txn *kvstore.Txn) (int64, error) {
			if txn == nil && len(probe.grants) == 2 {
				return 0, refusal
			}
			return 0, nil
		})
		inject(s, fault.RevokeLeases("a"))
		time.Sleep(time.Millisecond)
		require.Less(s, elapsed(func() { watchLeases(s)(ctx, c) }), time.Second)
	}
	require.Equal(s, dials, probe.dials)
}
