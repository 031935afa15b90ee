package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/handover"
)

// session implements [coord.Session]. The client's lock guards what changes.
type session struct {
	tree
	client  *Client
	id      int64
	done    chan struct{}
	timeout time.Duration
	err     error
	ids     uint64
	lostAt  time.Duration // when contact was lost, while there is no connection
	lease
	rules SessionRules
}

func (c *Client) newSession(id int64, dialedAt time.Duration) *session {
	s := &session{client: c, id: id, done: make(chan struct{})}
	s.tree = func(ctx context.Context, ops ...coord.Op) []coord.Result { return c.request(ctx, s, ops) }
	s.rules = c.rules.NewSession(id, dialedAt)
	s.least = never
	return s
}

func (s *session) ID() int64             { return s.id }
func (s *session) Done() <-chan struct{} { return s.done }

func (s *session) Timeout() time.Duration {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return s.timeout
}

func (s *session) Err() error {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return s.err
}

// NewID implements [coord.Session]. It is a call like any other, so that ids are
// dealt in the runtime's order and not by a race between goroutines.
func (s *session) NewID(ctx context.Context) (string, error) {
	if c := s.client; c.rules.EventsInOrder() && slices.ContainsFunc(c.cfg.DefaultACL, c.isSureToWrite) {
		handover.ListEarly.Agree(ctx)
	}
	call := s.client.await(&Call{ctx: ctx, kind: callNewID, session: s})
	return call.id, call.err
}

// isSureToWrite reports whether an entry of an access list lets the client write a node that it has
// created. Only a server can tell for other schemes than these.
func (c *Client) isSureToWrite(entry coord.ACL) bool {
	isOwn := func(id coord.Credential) bool { return entry == coord.DigestACL(entry.Perms, id.User, id.Password()) }
	return entry.Perms&coord.PermWrite != 0 && (entry.Scheme == "world" || entry.Scheme == "auth" || slices.ContainsFunc(c.cfg.Credentials, isOwn))
}

// nextID is the session id and a counter, in the shape of a UUID.
func (s *session) nextID() string {
	s.ids++
	const digits = "0123456789abcdef"
	id := []byte("xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx")
	high, low := uint64(s.id), s.ids
	for i := len(id) - 1; i >= 0; i-- {
		if id[i] == 'x' {
			id[i] = digits[low&0xf]
			high, low = high>>4, low>>4|high<<60
		}
	}
	return string(id)
}

const serverSaysSo = "the server says so"

// expire ends the session because the server said so or could not be asked.
func (c *Client) expire(why string) {
	if c.closing != nil {
		c.finishClose()
		return
	}
	if c.session == nil {
		c.lost(fmt.Errorf("the server refused a new session: %w", coord.ErrSessionExpired))
		return
	}
	c.hangUp()
	c.stats.Expiries++
	c.endSession(coord.ErrSessionExpired, coord.Expired, "why", why)
	c.dialer.restart()
}

// endSession wakes everyone who depends on the session, leases first.
func (c *Client) endSession(cause error, status coord.Status, logged ...any) {
	s := c.session
	s.err = cause
	c.endLease(cause)
	c.rt.Wake(nil, func() { close(s.done) })
	c.publish(status, logged...)
	c.failCalls(cause, func(call *Call) bool { return call.session == s || status == coord.Closed })
	c.recall(cause)
	c.endWatches()
	c.session = nil
}
