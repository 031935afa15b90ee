package driver

import (
	"errors"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/renewal"
)

// lease is the clock that ends a session's leases before the servers can
// expire it. A leader expires a session a timeout after it last heard of it,
// and a new leader gives it a full timeout. So it lives for a timeout after
// the earlier of two moments, each counted from when a request was sent:
//
//   - touchedAt, when the leader is known to have heard of it. A follower
//     passes contact on only every half tick, at most a quarter of the shortest
//     timeout. So a renewal that went through the leader vouches not for itself
//     but for the one answered a quarter of a timeout before it was sent.
//   - quorumAt, when that leader is known to have had a quorum. Only a write
//     shows this: a deposed leader answers syncs and handshakes.
//
// A twentieth of the timeout is kept in hand for clock rates and late timers.
type lease struct {
	// least is the smallest timeout that the session was ever granted. A new
	// leader goes by the first, and the present one by the last.
	least     time.Duration
	touchedAt time.Duration
	quorumAt  time.Duration
	// strict is set once someone relies on the clock. Until then renewals are
	// syncs, which cost the ensemble no write.
	strict bool

	renewing      bool
	renewalSentAt time.Duration
	renewAt       time.Duration
	retryAt       time.Duration // after a renewal was refused
	unvouchedAt   time.Duration // the contact that the next renewal will vouch for

	alive *aliveContext // nil while in doubt, or unasked for
}

func renewalPeriod(timeout time.Duration) time.Duration { return timeout / 4 }

// silenceLimit leaves a lease 0.15 of the timeout to reach another server.
func silenceLimit(timeout time.Duration) time.Duration { return timeout * 3 / 10 }

func (s *session) deadline() time.Duration {
	return min(s.touchedAt, s.quorumAt) + s.least - s.least/20
}

// attached follows a handshake, which always touches the session at the leader.
// It makes a renewal due at once: that also holds later reads back until the
// server has every write that an earlier connection left in doubt.
func (s *session) attached(timeout, dialedAt time.Duration) {
	s.timeout, s.least = timeout, min(s.least, timeout)
	s.touchedAt, s.unvouchedAt, s.renewAt, s.retryAt = dialedAt, dialedAt, 0, 0
}

func (s *session) detached(now time.Duration) {
	s.lostAt = now
	if s.renewing {
		s.lostAt = max(s.renewalSentAt, now-silenceLimit(s.least))
	}
	s.renewing = false
}

// demandQuorum starts strict renewal. Old evidence of a quorum is dropped, so
// that the first lease does not start with most of its time gone.
func (s *session) demandQuorum() {
	if !s.strict && s.quorumAt < s.touchedAt {
		s.quorumAt = -s.least
	}
	s.strict = true
}

func (s *session) renewalDue() time.Duration {
	switch {
	case s.renewing:
		return never
	case s.strict && s.quorumAt < s.touchedAt:
		return s.retryAt
	}
	return max(s.renewAt, s.retryAt)
}

// renew goes outside the window, so that callers cannot starve it.
func (c *Client) renew(now time.Duration) {
	s, op := c.session, renewal.Sync
	if s.strict {
		op = renewal.Quorum
	}
	s.renewing, s.renewalSentAt = true, now
	c.send(pending{op: op, sentAt: now})
}

func (c *Client) renewed(p pending, err error) {
	// The root's access list is tested after the session, and by the quorum too.
	if err != nil && (p.op != renewal.Quorum || !errors.Is(err, coord.ErrNoAuth) || errors.Is(err, coord.ErrAuthFailed)) {
		c.renewalRefused(err)
		return
	}
	s := c.session
	s.renewing, c.link.refusedSince = false, never
	c.proved()
	if p.op == renewal.Quorum {
		s.quorumAt = p.sentAt
	}
	if p.sentAt >= s.renewAt {
		s.touchedAt, s.unvouchedAt = s.unvouchedAt, p.sentAt
		s.renewAt = c.rt.Now() + renewalPeriod(s.least)
	}
	c.serveWaiters()
}

// renewalRefused keeps the connection to a server that is shedding load, since
// dropping it would leave every write in flight unknown. One that goes on
// refusing is left when a silent one would be.
func (c *Client) renewalRefused(err error) {
	s, l, now := c.session, c.link, c.rt.Now()
	l.refusedSince = min(l.refusedSince, now)
	if errors.Is(err, coord.ErrAuthFailed) || now-l.refusedSince >= silenceLimit(s.least) {
		c.lost(err)
		return
	}
	c.log.Debug("renewal refused", "server", l.server, "cause", err)
	s.renewing, s.retryAt = false, now+s.least/50
}
