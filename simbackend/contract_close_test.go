package simbackend_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A dependents is all that relies on a scripted client's session.
type dependents struct {
	*scriptedBackend
	old     coord.Session
	lease   context.Context
	watches []<-chan coord.Event
	bound   []laterResult[[]coord.Result] // calls that must not run on a later session
	free    laterResult[[]coord.Result]   // one that may
}

// dependOn gives a client a lease, watches, and calls of which one is in flight. Its window must be 1.
func dependOn(b *scriptedBackend) *dependents {
	ctx, c := b.sim.Context(), b.connect()
	d := &dependents{scriptedBackend: b, old: b.session(), lease: b.alive()}
	for _, op := range []coord.Op{coord.GetOp("/n").Watched(), coord.WatchOp("/n")} {
		d.watches = append(d.watches, c.exchange(ctx, op, coord.Result{}).Watch)
	}
	d.free = b.batch(ctx, coord.GetOp("/free"))
	d.bound = append(d.bound, b.batch(ctx, coord.CreateOp("/e", nil, coord.Ephemeral)),
		inBackground(b, func() []coord.Result { return d.old.Batch(ctx, coord.SyncOp()) }))
	c.taken()
	return d
}

// haveEnded fails unless each has learnt that the session is over, and why.
func (d *dependents) haveEnded(cause error) {
	s := d.sim
	d.fireAll()
	require.ErrorIs(s, d.old.Err(), cause)
	require.ErrorIs(s, context.Cause(d.lease), cause)
	<-d.old.Done()
	for _, watch := range d.watches {
		require.Equal(s, []coord.Event{{Type: coord.EventRecheck, Path: "/n"}}, unread(watch))
		require.Zero(s, <-watch)
	}
	require.Empty(s, d.client.Watches())
	for _, call := range d.bound {
		require.ErrorIs(s, call.get()[0].Err, cause)
	}
	_, err := d.old.NewID(s.Context())
	require.ErrorIs(s, err, cause)
}

// statusesOf returns what a closed client's states have been.
func statusesOf(states func(func(coord.State) bool)) (statuses []coord.Status) {
	for state := range states {
		statuses = append(statuses, state.Status)
	}
	return statuses
}

// endsOfSessions has the servers tell of an expiry in each way that they can. It costs that session and no more.
func endsOfSessions(s *simtest.Sim) {
	b := newScripted(s, 2, plainRules, coord.WithMaxInFlight(1))
	d := dependOn(b)
	states, want := b.client.States(s.Context()), []coord.Status{coord.Connected}
	switch s.Choose(4) {
	case 0:
		b.open.Expired()
	case 1:
		b.open.reply(coord.Result{Err: coord.ErrSessionExpired})
	case 2:
		b.open.Lost(errReset)
		b.dialed().Expired()
		want = append(want, coord.Disconnected)
	default: // It opens another session in place of the one that was asked for.
		b.open.Lost(errReset)
		b.dialed().SessionID = 0
		b.open.shake()
		want = append(want, coord.Disconnected)
	}
	d.haveEnded(coord.ErrSessionExpired)
	next := inBackground(b, b.session)
	require.Zero(s, b.pause())
	if !b.open.connected {
		require.False(s, next.returned())
		b.open.shake()
	}
	require.Equal(s, d.old.ID()+1, next.get().ID())
	require.Equal(s, []string{"get /free"}, b.open.taken())
	b.open.reply(coord.Result{})
	require.Equal(s, coord.Result{SessionID: d.old.ID() + 1}, d.free.get()[0])
	require.Equal(s, coord.Stats{Expiries: 1}, b.client.Stats())
	b.closeClient()
	require.Equal(s, append(want, coord.Expired, coord.Connected, coord.Closed), statusesOf(states))
}

// closeInAnyState closes a client twice at once, while it is connected, dials, or pauses between rounds. All that depends
// on it ends first. It then tells a server if one round finds any, and waits for at most half a timeout or 3 s.
func closeInAnyState(s *simtest.Sim) {
	n := 1 + s.Choose(3)
	b := newScripted(s, n, plainRules, coord.WithMaxInFlight(1))
	d := dependOn(b)
	b.await(b.open.isRenewing)
	for range oneOf(s, 0, 1, n+1) {
		b.dialed().Lost(errReset)
	}
	states, began := b.client.States(s.Context()), b.Now()
	closes := []laterResult[error]{inBackground(b, b.client.Close), inBackground(b, b.client.Close)}
	d.haveEnded(coord.ErrClosed)
	require.ErrorIs(s, d.free.get()[0].Err, coord.ErrClosed)
	require.ErrorIs(s, b.batch(s.Context(), coord.SyncOp()).get()[0].Err, coord.ErrClosed)
	for refusals := s.Choose(n + 1); refusals > 0 && b.open != nil && !b.open.connected; refusals-- {
		require.False(s, closes[0].returned())
		b.open.Lost(errReset)
		n--
	}
	var takes time.Duration
	if c := b.open; n > 0 && !c.connected && s.Choose(4) == 3 {
		c.Expired() // There is nothing left to end.
	} else if n > 0 {
		require.Equal(s, d.old.ID(), c.SessionID)
		if c.connected { // What was on its way changes nothing.
			c.reply(coord.Result{})
			c.renew()
			c.Notified(coord.Event{Type: coord.EventDeleted, Path: "/n"})
		} else {
			c.Granted(c.SessionID, b.timeout)
			c.shake()
		}
		require.Equal(s, []string{"end"}, c.taken())
		require.False(s, closes[0].returned() || closes[1].returned())
		if answer := oneOf(s, nil, c.Expired, func() { c.Lost(nil) }); answer != nil {
			answer()
		} else {
			takes = min(b.timeout/2, 3*time.Second)
			b.await(c.isClosed)
		}
	}
	require.Equal(s, takes, b.Now()-began)
	require.NoError(s, errors.Join(closes[0].get(), closes[1].get()))
	require.Equal(s, []coord.Status{coord.Closed}, statusesOf(states)[1:])
	b.isQuiet()
}

