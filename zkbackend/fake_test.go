package zkbackend

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
)

// ZooKeeper's opcodes.
const (
	opCreate          = 1
	opDelete          = 2
	opExists          = 3
	opGet             = 4
	opSet             = 5
	opGetACL          = 6
	opSync            = 9
	opPing            = 11
	opChildren        = 12
	opCheck           = 13
	opMulti           = 14
	opCreate2         = 15
	opRemoveWatches   = 18
	opCreateContainer = 19
	opCreateTTL       = 21
	opAuth            = 100
	opSetWatches      = 101
	opSASL            = 102
	opAddWatch        = 106
	opClose           = -11

	// The exists and the get of the token offsets are kept apart from callers'.
	opOffsets    = 1003
	opGetOffsets = 1004
)

// A fake is a scripted server in a synctest bubble, where time is exact and a
// goroutine that is left behind fails the test. Unless a script steps in, it
// grants every handshake and answers every request with success.
type fake struct {
	// Scripts run one at a time, and report whether they dealt with the frame.
	onHello   func(*peer) bool
	onRequest func(request) bool
	wrap      func(net.Conn) net.Conn
	// Each reply waits for latency, and then leaves at this rate if it is set.
	latency        time.Duration
	bytesPerSecond int

	mu       sync.Mutex
	peers    []*peer
	requests []request
	sessions int64
	zxid     int64 // in every reply, and every node's Mzxid
}

// A peer is the server's end of a connection.
type peer struct {
	fake    *fake
	number  int // from 1
	address string
	conn    net.Conn
	out     chan []byte
	gone    chan struct{}

	// From the handshake.
	seenZxid int64
	asked    time.Duration
	session  int64
	password []byte
}

type request struct {
	*peer
	xid, op int32
	body    []byte
}

// inBubble runs a test against a new fake.
func inBubble(t *testing.T, test func(*testing.T, *fake)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fake{zxid: 1}
		t.Cleanup(func() {
			for _, p := range f.connections() {
				p.drop()
			}
		})
		test(t, f)
	})
}

// connect returns once the session's first renewal has been answered.
func (f *fake) connect(t *testing.T, servers string, opts ...coord.Option) coord.Coordinator {
	t.Helper()
	c, err := Connect(t.Context(), servers, append(opts, coord.WithDialer(f.dial))...)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	synctest.Wait()
	return c
}

// script changes the fake while connections are open.
func (f *fake) script(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

// on scripts the answer to one kind of request.
func (f *fake) on(op int32, answer func(request)) {
	f.script(func() {
		f.onRequest = func(r request) bool {
			if r.op == op {
				answer(r)
			}
			return r.op == op
		}
	})
}

func (f *fake) connections() []*peer {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.peers)
}

func (f *fake) latest() *peer {
	peers := f.connections()
	return peers[len(peers)-1]
}

// received returns the requests of the given kinds, in order.
func (f *fake) received(ops ...int32) []request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.requests), func(r request) bool { return !slices.Contains(ops, r.op) })
}

func (f *fake) dial(_ context.Context, _, address string) (net.Conn, error) {
	near, far := net.Pipe()
	f.mu.Lock()
	defer f.mu.Unlock()
	p := &peer{fake: f, number: len(f.peers) + 1, address: address, conn: far, out: make(chan []byte, 1024), gone: make(chan struct{})}
	f.peers = append(f.peers, p)
	go p.read()
	go p.write()
	if f.wrap != nil {
		return f.wrap(near), nil
	}
	return near, nil
}

func (p *peer) read() {
	defer close(p.gone)
	for greeted := false; ; greeted = true {
		var size [4]byte
		if _, err := io.ReadFull(p.conn, size[:]); err != nil {
			return
		}
		b := make([]byte, binary.BigEndian.Uint32(size[:]))
		if _, err := io.ReadFull(p.conn, b); err != nil {
			return
		}
		p.fake.script(func() {
			if greeted {
				p.serve(request{peer: p, xid: int32At(b, 0), op: int32At(b, 4), body: b[8:]})
			} else {
				p.greet(b)
			}
		})
	}
}

func (p *peer) write() {
	for {
		select {
		case b := <-p.out:
			if b == nil {
				p.drop()
			}
			p.send(b)
		case <-p.gone:
			return
		}
	}
}

func (p *peer) send(b []byte) {
	latency, rate := time.Duration(0), 0
	p.fake.script(func() { latency, rate = p.fake.latency, p.fake.bytesPerSecond })
	if latency > 0 {
		select {
		case <-time.After(latency):
		case <-p.gone:
		}
	}
	for ; rate > 0 && len(b) > rate/10 && !p.closed(); b = b[rate/10:] {
		_, _ = p.conn.Write(b[:rate/10])
		time.Sleep(time.Second / 10)
	}
	_, _ = p.conn.Write(b)
}

