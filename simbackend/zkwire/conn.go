package zkwire

import (
	"bufio"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

// handshakeTimeout is ZooKeeper's limit on a connection that has no session.
const handshakeTimeout = 10 * time.Second

// A conn joins a socket to a connection of the simulated network. One goroutine
// reads and another writes, so that the ensemble never waits for a client.
type conn struct {
	*Server
	server int
	out    *outbox

	// Guarded by the host's lock.
	origin  *origin
	guest   bool
	link    *ensemble.Conn
	pending []*request // in the order of their answers
}

// serve returns once the socket is closed. o is nil for a guest.
func (s *Server) serve(socket net.Conn, o *origin, server int) {
	c := &conn{Server: s, server: server, out: newOutbox(socket), origin: o, guest: o == nil}
	defer context.AfterFunc(s.ctx, c.out.close)()
	var writer sync.WaitGroup
	writer.Go(c.out.drain)
	defer writer.Wait()
	defer c.out.close()

	in := &frameReader{in: bufio.NewReader(socket), limit: s.maxFrame}
	_ = socket.SetReadDeadline(time.Now().Add(handshakeTimeout)) // If it fails, so does the read.
	if word, err := in.in.Peek(4); err != nil || c.answerWord(string(word), in.in) {
		return
	}
	hello, err := in.next(decodeHandshake)
	if err != nil || !c.open(hello) {
		return
	}
	defer s.host.Do(func(*ensemble.World) {
		c.link.Close()
		c.origin.conns--
	})
	_ = socket.SetReadDeadline(time.Time{})
	for r := hello; err == nil; r, err = in.next(decodeRequest) {
		c.send(r)
		if !c.out.awaitRoom() {
			return
		}
	}
}

func (c *conn) open(hello *request) (ok bool) {
	c.host.Do(func(w *ensemble.World) {
		if c.guest {
			c.origin = c.guests.find(w, hello.message.Hello.SessionID)
		}
		if ok = !c.origin.crashed; ok {
			c.origin.conns++
			c.link = w.Dial(c.origin.client, c.server, c.receive)
			c.link.Foreign = true
		}
	})
	return ok
}

func (c *conn) send(r *request) {
	c.traffic[c.server-1].received.Add(1)
	c.out.expect(r.size)
	c.host.Do(func(*ensemble.World) {
		c.pending = append(c.pending, r)
		c.link.Send(r.message)
	})
}

// receive runs with the host's lock held.
func (c *conn) receive(m *ensemble.Message) {
	switch {
	case m.Kind == ensemble.Hangup:
		c.out.close()
		return
	case m.Result != nil && errors.Is(m.Result.Err, ensemble.ErrSessionMoved):
		return // ZooKeeper hangs up in place of this answer.
	case m.Kind == ensemble.Notify:
		c.out.event(m)
	default:
		if c.guest && m.Kind == ensemble.Connect && m.Hello.SessionID != 0 {
			c.guests.remember(m.Hello.SessionID, c.origin)
		}
		r := c.pending[0]
		c.pending[0], c.pending = nil, c.pending[1:]
		c.out.reply(r, m)
	}
	c.traffic[c.server-1].sent.Add(1)
}
