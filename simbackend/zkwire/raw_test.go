package zkwire_test

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// This file is a bare client. It shares no code with the package under test.

// replies gives each opcode's name and the fields of its answer: s for a
// string, c for children, a for an access list, t for a Stat, i for a number,
// w for identities and m for a multi's results.
var replies = map[int]struct{ name, fields string }{
	-11: {"close", ""}, -1: {"error", "i"}, 1: {"create", "s"}, 2: {"delete", ""}, 3: {"exists", "t"},
	4: {"getData", "st"}, 5: {"setData", "t"}, 6: {"getACL", "at"}, 7: {"setACL", "t"}, 8: {"getChildren", "c"},
	9: {"sync", "s"}, 11: {"ping", ""}, 12: {"getChildren2", "ct"}, 13: {"check", ""}, 14: {"multi", "m"},
	15: {"create2", "st"}, 17: {"checkWatches", ""}, 18: {"removeWatches", ""}, 19: {"createContainer", "st"},
	21: {"createTTL", "st"}, 100: {"auth", ""}, 101: {"setWatches", ""}, 105: {"setWatches2", ""}, 106: {"addWatch", "i"},
	22: {"multiRead", "m"}, 103: {"getEphemerals", "c"}, 104: {"getAllChildrenNumber", "i"}, 107: {"whoAmI", "w"},
}

// A call is an opcode and its fields.
type call struct {
	op     int
	fields []any
}

// op takes a name from replies.
func op(name string, fields ...any) call {
	for code, r := range replies {
		if r.name == name {
			return call{code, fields}
		}
	}
	panic("no opcode is named " + name)
}

type entry struct {
	perms      int
	scheme, id string
}

var open = []entry{{31, "world", "anyone"}}

func create(path string, flags int) call { return op("create", path, "v", open, flags) }
func set(path string) call               { return op("setData", path, "w", -1) }
func remove(path string) call            { return op("delete", path, -1) }
func multi(calls ...call) call           { return op("multi", calls) }

func encode(fields ...any) (b []byte) {
	for _, field := range fields {
		switch v := field.(type) {
		case nil:
			b = append(b, encode(-1)...)
		case int:
			b = binary.BigEndian.AppendUint32(b, uint32(v))
		case int64, zxid, bool, []byte:
			b, _ = binary.Append(b, binary.BigEndian, v)
		case string:
			b = append(append(b, encode(len(v))...), v...)
		case []string:
			b = append(b, encode(len(v))...)
			for _, s := range v {
				b = append(b, encode(s)...)
			}
		case []entry:
			b = append(b, encode(len(v))...)
			for _, e := range v {
				b = append(b, encode(e.perms, e.scheme, e.id)...)
			}
		case []call:
			for _, c := range v {
				b = append(b, encode(c.op, false, -1, encode(c.fields...))...)
			}
			b = append(b, encode(-1, true, -1)...)
		default:
			panic(fmt.Sprintf("cannot encode a %T", v))
		}
	}
	return b
}

func frame(fields ...any) []byte { return encode(string(encode(fields...))) }

func (c call) frame(xid int) []byte { return frame(xid, c.op, encode(c.fields...)) }

type zxid int64

// A hello is either half of a handshake.
type hello struct {
	seen     zxid
	timeout  int
	session  int64
	password string
	rest     []byte // the read-only flag, which old clients lack
}

func (h hello) frame() []byte { return frame(0, h.seen, h.timeout, h.session, h.password, h.rest) }

var newSession = hello{timeout: 30_000, password: string(make([]byte, 16)), rest: []byte{0}}

// A socket fails its test on anything but a frame or a hangup.
type socket struct {
	net.Conn
	t *testing.T
}

func dial(t *testing.T, addr string) socket {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return socket{conn, t}
}

// send leaves it to the next read to report a hangup.
func (s socket) send(b []byte) { _, _ = s.Write(b) }

// next returns nil once the server has hung up.
func (s socket) next() *fields {
	s.t.Helper()
	_ = s.SetReadDeadline(time.Now().Add(patience))
	var size uint32
	if err := binary.Read(s, binary.BigEndian, &size); err != nil {
		require.NotErrorIs(s.t, err, os.ErrDeadlineExceeded)
		return nil
	}
	f := make(fields, size)
	_, err := io.ReadFull(s, f)
	require.NoError(s.t, err)
	return &f
}

func (s socket) greet(h hello) (answer hello, ok bool) {
	s.t.Helper()
	s.send(h.frame())
	f := s.next()
	if f == nil {
		return hello{}, false
	}
	require.Zero(s.t, f.int(), "the protocol version")
	return hello{timeout: f.int(), session: f.long(), password: string(f.take(f.int())), rest: *f}, true
}

// must makes a call that has to succeed, with no event in between.
func (s socket) must(c call) {
	s.t.Helper()
	s.send(c.frame(7))
	f := s.next()
	require.NotNil(s.t, f, "the server hung up")
	xid, _, code := f.int(), f.long(), f.int()
	require.NotEqual(s.t, -1, xid, "an event")
	require.Zero(s.t, code)
}

// word sends a four-letter command.
func (s socket) word(w string) string {
	s.t.Helper()
	_ = s.SetDeadline(time.Now().Add(patience))
	s.send([]byte(w))
	answer, err := io.ReadAll(s)
	require.NoError(s.t, err)
	return string(answer)
}

// fields is what is left of a frame. Reading past its end panics.
type fields []byte

func (f *fields) take(n int) (b []byte) {
	b, *f = slices.Clip(*f)[:n], (*f)[n:]
	return b
}

func (f *fields) int() int    { return int(int32(binary.BigEndian.Uint32(f.take(4)))) }
func (f *fields) long() int64 { return int64(binary.BigEndian.Uint64(f.take(8))) }

func (f *fields) string() string {
	if n := f.int(); n != -1 {
		return quote(string(f.take(n)))
	}
	return "null"
}

func quote(s string) string {
	if rest := strings.TrimLeft(s, "x"); len(s) > 100 && rest == "" {
		return fmt.Sprintf("x*%d", len(s))
	}
	return fmt.Sprintf("%+q", s)
}
