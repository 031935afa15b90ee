package zkbackend

// Servers that are strict, slow or wrong.

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
)

func TestResumeAnsweredWithAnotherSession(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "a,b")
		old, err := c.Session(t.Context())
		require.NoError(t, err)
		alive, err := old.Alive(t.Context())
		require.NoError(t, err)
		seen, start := statuses(t, c), time.Now()
		f.script(func() {
			f.onHello = func(p *peer) bool {
				if p.number == 2 {
					p.session = 0
				}
				return false
			}
		})
		f.latest().drop()
		require.NoError(t, c.Sync(t.Context()))
		assert.Zero(t, time.Since(start))
		assert.Equal(t, []coord.Status{coord.Connected, coord.Disconnected, coord.Expired, coord.Connected}, seen())
		assert.ErrorIs(t, context.Cause(alive), coord.ErrSessionExpired)

		f.latest().drop()
		require.NoError(t, c.Sync(t.Context()))
		assert.EqualValues(t, 2, f.latest().session, "the new session is the one to resume")
		assert.EqualValues(t, 2, f.sessions)
	})
}

func TestThrottledRenewalKeepsTheConnection(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "a")
		s, err := c.Session(t.Context())
		require.NoError(t, err)
		alive, err := s.Alive(t.Context())
		require.NoError(t, err)
		renewals := 0
		f.on(opMulti, func(r request) {
			if renewals++; renewals%3 == 0 {
				r.out <- r.success()
			} else {
				r.out <- r.reply(-127)
			}
		})
		for range 300 {
			for _, r := range c.Batch(t.Context(), sets(10)...) {
				require.NoError(t, r.Err)
			}
			time.Sleep(defaultTimeout / 100)
		}
		assert.NoError(t, alive.Err())
		assert.Len(t, f.connections(), 1)
		f.script(func() { assert.Greater(t, renewals, 20) })
	})
}

func demandAuthentication(r request) bool {
	r.out <- r.reply(-124)
	r.dropAfterReplies()
	return true
}

func TestServerThatComesToRequireAuthentication(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "a,b,c")
		f.script(func() { f.onRequest, f.requests = demandAuthentication, nil })
		start := time.Now()
		for range 3 {
			_, err := c.Set(t.Context(), "/x", nil, coord.AnyVersion)
			require.ErrorIs(t, err, coord.ErrAuthFailed)
			require.NotErrorIs(t, err, coord.ErrUnknownOutcome)
			synctest.Wait()
		}
		assert.Less(t, time.Since(start), 3*time.Second)
		assert.Len(t, f.received(opSet), 1, "a new connection is tried with a read")

		f.script(func() { f.onRequest = nil })
		assert.NoError(t, c.Sync(t.Context()), "it recovers once the servers relent")
	})
}

func TestRefusalsThatOvertakeEarlierReplies(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "a")
		var held []byte
		f.on(opSet, func(r request) {
			switch r.path() {
			case "/1", "/2", "/4":
				r.out <- frame(int(r.xid), int64(0), -102)
			default:
				held = append(held, r.success()...)
			}
			if r.path() == "/4" {
				r.out <- held
			}
		})
		for i, r := range c.Batch(t.Context(), sets(5)...) {
			if i == 0 || i == 3 {
				assert.NoError(t, r.Err)
			} else {
				assert.EqualError(t, r.Err, fmt.Sprintf(`set "/%d": %v`, i, coord.ErrNoAuth))
			}
		}
		assert.Len(t, f.connections(), 1)
	})
}

func TestSuccessOutOfTurnIsNotBelieved(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "a")
		f.on(opSet, func(r request) {
			if r.path() == "/1" {
				r.out <- r.success()
			}
		})
		for _, r := range c.Batch(t.Context(), sets(2)...) {
			assert.ErrorIs(t, r.Err, coord.ErrUnknownOutcome)
		}
	})
}

func TestSlowListingCompletes(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		const timeout, children = 4 * time.Second, 50_000
		c := f.connect(t, "a", coord.WithSessionTimeout(timeout))
		s, err := c.Session(t.Context())
		require.NoError(t, err)
		alive, err := s.Alive(t.Context())
		require.NoError(t, err)
		names := slices.Repeat(encode(strings.Repeat("n", 96)), children)
		f.script(func() { f.bytesPerSecond = 500_000 })
		f.on(opChildren, func(r request) { r.out <- r.reply(0, children, names, stat(1)) })

		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		listed := background(func() []string {
			got, _, err := c.Children(ctx, "/")
			assert.NoError(t, err)
			return got
		})
		<-alive.Done()
		assert.Less(t, time.Since(start), timeout, "bytes that arrive renew no lease")
		assert.Len(t, listed(), children)
		assert.Len(t, f.received(opChildren), 1)
		assert.Len(t, f.connections(), 1)
		assert.Greater(t, len(f.received(opOffsets, opPing)), 7, "the server hears of the session meanwhile")
	})
}

