package simbackend_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/simbackend/simtest"
)

// serversInTurn has every server fail, in two outages. The client tries each in turn at once, and pauses
// only after a whole round: briefly at first, and at last for up to a sixteenth of its timeout or a second.
func serversInTurn(s *simtest.Sim) {
	n := 1 + s.Choose(4)
	b := newScripted(s, n, plainRules)
	c := b.connect()
	for range 2 {
		c.Lost(oneOf(s, errReset, nil))
		for attempt := range 8*n + 1 {
			var longest time.Duration
			if attempt > 0 && attempt%n == 0 {
				longest = min(10*time.Millisecond<<(attempt/n), b.timeout/16, time.Second)
			}
			require.InDelta(s, longest*3/4, b.pause(), float64(longest/4), "before attempt %d", attempt)
			require.Equal(s, driver.Handshake{Address: b.after(c.Address), SessionID: c.SessionID, Timeout: b.timeout}, b.open.Handshake)
			left := c
			c = b.open
			left.Expired() // A connection that was left has no say.
			if s.Choose(4) == 3 {
				c.shake() // That alone does not show that a server works.
			}
			c.Lost(errReset)
		}
		c = b.dialed().accept()
	}
}

// spreadingOut has clients that differ only in their luck. They start on different servers, and come back from an outage at different times.
func spreadingOut(s *simtest.Sim) {
	firsts, pauses := map[string]bool{}, map[time.Duration]bool{}
	for luck := range 3 {
		b := newScripted(s, 3, plainRules)
		b.chance = func(n int) int { return luck % n }
		firsts[b.connect().Address] = true
		for range 4 {
			b.dialed().Lost(errReset)
		}
		pauses[b.pause()] = true
	}
	require.Len(s, firsts, 3)
	require.Len(s, pauses, 3)
}

// silentHandshakes has servers fall silent during the handshake. Each gets a share of the timeout that was last
// granted. With no session at stake it gets at least 250 ms, and twice as much in each of the next three rounds.
func silentHandshakes(s *simtest.Sim) {
	n := oneOf(s, 1, 3, 6)
	b := newScripted(s, n, oneOf(s, plainRules, storeRules))
	attempts, resuming := 5*n, false
	if s.Choose(3) == 0 {
		b.start(s.Context())
	} else {
		b.timeout = oneOf(s, 600*time.Millisecond, 6*time.Second)
		if c := b.connect(); s.Choose(2) == 0 {
			c.Expired()
		} else {
			attempts, resuming = 2, true
			c.Lost(errReset)
		}
	}
	for attempt := range attempts {
		c, share := b.dialed(), b.timeout/time.Duration(max(n, 4))
		if !resuming {
			share = max(share, 250*time.Millisecond) << min(attempt/n, 3)
		}
		if progress := oneOf(s, nil, c.Heard, func() { c.Granted(c.SessionID, b.timeout) }); progress != nil {
			b.pass(share / 2)
			progress()
		}
		require.Equal(s, share, b.await(c.isClosed), "attempt %d", attempt)
	}
}

// changingServers replaces the list of servers. The connection stays, and the client goes on in the new list.
func changingServers(s *simtest.Sim) {
	b := newScripted(s, 1+s.Choose(6), plainRules)
	c := b.connect()
	for range 6 {
		for range 1 + s.Choose(2) {
			servers := slices.DeleteFunc([]string{"six", "one", "new", "three", "two"}, func(string) bool { return s.Choose(2) == 1 })
			if s.Choose(5) == 4 {
				servers = nil
			}
			if len(servers) > 0 {
				b.servers = slices.Clone(servers)
			}
			c.SetServers(servers)
			clear(servers)
			if !slices.Contains(b.servers, c.Address) {
				c.Address = "" // Any may come next.
			}
		}
		require.False(s, c.closed)
		c.Lost(errReset)
		require.Contains(s, b.servers, b.dialed().Address)
		require.True(s, c.Address == "" || b.open.Address == b.after(c.Address), "%s has followed %s in %v", b.open.Address, c.Address, b.servers)
		c = b.open.accept()
	}
}

// failedConnect has the first session never come. The error says what became of each server that was tried,
// and the client is closed.
func failedConnect(s *simtest.Sim) {
	b, causes := newScripted(s, 3, plainRules), map[string]string{}
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	started := b.start(ctx)
	for range 1 + s.Choose(4) {
		c := b.dialed()
		switch cause := oneOf(s, errReset, context.DeadlineExceeded, nil, coord.ErrSessionExpired); {
		case cause == nil:
			c.Lost(nil)
			causes[c.Address] = "closed by the server"
		case errors.Is(cause, coord.ErrSessionExpired):
			c.Expired()
			causes[c.Address] = "the server refused a new session: session expired"
		default:
			c.Lost(cause)
			causes[c.Address] = cause.Error()
		}
		c.SetServers(b.servers)
	}
	b.settle(time.Minute - time.Second)
	require.False(s, started.returned(), "the caller's deadline counts, and not the default one")
	want := oneOf(s, context.DeadlineExceeded, coord.ErrClosed, coord.ErrAuthFailed)
	prefix := "connect: " + want.Error() + "; tried "
	switch {
	case errors.Is(want, coord.ErrClosed):
		b.client.Crash()
	case errors.Is(want, coord.ErrAuthFailed):
		for range b.servers {
			causes[b.dialed().Address], prefix = want.Error(), "connect: tried "
			b.open.Lost(want)
		}
	}
	if b.open != nil && causes[b.open.Address] == "" {
		causes[b.open.Address] = "no answer yet"
	}
	b.settle(time.Second)
	var tried []string
	for _, server := range b.servers {
		if causes[server] != "" {
			tried = append(tried, server+": "+causes[server])
		}
	}
	err := started.get()
	require.ErrorIs(s, err, want)
	require.EqualError(s, err, prefix+strings.Join(tried, "; "))
	require.EqualValues(s, 1, b.closes.Load())
}

