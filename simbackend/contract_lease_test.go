package simbackend_test

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/simbackend/simtest"
)

// leaseFromProofs answers renewals late, and with proofs of any length. They come a quarter of a timeout apart, and
// are strict from the first Alive on. The lease ends at 95% of the last proof, counted from its request.
func leaseFromProofs(s *simtest.Sim) {
	b := newScripted(s, 1, oneOf(s, plainRules, storeRules))
	c := b.connect()
	for range s.Choose(3) {
		require.Equal(s, b.timeout/4, b.await(c.isRenewing))
		require.False(s, c.strict)
		b.pass(oneOf(s, 0, b.timeout/10))
		c.renew()
	}
	due := b.Now() + b.timeout/4
	b.pass(oneOf(s, 0, b.timeout/20, b.timeout/4))
	asked, twin := b.askAlive(), b.askAlive()
	if c.renewing && !c.strict { // It was on its way already.
		c.renew()
		due = b.Now() + b.timeout/4
	}
	require.False(s, asked.returned())
	require.Zero(s, b.client.Stats().LeaseLeft)
	var alive context.Context
	var end time.Duration
	for i := range 1 + s.Choose(3) {
		if i > 0 {
			b.await(c.isRenewing)
			require.Equal(s, due, b.Now())
		}
		require.True(s, c.strict)
		lasts := oneOf(s, b.timeout, b.timeout*6/10, 2*b.timeout)
		end = b.Now() + min(lasts, b.timeout)*95/100
		b.pass(oneOf(s, 0, b.timeout/10))
		if c.answerRenewal(driver.Proof{Lasts: lasts}, nil); i == 0 {
			alive = asked.get()
			require.Same(s, alive, twin.get())
		} else {
			due = b.Now() + b.timeout/4
		}
		require.Same(s, alive, b.askAlive().get())
		require.Equal(s, end-b.Now(), b.client.Stats().LeaseLeft)
	}
	derived, cancel := context.WithCancel(alive) // Only a timer can end this one.
	defer cancel()
	if s.Choose(2) == 1 {
		b.fireAll()
	}
	for b.Now() < end {
		require.NoError(s, derived.Err())
		c.Heard() // That keeps the connection, and no lease.
		b.pass(min(b.timeout/10, max(end-b.Now()-1, 1)))
	}
	require.Error(s, derived.Err())
	require.ErrorIs(s, context.Cause(alive), coord.ErrSessionInDoubt)
	require.Zero(s, b.client.Stats().LeaseLeft)
	c.renew()
	require.NoError(s, b.alive().Err(), "a session that was only in doubt recovers")
	require.Error(s, alive.Err())
}

// otherGrants has the next server grant another timeout. The lease and the renewals go by the smallest of that
// session, even if the handshake gets no further.
func otherGrants(s *simtest.Sim) {
	b := newScripted(s, 2, plainRules)
	c, first := b.connect(), b.timeout
	alive, session := b.alive(), b.session()
	c.Lost(errReset)
	b.timeout, c = oneOf(s, first/2, 2*first), b.dialed()
	least := min(first, b.timeout)
	c.Granted(c.SessionID+1, first/100)
	require.Equal(s, first*95/100, b.client.Stats().LeaseLeft)
	if s.Choose(2) == 1 {
		c.Granted(c.SessionID, b.timeout)
		require.Equal(s, least*95/100, b.client.Stats().LeaseLeft)
	}
	c.accept()
	require.Equal(s, b.timeout, session.Timeout())
	require.Equal(s, least/4, b.await(c.isRenewing))
	require.Equal(s, least*70/100, b.await(func() bool { return alive.Err() != nil }))
	b.dialed().accept().Lost(errReset)
	require.Equal(s, least/4, b.await(b.dialed().isClosed), "a silent handshake")
}

// suspended moves the clock to a lease's end or past it while no timer runs, as in the first instant after a pause.
// Whoever looks first finds that the lease has ended.
func suspended(s *simtest.Sim) {
	b, other := newScripted(s, 1, plainRules), newScripted(s, 1, plainRules, coord.WithMaxInFlight(1))
	c, otherConn := b.connect(), other.connect()
	alive, write := b.alive(), coord.SetOp("/n", nil, 0)
	derived, cancel := context.WithCancel(alive)
	defer cancel()
	b.await(c.isRenewing)
	other.batch(s.Context(), coord.SyncOp())
	queued := other.batch(derived, write)
	b.now.Add(int64(b.client.Stats().LeaseLeft + oneOf(s, 0, time.Millisecond)))
	require.Zero(s, b.client.Stats().LeaseLeft)
	switch s.Choose(7) {
	case 0:
		require.Error(s, alive.Err())
	case 1:
		alive.Done()
	case 2:
		require.Error(s, context.Cause(alive))
	case 3:
		require.False(s, b.askAlive().returned())
	case 4:
		c.renew() // The proof is good, and comes too late for this lease.
	case 5:
		require.ErrorIs(s, other.batch(derived, write).get()[0].Err, context.Canceled)
	default:
		otherConn.reply(coord.Result{})
	}
	require.Error(s, derived.Err())
	require.ErrorIs(s, context.Cause(derived), coord.ErrSessionInDoubt)
	require.ErrorIs(s, queued.get()[0].Err, context.Canceled)
	require.Equal(s, []string{"sync /"}, otherConn.taken())
}

