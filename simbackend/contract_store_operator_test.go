package simbackend_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/internal/operator"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A storeConsole is a [kvstore.Store] with no network before the simulated store's keys. It lets an operator connect
// through the entry point of production. Its leases never lapse, and its watches report nothing.
type storeConsole struct {
	sim    *simtest.Sim
	link   kvstore.Link
	leases atomic.Int64
	closed atomic.Bool
	// trouble, if set, is called before each transaction on the meta key or the nesting of roots, and may refuse it.
	trouble func() error
}

func (*storeConsole) Servers() []string                      { return []string{"console"} }
func (*storeConsole) Info() kvstore.Info                     { return kvstore.Info{} }
func (*storeConsole) KeepAlive(context.Context, int64) error { return nil }
func (*storeConsole) Unwatch(int64)                          {}
func (c *storeConsole) Watch(id int64, _ kvstore.Range)      { c.link.Watching(id, 0) }
func (c *storeConsole) RequestProgress(revision int64)       { c.link.Progress(revision) }
func (c *storeConsole) Close()                               { c.closed.Store(true) }

func (c *storeConsole) Grant(context.Context, time.Duration) (int64, error) {
	return 1<<57 + c.leases.Add(1), nil
}

func (c *storeConsole) Dial(_ context.Context, _ string, link kvstore.Link) (kvstore.Conn, error) {
	c.link = link
	return c, nil
}

func (c *storeConsole) Txn(_ context.Context, txn *kvstore.Txn) (r *kvstore.Result, err error) {
	if (txn.NewRoot || len(txn.Writes) > 0 && txn.Writes[0].Key == "meta") && c.trouble != nil {
		if err := c.trouble(); err != nil {
			return nil, err
		}
	}
	host.Of(c.sim.Ensemble).Do(func(w *ensemble.World) { r = w.EditStore(txn) })
	return r, nil
}

func (c *storeConsole) connect(mode operator.Mode, opts ...coord.Option) (*kvtree.Client, error) {
	cfg, err := coord.NewConfig(opts...)
	require.NoError(c.sim, err)
	return kvtree.Connect(operator.WithMode(c.sim.Context(), mode), cfg, c, "/the-root")
}

type unusedMechanism struct{ coord.Mechanism }

func (unusedMechanism) Identity() string { return "user" }

// operatorConnects refuses what a store does not have, and creates a missing root only if it may.
func operatorConnects(s *simtest.Sim, k *caseCounter) {
	console := &storeConsole{sim: s}
	edit(s, kvstore.Write{Key: "a", End: "z", Delete: true})
	switch k.choose(4) {
	case 0:
		_, err := console.connect(operator.Mode{}, eachOf(k, coord.WithDefaultACL(coord.WorldACL(coord.PermRead)), coord.WithSASL(unusedMechanism{})))
		require.ErrorIs(s, err, errors.ErrUnsupported)
	case 1:
		require.Less(s, elapsed(func() {
			_, err := console.connect(operator.Mode{ExistingRoot: true})
			require.ErrorIs(s, err, coord.ErrNoNode)
			require.ErrorContains(s, err, "/the-root")
		}), time.Second)
	case 2:
		console.trouble = func() error { return operator.NestedRoots("/the-root", "/the-root/inner") }
		_, err := console.connect(operator.Mode{})
		require.ErrorContains(s, err, "would be nested")
	default: // Another client creates the root first.
		console.trouble = func() error {
			host.Of(s.Ensemble).Do(func(w *ensemble.World) { directTree(w).Do(coord.SetOp("/", []byte("first"), 0)) })
			return nil
		}
		c, err := console.connect(operator.Mode{})
		require.NoError(s, err)
		require.Equal(s, "first", string(succeed(s, c, coord.GetOp("/"))[0].Data))
		require.NoError(s, c.Close())
		return
	}
	entries, _ := storeContents(s)
	require.Empty(s, entries)
	require.True(s, console.closed.Load())
	s.Client("a") // The simulator expects a root.
}