// turnedAway has a server deny the client. Calls fail with that once every other server has been tried too,
// and for no other failure. The client then goes on slowly.
func turnedAway(s *simtest.Sim) {
	n := 1 + s.Choose(3)
	b := newScripted(s, n, plainRules)
	c := b.connect()
	session := b.session()
	wait := func() error { _, err := session.Alive(s.Context()); return err }
	if c.Lost(errReset); s.Choose(2) == 1 {
		b.dialed().Expired()
		wait = func() error { _, err := b.client.Session(s.Context()); return err }
	}
	waiting := inBackground(b, wait)
	for outage := range 3 {
		c.Lost(errReset)
		read := b.batch(s.Context(), coord.GetOp("/n"))
		for range s.Choose(n + 2) {
			b.dialed().Lost(errReset)
		}
		denial := oneOf(s, coord.ErrAuthFailed, coord.ErrNoAuth, coord.ErrQuotaExceeded, coord.ErrInvalid, errors.ErrUnsupported)
		tried, cause := 1+s.Choose(n), fmt.Errorf("login: %w", denial)
		for range tried {
			require.False(s, read.returned())
			b.dialed().Lost(cause)
			cause = oneOf(s, errReset, cause)
		}
		if tried < n {
			c = b.dialed().accept()
			c.reply(coord.Result{})
			require.NoError(s, read.get()[0].Err)
			continue
		}
		require.ErrorIs(s, read.get()[0].Err, denial)
		require.True(s, outage > 0 || errors.Is(waiting.get(), denial), "a call that only waits has not failed")
		require.Zero(s, b.client.Stats().Waiting)
		require.Equal(s, min(b.timeout/4, time.Second), b.pause())
		if c = b.open; outage > 0 {
			require.Empty(s, c.accept().taken())
		}
	}
}

// poisonRead has a read break every connection that it is sent on. It is sent again at once only the first time.
func poisonRead(s *simtest.Sim) {
	b := newScripted(s, 1, plainRules, coord.WithMaxInFlight(1))
	c, reads := b.connect(), slices.Repeat([]coord.Op{coord.GetOp("/poison")}, 1+s.Choose(3))
	results := b.batch(s.Context(), reads...)
	for range reads {
		for again := range 1 + s.Choose(3) {
			require.Equal(s, []string{"get /poison"}, c.taken())
			c.Lost(errReset)
			require.Equal(s, again > 0, b.pause() > 0)
			c = b.open.accept()
		}
		c.taken()
		c.reply(coord.Result{Data: []byte("at last")})
	}
	for _, r := range results.get() {
		require.Equal(s, "at last", string(r.Data))
	}
}

// lastFailure has a call run out of time. Its error names the last connection that failed, until another works.
func lastFailure(s *simtest.Sim) {
	b := newScripted(s, 2, plainRules)
	c, mended := b.connect(), s.Choose(3) == 2
	if c.Lost(errReset); s.Choose(2) == 1 {
		c.SetServers([]string{"new"})
	}
	if mended {
		b.dialed().accept()
	}
	cause := oneOf(s, context.DeadlineExceeded, errors.New("the cause"))
	ctx, stop := context.WithTimeoutCause(s.Context(), time.Second, cause)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	read, cancelled := b.batch(ctx, coord.GetOp("/n")), s.Choose(2) == 1
	if cancelled {
		cancel(cause)
	}
	b.settle(time.Second)
	want := ctx.Err().Error()
	if !errors.Is(ctx.Err(), cause) {
		want += " (" + cause.Error() + ")"
	}
	if !mended && (!cancelled || errors.Is(cause, context.DeadlineExceeded)) {
		want += "; the last connection, to " + c.Address + ", failed: reset"
	}
	require.EqualError(s, errors.Unwrap(read.get()[0].Err), want)
}

// lateWriteHolder loses a connection to ZooKeeper with a request in flight. If that is a write, the server is
// not dialled for a timeout, and after that only when another has failed. Once it works again it is like any other.
func lateWriteHolder(s *simtest.Sim) {
	b := newScripted(s, 3, zkRules)
	holder, op := b.connect(), oneOf(s, coord.SetOp("/n", nil, 0), coord.GetOp("/n"))
	b.batch(s.Context(), op)
	holder.Lost(errReset)
	c := b.dialed().accept()
	if !op.Kind.IsWrite() {
		c.reply(coord.Result{})
	}
	// meetsHolder has three connections fail, or work and then break, or stops at the holder.
	meetsHolder := func(working bool) bool {
		for range 3 {
			c.Lost(errReset)
			if c = b.dialed(); c.Address == holder.Address {
				break
			} else if working {
				c.accept()
			}
		}
		if !c.connected {
			c.accept()
		}
		return c.Address == holder.Address
	}
	require.Equal(s, !op.Kind.IsWrite(), meetsHolder(false))
	for range 4 {
		b.await(c.isRenewing)
		c.renew()
	}
	require.Equal(s, !op.Kind.IsWrite(), meetsHolder(true))
	require.True(s, meetsHolder(false))
	require.True(s, meetsHolder(true))
}
