package simbackend_test

import (
	"errors"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A scriptedTurn is a request that a client must make next, and the server's answer. errReset breaks the connection.
type scriptedTurn struct {
	request string
	err     error
}

func (b *scriptedBackend) converse(turns ...scriptedTurn) {
	for _, turn := range turns {
		b.settle(1)
		require.Equal(b.sim, []string{turn.request}, b.open.taken())
		if errors.Is(turn.err, errReset) {
			b.open.Lost(errReset)
			b.settle(1)
			b.dialed().accept()
		} else {
			b.open.reply(coord.Result{Err: turn.err})
		}
	}
}

// newNamespace has a client connect into a namespace of which any part may be missing, closed to it, or made by
// another meanwhile. It creates only what it finds missing, and fails only if the namespace is not to be had.
func newNamespace(s *simtest.Sim) {
	b := newScripted(s, 1, plainRules, coord.WithNamespace("/top/ns"))
	started := b.start(s.Context())
	b.dialed().accept()
	var want error
	for _, path := range []string{"/top", "/top/ns"} {
		err := oneOf(s, coord.ErrNoNode, coord.ErrNoNode, nil, coord.ErrNoAuth)
		b.converse(scriptedTurn{"exists " + path, err})
		for errors.Is(err, coord.ErrNoNode) || errors.Is(err, errReset) {
			err = oneOf(s, nil, coord.ErrNodeExists, coord.ErrNoAuth, errReset, coord.ErrQuotaExceeded, errors.Join(coord.ErrNoAuth, coord.ErrAuthFailed))
			b.converse(scriptedTurn{"create " + path, err})
		}
		if coord.IsTemporary(err) {
			want = err
			break
		}
	}
	if want == nil {
		err := oneOf(s, nil, coord.ErrNoAuth, coord.ErrNoNode)
		if b.converse(scriptedTurn{"exists /top/ns", err}); !errors.Is(err, coord.ErrNoNode) {
			require.NoError(s, started.get())
			return
		}
		want = coord.ErrNoAuth
	}
	b.settle(1)
	require.Equal(s, []string{"end"}, b.open.taken())
	b.open.Lost(nil)
	err := started.get()
	require.ErrorIs(s, err, want)
	require.ErrorContains(s, err, "connect: namespace: ")
}

// throttledNamespace has a server throttle a client that looks for its namespace. It asks again, ever more slowly,
// and at least once a second.
func throttledNamespace(s *simtest.Sim) {
	b := newScripted(s, 1, plainRules, coord.WithNamespace("/ns"), coord.WithSessionTimeout(time.Minute))
	started := b.start(s.Context())
	c := b.dialed().accept()
	for refusals := range 9 {
		b.converse(scriptedTurn{"exists /ns", coord.ErrThrottled})
		pause := min(10*time.Millisecond<<refusals, time.Second)
		b.settle(pause / 2)
		require.Empty(s, c.taken())
		b.settle(pause / 2)
	}
	b.converse(scriptedTurn{"exists /ns", nil}, scriptedTurn{"exists /ns", nil})
	require.NoError(s, started.get())
}

// lostNamespace has the last request of a batch fail. If that shows the namespace to be gone, the client makes
// it again. It then repeats the batch, unless part of that has had an effect.
func lostNamespace(s *simtest.Sim) {
	ns := oneOf(s, "/ns", "/ns", "/ns", "")
	b := newScripted(s, 1, plainRules, coord.WithNamespace(ns))
	c := b.connect()
	first, firstErr := oneOf(s, coord.GetOp("/m"), coord.GetOp("/m").Watched(), coord.DeleteOp("/m", 0)), oneOf(s, nil, coord.ErrNoNode)
	last := oneOf(s, coord.CreateOp("/n", nil), coord.CreateOp("/n", nil), coord.CreateOp("/d/n", nil), coord.SetOp("/n", nil, 0))
	answer := coord.Result{Err: oneOf(s, coord.ErrNoNode, coord.ErrNoNode, coord.ErrNoAuth)}
	gone := ns != "" && describeOp(last) == "create /n" && errors.Is(answer.Err, coord.ErrNoNode)
	if s.Choose(2) == 1 {
		last, answer.Results = coord.MultiOp(coord.CreateOp("/other", nil), last), []coord.Result{{}, answer}
	}
	results := b.batch(s.Context(), first, last)
	sent, want := c.taken(), answer.Err
	c.reply(coord.Result{Err: firstErr})
	if c.reply(answer); gone {
		refusal := oneOf(s, nil, nil, coord.ErrQuotaExceeded)
		if b.converse(scriptedTurn{"exists /ns", coord.ErrNoNode}, scriptedTurn{"create /ns", refusal}); refusal == nil {
			b.converse(scriptedTurn{"exists /ns", nil})
		}
		if b.settle(1); refusal == nil && (firstErr != nil || describeOp(first) == "get /m") {
			require.Equal(s, sent, c.taken())
			c.reply(coord.Result{})
			c.reply(coord.Result{})
			want = nil
		}
	}
	require.ErrorIs(s, results.get()[1].Err, want)
	require.Empty(s, c.taken())
}

// lostNamespaceAndWrite has a batch meet no namespace and then lose a write. It is not repeated, since that write may have applied.
func lostNamespaceAndWrite(s *simtest.Sim) {
	b := newScripted(s, 1, plainRules, coord.WithNamespace("/ns"), coord.WithMaxInFlight(1))
	b.connect()
	results := b.batch(s.Context(), coord.CreateOp("/n", nil), coord.CreateOp("/m", nil))
	b.converse(scriptedTurn{"create /ns/n", coord.ErrNoNode}, scriptedTurn{"create /ns/m", errReset}, scriptedTurn{"exists /ns", nil}, scriptedTurn{"exists /ns", nil})
	require.ErrorIs(s, results.get()[1].Err, coord.ErrUnknownOutcome)
}
