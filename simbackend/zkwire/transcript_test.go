package zkwire_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A transcript accounts for every byte of every answer, but for what differs
// from run to run: times, passwords and the order of children. Sessions go by
// number, and zxids count from the first session's.
type transcript struct {
	strings.Builder
	t        *testing.T
	target   target
	addrs    []string
	base     zxid
	vague    bool // a timer of the server's may use up zxids, so they are left out
	sessions []hello
}

// frames makes a story of a script for bare clients.
func frames(name string, script func(s *transcript, a *client)) story {
	return story{name, func(t *testing.T, z target) string {
		s := &transcript{t: t, target: z, addrs: z.addrs(t, "bare")}
		a := s.connect("a", newSession)
		a.send(op("ping").frame(-2))
		pong := a.next()
		pong.int()
		s.base = zxid(pong.long()) - 1
		script(s, a)
		// A session that expired later would use up a zxid in another story.
		for _, h := range s.sessions {
			if c := dial(t, s.addrs[0]); isLive(c.greet(h)) {
				c.must(op("close"))
			}
		}
		return s.String()
	}}
}

func isLive(h hello, answered bool) bool { return answered && h.session != 0 }

func (s *transcript) logf(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

func (s *transcript) section(title string) { s.logf("\n# %s", title) }

func (s *transcript) zxid(z zxid) string {
	switch {
	case z <= 0:
		return strconv.Itoa(int(z))
	case s.vague:
		return "z?"
	}
	return fmt.Sprintf("z%d", z-s.base)
}

func (s *transcript) session(id int64) string {
	if i := slices.IndexFunc(s.sessions, func(h hello) bool { return h.session == id }); i >= 0 {
		return fmt.Sprintf("s%d", i+1)
	}
	return strconv.FormatInt(id, 10)
}

// A client writes what it does to the transcript.
type client struct {
	socket
	s     *transcript
	name  string
	grant hello
	xid   int
	seen  zxid
}

func (s *transcript) connect(name string, h hello) *client { return s.connectTo(1, name, h) }

func (s *transcript) connectTo(server int, name string, h hello) *client {
	c := &client{socket: dial(s.t, s.addrs[server-1]), s: s, name: name}
	grant, ok := c.greet(h)
	if c.grant = grant; grant.session != 0 && h.session == 0 {
		s.sessions = append(s.sessions, grant)
	}
	answer := "hangup"
	if ok {
		password := fmt.Sprintf("%d bytes", len(grant.password))
		if grant.password == newSession.password {
			password = "zeros"
		}
		answer = fmt.Sprintf("session %s, timeout %d, password %s, flag %v", s.session(grant.session), grant.timeout, password, grant.rest)
	}
	s.logf("%s connect session %s, timeout %d, flag %v -> %s", name, s.session(h.session), h.timeout, h.rest, answer)
	return c
}

// do makes the calls one at a time.
func (c *client) do(calls ...call) {
	for _, call := range calls {
		c.pipeline(call)
	}
}

// pipeline sends the calls in one write.
func (c *client) pipeline(calls ...call) {
	var b []byte
	for i, call := range calls {
		b = append(b, call.frame(c.xid+1+i)...)
	}
	c.send(b)
	for _, call := range calls {
		c.xid++
		answer := c.answer(call)
		c.s.logf("%s %s -> %s", c.name, c.s.call(call), answer)
	}
}

// events shows the events so far, which come before the answer to a ping.
func (c *client) events() { c.do(op("ping")) }

// await shows the next frame, which is an event or a hangup.
func (c *client) await() {
	if f := c.next(); f == nil {
		c.s.logf("%s   hangup", c.name)
	} else {
		require.Equal(c.t, -1, f.int())
		c.event(f)
	}
}

func (c *client) event(f *fields) {
	z, code, kind, state, path := f.long(), f.int(), f.int(), f.int(), f.string()
	name := []string{1: "created", "deleted", "changed", "children"}[kind]
	c.s.logf("%s   event %s %s (zxid %s, code %d, state %d)", c.name, name, path, c.s.zxid(zxid(z)), code, state)
	require.Empty(c.t, *f)
}

func (c *client) answer(to call) string {
	for f := c.next(); f != nil; f = c.next() {
		xid := f.int()
		if xid == -1 {
			c.event(f)
			continue
		}
		z, code := zxid(f.long()), f.int()
		c.seen = max(c.seen, z)
		words := []string{c.s.zxid(z)}
		if xid != c.xid {
			words = append(words, fmt.Sprint("xid ", xid))
		}
		if code != 0 {
			words = append(words, fmt.Sprint("error ", code))
		} else {
			words = append(words, c.s.body(to.op, f)...)
		}
		if len(*f) > 0 {
			words = append(words, fmt.Sprintf("and %x", *f))
		}
		return strings.Join(words, " ")
	}
	return "hangup"
}

func (s *transcript) call(c call) string {
	words := []string{cmp.Or(replies[c.op].name, fmt.Sprint("opcode ", c.op))}
	for _, field := range c.fields {
		word := fmt.Sprint(field)
		switch v := field.(type) {
		case nil:
			word = "null"
		case string:
			word = quote(v)
		case zxid:
			word = s.zxid(v)
		case []entry:
			if slices.Equal(v, open) {
				word = "open"
			}
		case []call:
			word = ""
			for _, inner := range v {
				word += "(" + s.call(inner) + ")"
			}
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (s *transcript) body(op int, f *fields) (words []string) {
	list := func(item func() string) []string {
		items := make([]string, f.int())
		for i := range items {
			items[i] = item()
		}
		return items
	}
	for _, kind := range replies[op].fields {
		switch kind {
		case 'i':
			words = append(words, strconv.Itoa(f.int()))
		case 's':
			words = append(words, f.string())
		case 'c':
			words = append(words, fmt.Sprint(slices.Sorted(slices.Values(list(f.string)))))
		case 'a':
			words = append(words, fmt.Sprint(list(func() string { return fmt.Sprintf("{%d %s %s}", f.int(), f.string(), f.string()) })))
		case 'w':
			words = append(words, fmt.Sprint(slices.Sorted(slices.Values(list(func() string { return f.string() + ":" + f.string() })))))
		case 't':
			words = append(words, s.stat(f))
		case 'm':
			for last := false; !last; {
				op, done, code := f.int(), f.take(1)[0], f.int()
				part := []string{replies[op].name, strconv.Itoa(code)}
				if last = done == 1; last {
					part = []string{"end", strconv.Itoa(op), strconv.Itoa(code)}
				} else {
					part = append(part, s.body(op, f)...)
				}
				words = append(words, "("+strings.Join(part, " ")+")")
			}
		}
	}
	return words
}

func (s *transcript) stat(f *fields) string {
	z := func() string { return s.zxid(zxid(f.long())) }
	when := func() string {
		ms := f.long()
		if time.Since(time.UnixMilli(ms)).Abs() < time.Hour {
			return "now"
		}
		return strconv.FormatInt(ms, 10)
	}
	return fmt.Sprintf("{c=%s m=%s times=%s,%s versions=%d,%d,%d owner=%s bytes=%d children=%d p=%s}",
		z(), z(), when(), when(), f.int(), f.int(), f.int(), s.session(f.long()), f.int(), f.int(), z())
}
