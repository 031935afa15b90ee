package zkwire_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/zkwire"
)

// A stall is an ensemble in virtual time, in which server 3 leads. Its tests
// need a stalled queue, which no test can order from a real server.
type stall struct {
	*testing.T
	e     *simbackend.Ensemble
	s     *zkwire.Server
	grant hello
}

func inStall(t *testing.T, name string, play func(*stall)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			e, s := start(t)
			play(&stall{t, e, s, newSession})
		})
	})
}

// join opens the session on a server, or resumes it there.
func (s *stall) join(server int) socket {
	conn, err := s.s.Dialer("a")("tcp", s.s.Addrs()[server-1], 0)
	require.NoError(s, err)
	c := socket{conn, s.T}
	s.grant, _ = c.greet(s.grant)
	require.NotZero(s, s.grant.session)
	return c
}

// strand leaves two writes in the stalled queue of server 1.
func (s *stall) strand() {
	c := s.join(1)
	inject(s.T, s.e, fault.StallRequests(1))
	c.send(append(create("/late", 0).frame(1), create("/late/r", 0).frame(2)...))
	synctest.Wait()
	require.NoError(s, c.Close())
}

func (s *stall) landed() bool {
	inject(s.T, s.e, fault.Heal())
	_, ok := s.e.Node("/late/r")
	return ok
}

func codeOf(f *fields) int {
	f.take(12)
	return f.int()
}

func TestAWriteThatOutlivesItsConnection(t *testing.T) {
	const noNode = -101
	read := op("exists", "/late/r", false).frame(1)
	inStall(t, "stays ahead of the next connection to its server", func(s *stall) {
		s.strand()
		c := s.join(1)
		c.send(read)
		synctest.Wait()
		require.True(s, s.landed())
		require.Zero(s, codeOf(c.next()))
	})
	inStall(t, "is refused once the session has moved", func(s *stall) {
		s.strand()
		s.join(2)
		require.False(s, s.landed())
	})
	inStall(t, "lands after a later read if the session moves back", func(s *stall) {
		s.strand()
		c := s.join(2)
		c.send(read)
		require.Equal(s, noNode, codeOf(c.next()))
		s.join(1)
		require.True(s, s.landed())
	})
}

func TestOnlyACheckedRequestSeesThatItsSessionHasLapsed(t *testing.T) {
	inStall(t, "on a follower", func(s *stall) {
		c := s.join(1)
		inject(s.T, s.e, fault.StallRequests(3))
		time.Sleep(time.Minute)
		c.must(multi())
		c.must(op("sync", "/"))
		c.send(multi(op("check", "/", -1)).frame(1))
		require.Equal(s, -112, codeOf(c.next()))
		require.Len(s, s.e.Sessions(), 1)
		inject(s.T, s.e, fault.Heal())
		require.Empty(s, s.e.Sessions())
	})
}
