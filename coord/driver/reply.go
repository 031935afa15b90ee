package driver

import (
	"errors"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/fifo"
)

func (c *Client) replied(r *coord.Result) {
	if c.session == nil || len(c.window.sent) == 0 {
		return // Close has settled every call.
	}
	if errors.Is(r.Err, coord.ErrSessionExpired) {
		c.expire("the server says so")
		return
	}
	switch p := fifo.Pop(&c.window.sent); p.kind {
	case sentRenewal:
		c.renewed(p, r.Err)
	case sentCall:
		c.window.inFlight--
		c.answered(p, r)
	case sentRestore:
		c.window.inFlight--
		c.restored(p.op, r)
	case sentStream:
		c.streamSet(p, r.Err)
	}
	if c.link != nil {
		c.noteZxid()
	}
}

// answered takes the reply to a caller's request.
func (c *Client) answered(p pending, r *coord.Result) {
	s, call, op := c.session, p.call, p.op
	if op.Kind.IsWrite() && r.Err == nil {
		s.quorumAt = p.sentAt
	}
	if op.Kind == coord.OpWatch {
		c.streamSet(p, r.Err)
	}
	s.ephemerals.answered(op, r, s.id)
	if call.finished {
		return
	}
	call.present(op, r)
	switch {
	case !op.Watch || r.Err != nil:
	case op.Kind == coord.OpWatch:
		r.Watch = c.openStream(call, op)
	default:
		r.Watch = c.watch(call, op, r)
		if p.covered {
			c.checkCover(keyOf(op))
		}
	}
	c.link.raiseZxids(op, r) // Only now: a watch goes by the server's own.
	r.SessionID = s.id
	call.results[p.index] = *r
	c.advanceCall(call, p.index+1)
}