func (p *peer) drop() { _ = p.conn.Close() }

// dropAfterReplies lets what was queued go out first.
func (p *peer) dropAfterReplies() { p.out <- nil }

func (p *peer) closed() bool {
	select {
	case <-p.gone:
		return true
	default:
		return false
	}
}

func (p *peer) greet(b []byte) {
	p.seenZxid = int64(binary.BigEndian.Uint64(b[4:]))
	p.asked = time.Duration(int32At(b, 12)) * time.Millisecond
	p.session = int64(binary.BigEndian.Uint64(b[16:]))
	p.password = b[28 : 28+int32At(b, 24)]
	if f := p.fake; f.onHello == nil || !f.onHello(p) {
		p.grant(p.asked)
	}
}

const sessionPassword = "session-password"

func (p *peer) grant(timeout time.Duration) {
	if p.session == 0 {
		p.fake.sessions++
		p.session = p.fake.sessions
	}
	p.out <- frame(0, int(timeout.Milliseconds()), p.session, sessionPassword, false)
}

func (p *peer) sayExpired() { p.out <- frame(0, 0, int64(0), string(make([]byte, 16)), false) }

// expireResumed is an onHello script.
func expireResumed(p *peer) bool {
	if p.session == 0 {
		return false
	}
	p.sayExpired()
	return true
}

func (p *peer) serve(r request) {
	f := p.fake
	if (r.op == opExists || r.op == opGet) && r.path() == "/zookeeper/paddock" {
		r.op += opOffsets - opExists
	}
	f.requests = append(f.requests, r)
	if f.onRequest == nil || !f.onRequest(r) {
		r.out <- r.success()
	}
}

func (r request) success() []byte {
	switch r.op {
	case opOffsets:
		return r.reply(-101)
	case opGet:
		return r.reply(0, "data", stat(r.fake.zxid))
	case opSet, opExists:
		return r.reply(0, stat(r.fake.zxid))
	case opCreate, opCreateContainer, opCreateTTL:
		flagsAt := len(r.body) - 4
		if r.op == opCreateTTL {
			flagsAt -= 8
		}
		if flags := int32At(r.body, flagsAt); flags == 2 || flags == 3 || flags == 6 {
			return r.reply(0, r.path()+"0000000000")
		}
		return r.reply(0, r.path())
	case opSync:
		return r.reply(0, r.path())
	case opMulti: // a renewal
		return r.reply(0, opCheck, false, 0, multiEnd)
	}
	return r.reply(0)
}

func (r request) reply(code int, fields ...any) []byte {
	return frame(int(r.xid), r.fake.zxid, code, encode(fields...))
}

func (r request) path() string { return string(r.body[4 : 4+int32At(r.body, 0)]) }

var multiEnd = encode(-1, true, -1)

func dataChanged(path string) []byte { return frame(-1, int64(-1), 0, 3, 3, path) }

func stat(mzxid int64) []byte {
	return encode(int64(1), mzxid, int64(1000), int64(2000), 3, 4, 5, int64(6), 7, 8, int64(9))
}

func frame(fields ...any) []byte { return encode(string(encode(fields...))) }

// encode writes an int as 32 bits, a string with its length, and bytes as they are.
func encode(fields ...any) []byte {
	var b []byte
	for _, field := range fields {
		switch v := field.(type) {
		case int:
			b = binary.BigEndian.AppendUint32(b, uint32(v))
		case string:
			b = append(binary.BigEndian.AppendUint32(b, uint32(len(v))), v...)
		default:
			b, _ = binary.Append(b, binary.BigEndian, v)
		}
	}
	return b
}

func int32At(b []byte, at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }

// statuses records a client's states from now on. The function returns them
// once every goroutine is blocked.
func statuses(t *testing.T, c coord.Coordinator) func() []coord.Status {
	var (
		mu   sync.Mutex
		seen []coord.Status
	)
	states := c.States(t.Context())
	go func() {
		for s := range states {
			mu.Lock()
			seen = append(seen, s.Status)
			mu.Unlock()
		}
	}()
	return func() []coord.Status {
		synctest.Wait()
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

// background runs call until it blocks. The function waits for its result.
func background[T any](call func() T) func() T {
	done := make(chan T, 1)
	go func() { done <- call() }()
	synctest.Wait()
	return func() T { return <-done }
}