// refusedRenewals has a server refuse renewals, or answer them with no proof. The client soon asks again, and
// leaves only after 0.3 of a timeout of that, or at once if its login has failed. Its lease outlasts either.
func refusedRenewals(s *simtest.Sim) {
	b := newScripted(s, 2, plainRules)
	c, refusal := b.connect(), oneOf(s, coord.ErrThrottled, nil)
	alive, session := b.alive(), b.session()
	refuse := func(times int) {
		for range times {
			c.answerRenewal(driver.Proof{}, refusal)
			require.Equal(s, b.timeout/50, b.await(c.isRenewing))
		}
	}
	for range 1 + s.Choose(3) {
		b.await(c.isRenewing)
		refuse(oneOf(s, 1, 15))
		c.renew()
	}
	b.await(c.isRenewing)
	switch s.Choose(4) {
	case 0:
		refuse(15)
		c.answerRenewal(driver.Proof{}, refusal)
	case 1:
		c.answerRenewal(driver.Proof{}, coord.ErrAuthFailed)
	case 2:
		c.answerRenewal(driver.Proof{}, refusal)
		c.Lost(errReset)
	default:
		c.answerRenewal(driver.Proof{}, coord.ErrSessionExpired)
		require.ErrorIs(s, context.Cause(alive), coord.ErrSessionExpired)
		require.ErrorIs(s, session.Err(), coord.ErrSessionExpired)
		return
	}
	require.True(s, c.closed)
	b.dialed().accept()
	require.NoError(s, alive.Err())
}

// givingUp has a server break its connection or fall silent, and the others fail. The client leaves a silent one
// after 0.3 of a timeout, and gives the session up one timeout after its last contact.
func givingUp(s *simtest.Sim) {
	b := newScripted(s, 1+s.Choose(3), oneOf(s, plainRules, storeRules, zkRules))
	c := b.connect()
	session := b.session()
	b.batch(s.Context(), coord.GetOp("/n"))
	b.pass(oneOf(s, b.timeout/4, b.timeout/10))
	contact := b.Now()
	if c.renewing {
		b.pass(b.timeout / 10)
	}
	if !c.renewing || s.Choose(4) == 0 {
		c.Lost(errReset)
	} else {
		switch s.Choose(3) {
		case 1:
			c.Heard()
			contact = b.Now()
		case 2: // A store's member can serve reads although it is cut off.
			if c.reply(coord.Result{}); b.rules != storeRules(nil) {
				contact = b.Now()
			}
		}
		b.await(c.isClosed)
		require.Equal(s, b.timeout*3/10, b.Now()-contact)
	}
	refusing := s.Choose(2) == 1
	b.await(func() bool {
		for refusing && session.Err() == nil && b.open != nil {
			b.open.Lost(errReset)
		}
		return session.Err() != nil
	})
	require.Equal(s, b.timeout, b.Now()-contact)
	require.ErrorIs(s, session.Err(), coord.ErrSessionExpired)
	require.Zero(s, b.pause())
	require.Zero(s, b.open.SessionID)
}

// zooKeepersEvidence has a holder reconnect. The handshake shows that the leader has heard of its session, and only
// a write that applied shows that leader's quorum. Later the lease counts from the renewal before the last.
func zooKeepersEvidence(s *simtest.Sim) {
	b := newScripted(s, 2, zkRules)
	c, whole := b.connect(), b.timeout*95/100
	b.alive()
	b.pass(b.timeout / 10)
	c.Lost(errReset)
	c = b.dialed().shake()
	op, err := oneOf(s, coord.SetOp("/n", nil, 0), coord.GetOp("/n")), oneOf(s, nil, coord.ErrThrottled)
	c.exchange(s.Context(), op, coord.Result{Err: err})
	require.Equal(s, op.Kind.IsWrite() && err == nil, b.client.Stats().LeaseLeft == whole)
	c.renew()
	require.Equal(s, whole, b.client.Stats().LeaseLeft)
	for range 3 {
		require.Equal(s, b.timeout/4, b.await(c.isRenewing))
		c.renew()
		require.Equal(s, whole-b.timeout/4, b.client.Stats().LeaseLeft)
	}
}

// zooKeepersFirstLease has a session that has only synced ask for a lease. It first proves a quorum.
func zooKeepersFirstLease(s *simtest.Sim) {
	b := newScripted(s, 1, zkRules)
	c := b.connect()
	for range 2 + s.Choose(4) {
		b.await(c.isRenewing)
		c.renew()
	}
	asked := b.askAlive()
	require.False(s, asked.returned())
	c.renew()
	require.NoError(s, asked.get().Err())
	require.Equal(s, b.timeout*70/100, b.client.Stats().LeaseLeft)
	require.Equal(s, b.timeout/4, b.await(c.isRenewing))
}