// askable holds one request of each kind, with its opcode and a right answer.
var askable = []struct {
	op     coord.Op
	opcode int32
	answer []byte
}{
	{coord.GetOp("/x"), opGet, encode("data", stat(1))},
	{coord.ExistsOp("/x"), opExists, stat(1)},
	{coord.ChildrenOp("/x"), opChildren, encode(2, "a", "b", stat(1))},
	{coord.GetACLOp("/x"), opGetACL, encode(1, 31, "world", "anyone", stat(1))},
	{coord.CreateOp("/x", nil), opCreate, encode("/x")},
	{coord.CreateOp("/x", nil, coord.Sequential), opCreate, encode("/x0000000007")},
	{coord.SetOp("/x", nil, 0), opSet, stat(1)},
	{
		coord.MultiOp(coord.CreateOp("/x", nil, coord.Container), coord.SetOp("/x", nil, 0), coord.DeleteOp("/x", 1)), opMulti,
		encode(opCreate2, false, 0, "/x", stat(1), opSet, false, 0, stat(1), opDelete, false, 0, multiEnd),
	},
}

// ask returns what becomes of a request that is always answered by answer.
func ask(t *testing.T, kind int, answer func(request) []byte) (result coord.Result) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "a")
		f.on(askable[kind].opcode, func(r request) { r.out <- answer(r) })
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		result = c.Batch(ctx, askable[kind].op)[0]
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
	})
	return result
}

func withBody(body []byte) func(request) []byte {
	return func(r request) []byte { return r.reply(0, body) }
}

func requireMalformed(t *testing.T, kind int, body []byte) {
	t.Helper()
	err := ask(t, kind, withBody(body)).Err
	require.ErrorContains(t, err, "malformed", "%v answered with %x", askable[kind].op.Kind, body)
	if askable[kind].op.Kind.IsWrite() {
		require.ErrorIs(t, err, coord.ErrUnknownOutcome)
	}
}

func TestReplyThatIsCutShort(t *testing.T) {
	for kind, tc := range askable {
		require.NoError(t, ask(t, kind, withBody(tc.answer)).Err)
		for _, n := range []int{0, 3, 4, 5, len(tc.answer) / 2, len(tc.answer) - 1} {
			requireMalformed(t, kind, tc.answer[:n])
		}
	}
}

func TestReplyThatIsWrong(t *testing.T) {
	const get, children, getACL, create, sequential, multi = 0, 2, 3, 4, 5, 7
	failure := func(code int) []byte { return encode(-1, false, code, code) }
	for kind, bodies := range map[int][][]byte{
		get:        {encode(-2, stat(1)), encode(1<<31-1, stat(1))},
		children:   {encode(-2, stat(1)), encode(1<<31-1, stat(1)), encode(1, -1, stat(1)), encode(1, "a/b", stat(1))},
		getACL:     {encode(-2, stat(1)), encode(1<<31-1, stat(1))},
		create:     {encode(-1), encode(""), encode("/"), encode("/y"), encode("/x1")},
		sequential: {encode("/x"), encode("/x/0000000001"), encode("/y0000000001")},
		multi: {
			multiEnd,
			encode(failure(0), failure(0), failure(0), multiEnd),
			encode(opCreate, false, 0, "/x", failure(-103), failure(-2), multiEnd),
			encode(opDelete, false, 0, opDelete, false, 0, opDelete, false, 0, multiEnd),
			encode(failure(-101), failure(-2), failure(-2), failure(-2), multiEnd),
		},
	} {
		for _, body := range bodies {
			requireMalformed(t, kind, body)
		}
	}

	for _, kind := range []int{children, getACL} {
		r := ask(t, kind, withBody(encode(-1, stat(7))))
		require.NoError(t, r.Err, "a null list is empty")
		assert.Empty(t, r.Children)
		assert.Empty(t, r.ACL)
		assert.EqualValues(t, 7, r.Stat.Mzxid)
	}
}

func TestFrameThatIsWrong(t *testing.T) {
	for kind := range askable {
		for _, text := range []string{"HTTP/1.1 400 Bad Request\r\n\r\n", "imok"} {
			assert.ErrorContains(t, ask(t, kind, func(request) []byte { return []byte(text) }).Err, "not a ZooKeeper reply")
		}
		claim := func(r request) []byte { return encode(400<<20, int(r.xid), int64(1), 0) }
		assert.ErrorContains(t, ask(t, kind, claim).Err, "too large")
	}
}

// A reply that passes must be one that go-zookeeper decodes without a panic,
// without a huge allocation, and into what was asked for.
func FuzzReply(f *testing.F) {
	for kind, tc := range askable {
		f.Add(uint8(kind), false, tc.answer)
		f.Add(uint8(kind), true, dataChanged("/x"))
	}
	f.Fuzz(func(t *testing.T, pick uint8, whole bool, b []byte) {
		kind, answer := int(pick)%len(askable), withBody(b)
		if whole {
			answer = func(request) []byte { return append([]byte{}, b...) }
		}
		switch r, op := ask(t, kind, answer), askable[kind].op; {
		case r.Err != nil:
		case op.Kind == coord.OpCreate:
			assert.True(t, strings.HasPrefix(r.Path, "/x"))
		case op.Kind == coord.OpMulti:
			assert.Equal(t, "/x", r.Results[0].Path)
		default:
			assert.LessOrEqual(t, len(r.Data)+len(r.Children)+len(r.ACL)+len(stat(1)), len(b))
		}
	})
}
