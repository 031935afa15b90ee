package zkwire_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/zkwire"
	"github.com/paddock/paddock/zkbackend/zktest"
)

const (
	maxBuffer      = 4096
	maxTransaction = 2 * maxBuffer
	envelope       = 44
)

// Each of these returns a request whose transaction has the given size.
var transactions = map[string]func(c socket, root string, size int) call{
	"the end of a session": func(c socket, root string, size int) call {
		left := size - envelope - 4
		for i := range 3 {
			length := left/(3-i) - 4
			c.must(create(root+fmt.Sprint(i)+strings.Repeat("x", length-len(root)-11), 3))
			left -= 4 + length
		}
		return op("close")
	},
	"a multi that grows": func(c socket, root string, size int) call {
		user := strings.Repeat("u", 2000)
		c.must(op("auth", 0, "digest", user+":secret"))
		mine := []entry{{31, "auth", ""}}
		acl, path := 4+12+len("digest")+len(user)+29, 4+len(root)
		size -= envelope + 4 + 6*8 + // six parts
			(path + 10 + 4 + acl + 5) + (path + 1 + 4 + acl + 4) + (path + 1 + 4 + acl + 12) + // three kinds of node
			(path + 1 + 4) + (path + 1 + 4 + 4) + (path + 1)
		return multi(op("create", root, "", mine, 2), op("createContainer", root+"c", "", mine, 4),
			op("createTTL", root+"t", "", mine, 5, int64(3_600_000)),
			op("check", root+"c", -1), op("setData", root+"c", strings.Repeat("x", size), -1), remove(root+"c"))
	},
}

// TestTheTransactionLimit finds it to the byte on both kinds of ensemble.
func TestTheTransactionLimit(t *testing.T) {
	for name, transaction := range transactions {
		play := func(t *testing.T, z target) {
			leader, err := z.Leader(t.Context())
			require.NoError(t, err)
			follower := z.addrs(t, "a")[leader%3]
			for _, size := range []int{maxTransaction, maxTransaction + 1} {
				c := dial(t, follower)
				require.True(t, isLive(c.greet(newSession)))
				c.send(transaction(c, fmt.Sprint("/", size), size).frame(1))
				require.Equal(t, size == maxTransaction, c.next() != nil, "whether %d bytes are answered", size)
			}
		}
		t.Run(name+"/real", func(t *testing.T) {
			c := zktest.Start(t, zktest.WithServers(3), zktest.WithProperty("jute.maxbuffer", fmt.Sprint(maxBuffer)))
			play(t, target{c, c.AddrsFor})
		})
		t.Run(name+"/simulated", func(t *testing.T) {
			e, s := startRuined(t, 3)
			play(t, target{e, func(client string) ([]string, error) { return s.Listen(client) }})
			inject(t, e, fault.Heal())
			_, err := s.Dialer("")("tcp", s.Addrs()[2], 0)
			require.Error(t, err, "the leader never starts again")
		})
	}
}

func TestAStandaloneServerRunsOnPastTheLimitAndNeverStartsAgain(t *testing.T) {
	e, s := startRuined(t, 1)
	c := session(t, s)
	c.must(transactions["the end of a session"](c, "/n", maxTransaction+1))
	session(t, s).must(create("/after", 0))
	inject(t, e, fault.RestartServer(1))
	_, err := s.Dialer("")("tcp", s.Addrs()[0], 0)
	require.Error(t, err)
}

func startRuined(t *testing.T, servers int) (*simbackend.Ensemble, *zkwire.Server) {
	e, err := simbackend.New(simbackend.WithServers(servers), simbackend.WithMaxRequestSize(maxBuffer))
	require.NoError(t, err)
	s := zkwire.New(e)
	t.Cleanup(func() {
		s.Close()
		err := e.Close()
		require.ErrorIs(t, err, coord.ErrTooLarge)
		require.ErrorContains(t, err, fmt.Sprintf("a transaction of %d bytes", maxTransaction+1))
	})
	return e, s
}
