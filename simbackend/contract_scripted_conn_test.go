package simbackend_test

import (
	"context"
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
)

// A scriptedConn notes what a client asks of one connection.
type scriptedConn struct {
	driver.Link
	driver.Handshake
	backend           *scriptedBackend
	connected, closed bool
	renewing, strict  bool
	calls             []string // all but renewals
	unanswered        []*coord.Op
}

// describeOp words a request as a scriptedConn notes it.
func describeOp(op coord.Op) string {
	switch text := op.Kind.String() + " " + op.Path; {
	case op.Recursive:
		return text + " and below"
	case op.Watch && op.Kind != coord.OpWatch:
		return text + " watched"
	default:
		return text
	}
}

func (c *scriptedConn) note(call string) {
	if c.calls = append(c.calls, call); !c.connected || c.closed {
		c.backend.sim.Errorf("%q came before the handshake, or after Close", call)
	}
}

func (c *scriptedConn) Send(op *coord.Op) {
	c.note(describeOp(*op))
	c.unanswered = append(c.unanswered, op)
}

func (c *scriptedConn) Renew(strict bool) {
	if c.renewing || !c.connected || c.closed {
		c.backend.sim.Errorf("a renewal came beside another, before the handshake, or after Close")
	}
	c.renewing, c.strict = true, strict
}

func (c *scriptedConn) Rewatch(since int64, data, children []string) bool {
	c.note(fmt.Sprint("rewatch ", data, children, since))
	return !c.backend.noBulk
}

func (c *scriptedConn) Unwatch(path string) { c.note("unwatch " + path) }
func (c *scriptedConn) EndSession()         { c.note("end") }

func (c *scriptedConn) Close() {
	if c.closed {
		c.backend.sim.Errorf("a connection was closed twice")
	}
	c.closed, c.backend.open = true, nil
}

func (c *scriptedConn) isClosed() bool   { return c.closed }
func (c *scriptedConn) isRenewing() bool { return c.renewing }

// taken returns the calls since it was last asked.
func (c *scriptedConn) taken() (calls []string) {
	calls, c.calls = c.calls, nil
	return calls
}

// shake answers the handshake, with a new session if the client names none.
func (c *scriptedConn) shake() *scriptedConn {
	if c.SessionID == 0 {
		c.backend.sessions++
		c.SessionID = 0xabc0 + c.backend.sessions
	}
	c.connected = true
	c.Connected(c.SessionID, c.backend.timeout)
	return c
}

// accept answers the handshake, and the renewal that must follow it at once.
func (c *scriptedConn) accept() *scriptedConn {
	c.shake().renew()
	return c
}

// renew answers the renewal, and proves a whole timeout if it is strict.
func (c *scriptedConn) renew() {
	var proof driver.Proof
	if c.strict {
		proof.Lasts = c.backend.timeout
	}
	c.answerRenewal(proof, nil)
}

func (c *scriptedConn) answerRenewal(proof driver.Proof, err error) {
	require.True(c.backend.sim, c.renewing, "no renewal has come")
	c.renewing = false
	c.Renewed(proof, err)
}

// reply answers the oldest request, and returns it in words.
func (c *scriptedConn) reply(r coord.Result) string {
	require.NotEmpty(c.backend.sim, c.unanswered, "no request has come")
	op := c.unanswered[0]
	c.unanswered = c.unanswered[1:]
	c.Replied(&r)
	return describeOp(*op)
}

// exchange makes one request, answers it, and returns the caller's result.
func (c *scriptedConn) exchange(ctx context.Context, op coord.Op, r coord.Result) coord.Result {
	results := c.backend.batch(ctx, op)
	c.reply(r)
	return results.get()[0]
}
