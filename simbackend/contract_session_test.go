package simbackend_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/witness"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/simtest"
)

// lifetime has a client connect into a new namespace, create many nodes that should not outlast it,
// and close or crash. All of those must go.
func lifetime(s *simtest.Sim) {
	s.Client("bystander", coord.WithSessionTimeout(40*time.Second)) // On a store it takes one to clean up.
	ephemerals, ending := []int{1, 3, 3, 70}[s.Choose(4)], s.Choose(4)
	s.Go("a", func(ctx context.Context) {
		var log strings.Builder
		soon, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		c, err := s.Connect(soon, coord.WithName("a"), coord.WithNamespace("/deep/ns"), coord.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
		if err != nil {
			require.Regexp(s, `^connect: (namespace: |.*; tried server \d: \w)`, err.Error())
			require.True(s, errors.Is(err, context.DeadlineExceeded) || errors.Is(err, coord.ErrSessionExpired), "%v", err)
			return
		}
		_, made := s.Node("/deep/ns")
		require.True(s, made, "the namespace is missing")
		if s.Choose(3) == 2 { // A create must bring it back.
			_ = c.Delete(ctx, "/", coord.AnyVersion)
		}
		createFleeting(ctx, s, c, ephemerals)
		if ending == 3 {
			require.NoError(s, s.Inject(ctx, fault.CrashClient("a")))
			return
		}
		closeAndCheck(ctx, s, c, ending)
		require.Regexp(s, `(?s)^[^\n]*level=INFO msg=connected client=a session=0x.*level=INFO msg=closed [^\n]*\n$`, log.String())
		require.NotContains(s, log.String(), "lost writes")
		require.Equal(s, c.Stats().Expiries, strings.Count(log.String(), "level=WARN msg=expired"))
		require.GreaterOrEqual(s, strings.Count(log.String(), "level=WARN msg=disconnected"), c.Stats().Reconnects)
	})
	s.Wait()
	s.Eventually("only the namespace is left", 2*time.Minute, func() error { // After a slow sweep, a store waits for up to a minute.
		if nodes := slices.DeleteFunc(s.Nodes(), func(n simbackend.Node) bool { return n.Path == "/deep" || n.Path == "/deep/ns" }); len(nodes) > 0 {
			return fmt.Errorf("%s is there", nodes[len(nodes)-1].Path)
		}
		return nil
	})
}

// createFleeting creates a node with a TTL, and a container with ephemeral children.
func createFleeting(ctx context.Context, s *simtest.Sim, c coord.Coordinator, ephemerals int) {
	ops := []coord.Op{coord.CreateOp("/box", nil, coord.Container)}
	for i := range ephemerals {
		ops = append(ops, coord.CreateOp(fmt.Sprint("/box/", i), nil, coord.Ephemeral))
	}
	for some := range slices.Chunk(ops, 24) {
		if _, err := c.Multi(ctx, some...); err != nil {
			require.False(s, errors.Is(err, coord.ErrNoNode) && some[0].Path == "/box", "%v", err)
			break
		}
	}
	const ttl = 6 * time.Second
	began := time.Now()
	_, err := c.Create(ctx, "/ttl", nil, coord.TTL(ttl))
	time.Sleep(time.Duration(s.Choose(2)) * 5500 * time.Millisecond)
	_, exists := s.Node("/deep/ns/ttl")
	require.True(s, err != nil || exists || time.Since(began) >= ttl, "the node has gone before its TTL")
}

// closeAndCheck closes a client under faults, with none, or while it reconnects.
func closeAndCheck(ctx context.Context, s *simtest.Sim, c coord.Coordinator, way int) {
	if way > 0 {
		s.Heal()
	}
	session, err := c.Session(ctx)
	require.NoError(s, err)
	_, _, watch, watchErr := c.ExistsW(ctx, "/never")
	if way == 2 {
		for state := range c.States(ctx) {
			if state.Status == coord.Disconnected {
				break
			}
			require.NoError(s, s.Inject(ctx, fault.DropConnection("a")))
		}
	}
	began, results := time.Now(), make(chan error, 2)
	go func() { results <- c.Sync(ctx) }()
	go func() { results <- c.Close() }()
	require.NoError(s, c.Close())
	require.LessOrEqual(s, time.Since(began), session.Timeout())
	for range cap(results) {
		err := <-results
		require.True(s, err == nil || errors.Is(err, coord.ErrClosed) || coord.IsTemporary(err), "%v", err)
	}
	<-session.Done()
	if watchErr == nil {
		require.Equal(s, coord.Event{Type: coord.EventRecheck, Path: "/never"}, <-watch)
	}
	_, aliveErr := session.Alive(ctx)
	require.ErrorIs(s, aliveErr, session.Err())
	if way > 0 && c.Stats().Expiries == 0 {
		require.ErrorIs(s, session.Err(), coord.ErrClosed)
		require.False(s, slices.ContainsFunc(s.Nodes(), func(n simbackend.Node) bool { return n.Stat.EphemeralOwner == session.ID() }), "Close has left a node")
	}
}

// restored has a store go back to a backup. A session that has written since must end, and no
// client may go on from what it knew.
func restored(s *simtest.Sim) {
	ctx, writer, reader := s.Context(), s.Client("writer"), s.Client("reader")
	_, err := writer.Create(ctx, "/n", []byte("old"))
	require.NoError(s, err)
	time.Sleep(2 * time.Second)
	session, err := writer.Session(ctx)
	require.NoError(s, err)
	_, err = writer.Multi(ctx, coord.SetOp("/n", []byte("new"), 0), coord.CreateOp("/e", nil, coord.Ephemeral))
	require.NoError(s, errors.Join(err, reader.Sync(ctx)))
	_, _, watch, err := reader.GetW(ctx, "/n")
	require.NoError(s, err)
	s.Go("operator", func(ctx context.Context) {
		require.NoError(s, s.Inject(ctx, fault.Restore(time.Second)))
		for range s.Choose(6) { // The revisions come again.
			_, _ = s.Client("other").Create(ctx, "/other-", nil, coord.Sequential)
		}
		<-session.Done()
		<-watch
	})
	s.Wait()
	for _, c := range []coord.Coordinator{reader, writer} {
		data, _, err := c.Get(ctx, "/n")
		require.NoError(s, err)
		require.Equal(s, "old", string(data))
	}
	_, err = writer.Multi(ctx, coord.SetOp("/n", nil, 0), coord.CreateOp("/e", nil, coord.Ephemeral))
	require.NoError(s, err)
}

// leaseRunsDown cuts a holder off. What Stats says is left of its lease is how long that then lasts.
func leaseRunsDown(s *simtest.Sim) {
	c := s.Client("a")
	alive := watchLeases(s)(s.Context(), c)
	require.Implements(s, (*witness.Witness)(nil), alive.Value(witness.Key{}), "searches would see no lease")
	inject(s, fault.Partition("a"))
	time.Sleep(oneOf(s, 700*time.Millisecond, 1100*time.Millisecond))
	left, began := c.Stats().LeaseLeft, time.Now()
	<-alive.Done()
	require.InDelta(s, left, time.Since(began), float64(time.Millisecond))
}

// mostEphemerals has a session reach as many ephemeral nodes as its end can list, although messages are lost.
// Any delete makes room for one more, and the limit holds up nothing else.
func mostEphemerals(s *simtest.Sim) {
	c, other := s.Client("a", coord.WithMaxRequestSize(1024)), s.Client("b") // The limit is 2,048 bytes: 48, and 100 for each of 20 nodes.
	create := coord.CreateOp("/"+strings.Repeat("n", 85), nil, coord.Ephemeral|coord.Sequential)
	for range 1 + s.Choose(2) {
		inject(s, oneOf(s, fault.LoseReply("a"), fault.LoseRequest("a")))
		require.ErrorIs(s, c.Batch(s.Context(), create)[0].Err, coord.ErrUnknownOutcome)
		succeed(s, c, coord.SyncOp())
	}
	owned := func() []simbackend.Node {
		return slices.DeleteFunc(s.Nodes(), func(n simbackend.Node) bool { return n.Stat.EphemeralOwner == 0 })
	}
	deleteOne := func() coord.Op { return coord.DeleteOp(owned()[0].Path, coord.AnyVersion) }
	for range 2 {
		var last coord.Result
		for last.Err == nil {
			last = c.Batch(s.Context(), create)[0]
		}
		require.ErrorIs(s, last.Err, coord.ErrTooLarge)
		require.Zero(s, last.SessionID, "it was sent")
		require.Len(s, owned(), 20)
		results := c.Batch(s.Context(), create, coord.CreateOp("/ordinary", nil, coord.Sequential), create)
		require.NoError(s, results[1].Err)
		require.ErrorIs(s, results[2].Err, coord.ErrTooLarge)
		succeed(s, c, oneOf(s, []coord.Op{deleteOne(), create}, []coord.Op{coord.MultiOp(create, deleteOne())})...)
		if s.Choose(2) == 1 { // The server forgets the watches by which the client counts.
			inject(s, fault.DropConnection("a"))
			succeed(s, c, coord.SyncOp())
		}
		succeed(s, other, deleteOne())
		succeed(s, c, coord.SyncOp())
		succeed(s, c, create)
	}
}
