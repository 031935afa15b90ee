package driver

import (
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/coord"
)

// A Link is how one connection reports to its client. Its methods must be
// called in the order in which the server spoke, and do nothing once the
// client has closed the connection.
type Link struct {
	client       *Client
	conn         Conn
	server       string
	dialedAt     time.Duration
	heardAt      time.Duration
	connected    bool
	proven       bool          // it has answered a renewal
	refusedSince time.Duration // since when it has refused every renewal
	applied      atomic.Int64
	offsets      atomic.Pointer[map[string]int64]
}

// Connected reports a successful handshake, with the timeout that was granted.
func (l *Link) Connected(sessionID int64, timeout time.Duration) {
	l.report(func(c *Client) { c.connected(sessionID, timeout) })
}

// Granted reports the timeout of a handshake at once, where more must follow
// before Connected. It may be lower than before, and the lease must go by it
// even if the connection gets no further.
func (l *Link) Granted(sessionID int64, timeout time.Duration) {
	l.report(func(c *Client) {
		if s := c.session; s != nil && s.id == sessionID {
			s.least = min(s.least, timeout)
			c.checkLease()
		}
	})
}

// Replied reports the answer to the oldest unanswered request, and hands over
// its slices. The error is bare: one of coord's, or whatever else the server
// answered, and always means that the request had no effect. An exists on an
// absent node is [coord.ErrNoNode]. A refused multi has its Err set, and
// Results in which the first error is that of the operation at fault.
func (l *Link) Replied(r *coord.Result) { l.report(func(c *Client) { c.replied(r) }) }

// Notified reports that a watch fired.
func (l *Link) Notified(e coord.Event) { l.report(func(c *Client) { c.notified(e) }) }

// Heard reports that part of a long message has arrived, or one that is not
// otherwise reported. The server is then slow rather than silent, and is not
// left for another.
func (l *Link) Heard() { l.report(func(*Client) {}) }

// Applied gives the latest write that the server had applied when it sent the
// reply that is reported next. It is optional, and lets the client warn of an
// ensemble that has lost its history.
func (l *Link) Applied(zxid int64) { l.applied.Store(zxid) }

// SetServers replaces the list of servers, unless the new one is empty. The
// present connection stays. Unlike the other methods it may be called at any time.
func (l *Link) SetServers(servers []string) {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dialer.replace(servers)
}

// Lost reports that the connection failed, or could not be made. A cause that
// no retry is likely to mend fails the waiting calls, unless another server
// takes the client: one that wraps [coord.ErrAuthFailed], [coord.ErrNoAuth],
// [coord.ErrQuotaExceeded] or [errors.ErrUnsupported].
func (l *Link) Lost(cause error) { l.report(func(c *Client) { c.lost(cause) }) }

// Expired reports that the server does not know the session to be resumed.
func (l *Link) Expired() { l.report(func(c *Client) { c.expire("the server says so") }) }

func (l *Link) report(event func(*Client)) {
	c := l.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link == l {
		l.heardAt = c.rt.Now()
		event(c)
		c.advance()
	}
}