// operatorActs closes a root, raises its zxids and checks its nesting. Each is repeated until the store does or refuses it,
// and then changes nothing the second time.
func operatorActs(s *simtest.Sim, k *caseCounter) {
	ctx, console, c := s.Context(), &storeConsole{sim: s}, s.Client("a")
	op, err := console.connect(operator.Mode{Store: true, ExistingRoot: true})
	require.NoError(s, err)
	defer func() { _ = op.Close() }()
	lowest := func() int64 { return succeed(s, c, coord.SyncOp(), coord.GetOp("/"))[1].Stat.Czxid }
	before, errRace := lowest(), errors.New("another operator writes first")
	trouble, times := eachOf(k, nil, coord.ErrThrottled, errBrokenConnection, errRace, coord.ErrNoAuth, errors.ErrUnsupported), 2
	console.trouble = func() error {
		if times--; times >= 0 && errors.Is(trouble, errRace) {
			edit(s, kvtree.MetaWrite(false, 0))
		} else if times >= 0 {
			return trouble
		}
		return nil
	}
	floor := before + eachOf[int64](k, 0, 1<<40)
	acts := []func() error{func() error { return op.SetClosed(ctx, true) }, func() error { return op.RaiseZxids(ctx, floor) }, func() error { return op.CheckNesting(ctx) }}
	which, began := k.choose(len(acts)), time.Now()
	if errors.Is(trouble, coord.ErrNoAuth) || errors.Is(trouble, errors.ErrUnsupported) {
		require.ErrorIs(s, acts[which](), trouble)
		return
	}
	require.NoError(s, acts[which]())
	if !errors.Is(trouble, errRace) {
		require.Equal(s, trouble != nil, time.Since(began) > time.Millisecond, "it pauses before each further try")
	}
	times = 0
	set := coord.SetOp("/", nil, coord.AnyVersion)
	switch which {
	case 0:
		require.Zero(s, revisionsDuring(s, func() { require.NoError(s, errors.Join(acts[0](), op.RaiseZxids(ctx, before-1))) }))
		require.ErrorIs(s, c.Batch(ctx, set)[0].Err, coord.ErrNoAuth)
		succeed(s, op, set)
		require.NoError(s, op.SetClosed(ctx, false))
		succeed(s, c, set)
	case 1:
		require.NoError(s, errors.Join(acts[1](), op.RaiseZxids(ctx, floor-5)))
		require.Less(s, elapsed(func() { require.Equal(s, floor+1, lowest()) }), time.Second)
		require.NoError(s, op.RaiseZxids(ctx, 2*floor+5))
		require.Equal(s, 2*floor+6, lowest())
		require.Equal(s, 2, c.Stats().Expiries)
	}
	require.NoError(s, op.Close())
	require.ErrorIs(s, acts[which](), coord.ErrClosed)
}

// directRequests uses the tree with no session, as a test cluster does, on a store that answers or does not.
func directRequests(s *simtest.Sim, k *caseCounter) {
	owner := succeed(s, s.Client("a"), coord.CreateOp("/e", []byte("data"), coord.Ephemeral))[0].SessionID
	console := &storeConsole{sim: s}
	d := kvtree.Over(s.Context(), console)
	require.Equal(s, "data", string(d.Do(coord.GetOp("/e")).Data))
	require.ErrorIs(s, d.Do(coord.SetOp("/e", nil, 7)).Err, coord.ErrBadVersion)

	failure, answered := eachOf(k, coord.ErrNoAuth, coord.ErrThrottled, errBrokenConnection), k.choose(2)
	failing := func() kvtree.Direct {
		left := answered
		return kvtree.Direct{WallClock: time.Now, Txn: func(txn *kvstore.Txn) (*kvstore.Result, error) {
			if left--; left < 0 {
				return nil, failure
			}
			return d.Txn(txn)
		}}
	}
	for _, err := range []error{failing().Do(coord.GetOp("/e")).Err, failing().Do(coord.SetOp("/e", nil, 0)).Err, failing().EndSession(owner)} {
		require.ErrorContains(s, err, failure.Error())
	}
	_, _, found := failing().Peek("/e")
	require.Equal(s, []bool{answered > 0, answered > 0}, []bool{found, len(failing().Paths()) > 0})

	if k.choose(2) == 1 { // Ending a session tries again if it loses a race.
		raced := false
		require.NoError(s, kvtree.Direct{WallClock: time.Now, Txn: func(txn *kvstore.Txn) (*kvstore.Result, error) {
			if len(txn.Writes) > 0 && !raced {
				raced = d.Do(coord.SetOp("/e", nil, 0)).Err == nil
			}
			return d.Txn(txn)
		}}.EndSession(owner))
		require.Empty(s, s.Nodes())
		return
	}
	edit(s, kvtree.Forget(owner).Writes...)
	entries, _ := storeContents(s)
	require.False(s, slices.ContainsFunc(entries, func(e kvstore.Entry) bool { return strings.HasPrefix(e.Key, "l/") || strings.HasPrefix(e.Key, "s/") }))
	require.NoError(s, d.Do(coord.DeleteOp("/e", 0)).Err)
}