// closeWithoutAWord closes a client that has no session or has crashed. No server hears of it, and nobody waits.
func closeWithoutAWord(s *simtest.Sim) {
	b := newScripted(s, 2, plainRules, coord.WithMaxInFlight(1))
	d := dependOn(b)
	c, states, want := b.open, b.client.States(s.Context()), []coord.Status{coord.Connected, coord.Closed}
	if s.Choose(2) == 0 {
		b.client.Crash()
		d.haveEnded(coord.ErrClosed)
	} else {
		c.Expired()
		want = slices.Insert(want, 1, coord.Expired)
	}
	waiting := inBackground(b, func() error {
		_, err := b.client.Session(s.Context())
		return err
	})
	require.NoError(s, inBackground(b, b.client.Close).get())
	require.ErrorIs(s, waiting.get(), coord.ErrClosed)
	require.ErrorIs(s, d.free.get()[0].Err, coord.ErrClosed)
	require.Empty(s, c.taken())
	require.Equal(s, want, statusesOf(states))
	b.isQuiet()
}

// isQuiet fails unless a closed client has freed its backend and its timers, and stays closed.
func (b *scriptedBackend) isQuiet() {
	require.EqualValues(b.sim, 1, b.closes.Load())
	require.False(b.sim, b.fireBy(b.Now()+time.Hour), "a timer is still set")
	b.client.Crash()
	require.NoError(b.sim, inBackground(b, b.client.Close).get())
	require.Equal(b.sim, []coord.Status{coord.Closed}, statusesOf(b.client.States(b.sim.Context())))
}

// endedContexts calls a client with a context that has ended. It gets that error even where the answer is at hand.
func endedContexts(s *simtest.Sim) {
	b := newScripted(s, 1, plainRules)
	c := b.connect()
	ctx, cancel := context.WithCancel(s.Context())
	gaveUp := inBackground(b, func() error {
		_, err := b.session().Alive(ctx)
		return err
	})
	following := inBackground(b, func() []coord.Status { return statusesOf(b.client.States(ctx)) })
	cancel()
	require.Equal(s, []coord.Status{coord.Connected}, following.get())
	require.Empty(s, statusesOf(b.client.States(ctx)))
	require.ErrorIs(s, gaveUp.get(), context.Canceled)
	c.renew()
	require.Zero(s, b.client.Stats().LeaseLeft, "nobody has a lease")
	b.alive()
	_, sessionErr := b.client.Session(ctx)
	_, aliveErr := b.session().Alive(ctx)
	_, idErr := b.session().NewID(ctx)
	for _, err := range []error{sessionErr, aliveErr, idErr, b.client.Sync(ctx)} {
		require.ErrorIs(s, err, context.Canceled)
	}
	require.Empty(s, c.taken())
}

// An announcingBackend hands each connection to the scenario, for a client that runs in real time.
type announcingBackend struct {
	*scriptedBackend
	dials chan *scriptedConn
}

func (b announcingBackend) Dial(link driver.Link, h driver.Handshake) driver.Conn {
	c := b.scriptedBackend.Dial(link, h)
	b.dials <- b.open
	return c
}

// throughTheDriver connects as a backend's author does. That gives a client which works, or an error and a closed backend.
func throughTheDriver(s *simtest.Sim) {
	b, denial := announcingBackend{newScripted(s, 1, plainRules), make(chan *scriptedConn, 1)}, oneOf(s, nil, coord.ErrAuthFailed)
	go func() {
		if c := <-b.dials; denial != nil {
			c.Lost(denial)
		} else {
			c.shake()
		}
	}()
	cfg, err := coord.NewConfig()
	require.NoError(s, err)
	c, err := driver.Connect(s.Context(), cfg, b)
	if require.ErrorIs(s, err, denial); err == nil {
		session, err := c.Session(s.Context())
		require.NoError(s, err)
		require.Equal(s, b.timeout, session.Timeout())
		c.Crash()
		require.NoError(s, c.Close())
	}
	require.EqualValues(s, 1, b.closes.Load())
}
