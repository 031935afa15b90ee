package simbackend_test

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest"
)

// alterAnswers lets f change each result, as it would be from a store that has gone back behind one connection.
func alterAnswers(p *storeProbe, f func(*kvstore.Result)) {
	p.intercept = func(port kvtree.Port, txn *kvstore.Txn, done func(*kvstore.Result, error)) {
		port.Txn(txn, func(r *kvstore.Result, err error) {
			f(r)
			done(r, err)
		})
	}
}

// unannouncedEnds has a session end with no word from the store's watches. A write finds that at once, and is unknown.
// Otherwise the next renewal finds it.
func unannouncedEnds(s *simtest.Sim, k *caseCounter) {
	probe := probeStore(s, "a")
	c, set := s.Client("a"), coord.SetOp("/", nil, coord.AnyVersion)
	session, err := c.Session(s.Context())
	require.NoError(s, err)
	succeed(s, c, set)
	time.Sleep(time.Millisecond)
	probe.lags = []time.Duration{time.Hour}
	way, within := k.choose(5), 100*time.Millisecond
	switch way {
	case 0:
		edit(s, kvtree.MetaWrite(false, 1))
	case 1:
		edit(s, kvtree.Forget(session.ID()).Writes...)
	case 2:
		edit(s, kvstore.Write{Key: "a", End: "z", Delete: true})
	case 3: // One answer is from before the last.
		alterAnswers(probe, func(r *kvstore.Result) { r.Revision, probe.intercept = 1, nil })
	default: // The revisions have caught up, but the session's record lacks its last write.
		alterAnswers(probe, func(r *kvstore.Result) {
			if len(r.Entries) > 0 && len(r.Entries[0]) > 0 && strings.HasPrefix(r.Entries[0][0].Key, "s/") && session.Err() == nil {
				r.Entries[0][0].Revision--
			}
		})
	}
	began := time.Now()
	if way < 4 && k.choose(2) == 0 {
		require.ErrorIs(s, c.Batch(s.Context(), set)[0].Err, coord.ErrUnknownOutcome)
	} else {
		within += session.Timeout() / 4
	}
	<-session.Done()
	succeed(s, c, coord.SyncOp())
	require.Less(s, time.Since(began), within)
}

// rootChangesInAHandshake has the root deleted, raised or upgraded before each transaction of a handshake. The client
// gets a session at once all the same, unless the root is of a later version. It then writes nothing.
func rootChangesInAHandshake(s *simtest.Sim, k *caseCounter) {
	const later = `{"version":3}`
	change := eachOf(k, kvtree.MetaWrite(false, 1), kvstore.Write{Key: "a", End: "z", Delete: true}, kvstore.Write{Key: "meta", Value: []byte(later)})
	ctx, nth := s.Context(), k.choose(3)
	connect := func() error {
		c, err := s.Connect(ctx, coord.WithName("a"))
		if err != nil {
			return err
		}
		return c.Sync(ctx)
	}
	if k.choose(2) == 1 {
		c := s.Client("a")
		time.Sleep(time.Millisecond)
		connect = func() error {
			inject(s, fault.DropConnection("a"))
			time.Sleep(time.Millisecond)
			return c.Sync(ctx)
		}
	}
	onRequest(s, func(w *ensemble.World, _ *kvstore.Txn) (int64, error) {
		if nth--; nth == -1 {
			w.EditStore(&kvstore.Txn{Writes: []kvstore.Write{change}})
		}
		return 0, nil
	})
	var err error
	revisions := revisionsDuring(s, func() { require.Less(s, elapsed(func() { err = connect() }), 1100*time.Millisecond) })
	if string(change.Value) != later {
		require.NoError(s, err)
		return
	}
	require.ErrorIs(s, err, errors.ErrUnsupported)
	require.Equal(s, 1, revisions)
	edit(s, kvtree.MetaWrite(false, 0))
}

// plainRefusals has the store refuse one request. Its caller is told why, and the connection goes on. Only a write that
// meets a full store, and of which the client cannot find out more, is unknown.
func plainRefusals(s *simtest.Sim, k *caseCounter) {
	probe := probeStore(s, "a")
	c, op := s.Client("a"), eachOf(k, coord.GetOp("/"), coord.SetOp("/", nil, coord.AnyVersion))
	succeed(s, c, op)
	time.Sleep(time.Millisecond)
	refusal, times := eachOf(k, coord.ErrTooLarge, coord.ErrNoAuth, coord.ErrInvalid, coord.ErrQuotaExceeded), 1
	if errors.Is(refusal, coord.ErrQuotaExceeded) && op.Kind.IsWrite() {
		times += k.choose(2)
	}
	want, dials := []error{refusal, coord.ErrUnknownOutcome}[times-1], times
	onRequest(s, func(*ensemble.World, *kvstore.Txn) (int64, error) {
		if times--; times >= 0 {
			return 0, refusal
		}
		return 0, nil
	})
	require.Zero(s, elapsed(func() {
		require.ErrorIs(s, c.Batch(s.Context(), op)[0].Err, want)
		succeed(s, c, op)
	}))
	require.Equal(s, dials, probe.dials)
}

// lateWrite has a write in doubt apply after the new connection has looked for it, and before that shuts it out. The session goes on.
func lateWrite(s *simtest.Sim, _ *caseCounter) {
	c, set := s.Client("a"), coord.SetOp("/", nil, coord.AnyVersion)
	succeed(s, c, set)
	var writes []*kvstore.Txn
	onRequest(s, func(w *ensemble.World, txn *kvstore.Txn) (int64, error) {
		if len(txn.Writes) == 0 {
			return 0, nil
		}
		switch writes = append(writes, txn); len(writes) {
		case 1:
			return 0, errBrokenConnection
		case 2:
			w.EditStore(writes[0])
			directTree(w).Do(coord.CreateOp("/other", nil))
		}
		return 0, nil
	})
	require.ErrorIs(s, c.Batch(s.Context(), set)[0].Err, coord.ErrUnknownOutcome)
	require.EqualValues(s, 3, succeed(s, c, set)[0].Stat.Version)
	require.Zero(s, c.Stats().Expiries)
}

// queuedBehindASlowAnswer has requests wait for a round, with the end of a watch or of the session behind them. They keep their order.
func queuedBehindASlowAnswer(s *simtest.Sim, k *caseCounter) {
	probe := probeStore(s, "a")
	c := s.Client("a")
	ctx, cancel := context.WithCancel(s.Context())
	c.Batch(ctx, coord.WatchOp("/n"))
	cancel()
	succeed(s, s.Client("b"), coord.GetOp("/"))
	probe.delayAnswers(func(*kvstore.Txn) time.Duration { return 10 * time.Millisecond })
	for _, path := range []string{"/n", "/n/child", "/n/child/last"} {
		s.Go(path, func(ctx context.Context) { _, _ = c.Create(ctx, path, nil) })
		time.Sleep(time.Millisecond)
	}
	if k.choose(2) == 1 {
		require.NoError(s, c.Close())
		require.Len(s, s.Sessions(), 1)
	}
	s.Wait()
	require.Len(s, s.Nodes(), 3)
}
