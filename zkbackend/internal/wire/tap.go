package wire

import (
	"bufio"
	"io"
	"net"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/paddock/paddock/internal/zkproto"
)

const bufferSize = 16 << 10

// A tap is the socket as go-zookeeper sees it, and its only host. It relies on
// go-zookeeper writing one whole frame at a time.
type tap struct {
	net.Conn
	pipe *Pipeline

	ready    chan struct{} // pipe.zk is set
	parked   chan struct{} // go-zookeeper will be given no more replies
	park     func()
	released chan struct{} // zk.Conn.Close has sent its request
	dialed   bool

	// The reading goroutine's.
	replies *reader
	unread  []byte // what is left of the frame being handed over

	// The writing goroutine's.
	out     *bufio.Writer
	greeted bool
}

func newTap(p *Pipeline, stream net.Conn, grant Grant, maxRequestSize int, listener Listener) *tap {
	t := &tap{
		Conn: stream, pipe: p,
		ready: make(chan struct{}), parked: make(chan struct{}), released: make(chan struct{}),
		replies: newReader(p, stream, grant.Session, maxRequestSize, listener), unread: grant.replay(),
		out: bufio.NewWriterSize(stream, bufferSize),
	}
	t.park = sync.OnceFunc(func() { close(t.parked) })
	return t
}

// Write never reports an error, which would have go-zookeeper reconnect.
func (t *tap) Write(frame []byte) (int, error) {
	switch xid, opcode := zkproto.NewDecoder(frame[xidAt:]).RequestHeader(); {
	case !t.greeted:
		t.greeted = true // go-zookeeper's handshake; the real one is over
	case opcode == zkproto.OpClose:
		close(t.released)
	case opcode != zkproto.OpPing:
		call, more := t.pipe.encoded(xid)
		t.send(t.outgoing(&call, frame), more)
	case t.pipe.pinging.Load():
		t.send(frame, false)
		t.pipe.shrink()
	}
	return len(frame), nil
}

// outgoing returns what the server is to see of a call.
func (t *tap) outgoing(call *Call, frame []byte) []byte {
	switch {
	case call.grow > 0:
		zk.WithMaxConnBufferSize(call.grow)(t.pipe.zk)
		return nil
	case call.own != nil:
		return zkproto.Request(call.replyXid(), call.own.Opcode, call.own.Body)
	case call.Edit != nil:
		call.Edit(frame)
	}
	return frame
}

// send saves a system call when more requests are about to follow.
func (t *tap) send(frame []byte, more bool) {
	if t.pipe.ctx.Err() != nil {
		return
	}
	_, err := t.out.Write(frame)
	if err == nil && !more {
		err = t.out.Flush()
	}
	if err != nil {
		t.pipe.fail(err)
	}
}

// Read hands over replies. After a failure it blocks until zk.Conn.Close has
// sent its request: if go-zookeeper's loops ended first, nothing would answer
// that request, and Close would wait for a second.
func (t *tap) Read(p []byte) (int, error) {
	if len(t.unread) == 0 {
		var err error
		if t.unread, err = t.replies.next(); err != nil {
			t.pipe.fail(err)
			t.park()
			<-t.released
			return 0, io.EOF
		}
		if len(t.unread) > smallBuffer {
			// The limit keeps go-zookeeper's first buffer small. Only this
			// goroutine reads it, and once it is lifted the buffer grows as needed.
			zk.WithMaxBufferSize(0)(t.pipe.zk)
		}
	}
	n := copy(p, t.unread)
	if t.unread = t.unread[n:]; len(t.unread) == 0 {
		t.unread = nil // frees a large frame
	}
	return n, nil
}

// Close is go-zookeeper letting go. The stream is its owner's to close.
func (t *tap) Close() error {
	t.pipe.fail(zk.ErrConnectionClosed)
	t.park()
	return nil
}

// The client decides when a server has been silent for too long.

func (*tap) SetReadDeadline(time.Time) error  { return nil }
func (*tap) SetWriteDeadline(time.Time) error { return nil }

// The methods of zk.HostProvider, and the dialer.

func (*tap) Init([]string) error { return nil }
func (*tap) Len() int            { return 1 }
func (*tap) Connected()          {}

func (t *tap) Next() (server string, retryStart bool) { return "tap", t.dialed }

func (t *tap) dial(string, string, time.Duration) (net.Conn, error) {
	<-t.ready
	if t.dialed {
		return nil, net.ErrClosed
	}
	t.dialed = true
	return t, nil
}
