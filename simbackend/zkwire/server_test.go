package zkwire_test

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend"
)

func TestBadAddressesAreNamed(t *testing.T) {
	const free = "127.0.0.1:0"
	_, s := start(t, simbackend.WithServers(2))
	_, err := s.Listen("", free)
	require.ErrorContains(t, err, "1 addresses for 2 servers")
	_, err = s.Listen("", free, "")
	require.ErrorContains(t, err, "an address is empty")
	taken, err := s.Listen("")
	require.NoError(t, err)
	_, err = s.Listen("", free, taken[0])
	require.ErrorIs(t, err, syscall.EADDRINUSE)

	_, err = s.Dialer("")("tcp", taken[0], 0)
	require.ErrorIs(t, err, coord.ErrInvalid)
	require.ErrorContains(t, err, "Server.Addrs")
}

func TestCloseEndsConnectionsAndNotSessions(t *testing.T) {
	e, s := start(t)
	addrs, err := s.Listen("")
	require.NoError(t, err)
	overTCP, silent, inMemory := dial(t, addrs[0]), dial(t, addrs[1]), session(t, s)
	require.True(t, isLive(overTCP.greet(newSession)))

	s.Close()
	for _, c := range []socket{overTCP, silent, inMemory} {
		require.Nil(t, c.next())
	}
	require.Len(t, e.Sessions(), 2)
	_, err = s.Listen("")
	require.ErrorIs(t, err, coord.ErrClosed)
	_, err = s.Dialer("")("tcp", s.Addrs()[0], 0)
	require.ErrorIs(t, err, coord.ErrClosed)
}

func TestANewDialerRestartsACrashedClient(t *testing.T) {
	e, s := start(t)
	connect := func(dial func(string, string, time.Duration) (net.Conn, error)) bool {
		conn, err := dial("tcp", s.Addrs()[0], 0)
		return err == nil && isLive(socket{conn, t}.greet(newSession))
	}
	old := s.Dialer("a")
	require.True(t, connect(old))
	inject(t, e, fault.CrashClient("a"))
	require.False(t, connect(old))
	require.True(t, connect(s.Dialer("a")))
}

func TestAFaultFollowsAnUnnamedSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, s := start(t)
		grant, _ := dialPipe(t, s).greet(newSession)
		session(t, s).must(op("ping"))
		sessions := e.Sessions()
		inject(t, e, fault.Refuse(sessions[0].Client))
		for range 100 { // Those who have left are forgotten.
			c := session(t, s)
			c.must(op("close"))
			require.Nil(t, c.next())
		}
		require.False(t, isLive(dialPipe(t, s).greet(grant)))
		inject(t, e, fault.HealClient(sessions[0].Client))
		require.True(t, isLive(dialPipe(t, s).greet(grant)))

		inject(t, e, fault.Expire(sessions[1].Client))
		for range 100 {
			session(t, s).must(op("close"))
		}
		require.ErrorIs(t, e.Inject(t.Context(), fault.Refuse(sessions[1].Client)), coord.ErrInvalid)
	})
}

// ZooKeeper has these, so no transcript can show them.
func TestWhatIsNotSupportedSaysSo(t *testing.T) {
	_, s := start(t)
	const reconfig, sasl = 16, 102
	for _, code := range []int{reconfig, sasl} {
		c := session(t, s)
		c.send(call{code, []any{"/"}}.frame(1))
		require.Equal(t, fields(encode(1, zxid(-1), -6)), *c.next())
		require.Nil(t, c.next())
	}
	require.Contains(t, dialPipe(t, s).word("wchs"), "not in the whitelist")
}

func TestAnAddressRefusesWhileItWouldNotServe(t *testing.T) {
	e, s := start(t)
	addrs, err := s.Listen("a")
	require.NoError(t, err)
	for _, f := range []fault.Fault{fault.CrashServer(1), fault.Refuse("a")} {
		inject(t, e, f)
		_, err = net.Dial("tcp", addrs[0])
		require.ErrorIs(t, err, syscall.ECONNREFUSED, f)
		inject(t, e, fault.Heal())
		require.Equal(t, "imok", dial(t, addrs[0]).word("ruok"))
	}
}

func TestChildrenAreInOneOrderThatIsNotSorted(t *testing.T) {
	_, s := start(t)
	c := session(t, s)
	c.must(create("/p", 0))
	c.must(create("/p/n", 2))
	list := func(how string) (names []string) {
		c.send(op(how, "/p", false).frame(1))
		f := c.next()
		require.Zero(t, codeOf(f))
		for range f.int() {
			names = append(names, f.string())
		}
		return names
	}
	for range 30 {
		c.must(create("/p/n", 2))
		names := list("getChildren")
		require.NotEqual(t, slices.Min(names), names[0])
		require.Equal(t, names, list("getChildren2"))
	}
}

func TestEachClientFindsItsOwnAddressesInTheConfiguration(t *testing.T) {
	_, s := start(t, simbackend.WithServers(2))
	for _, name := range []string{"a", "b"} {
		addrs, err := s.Listen(name)
		require.NoError(t, err)
		c := dial(t, addrs[0])
		c.greet(newSession)
		c.send(op("getData", "/zookeeper/config", false).frame(1))
		f := c.next()
		require.Zero(t, codeOf(f))
		want := fmt.Sprintf("server.1=127.0.0.1:2888:3888:participant;%s\nserver.2=127.0.0.1:2889:3889:participant;%s\nversion=100000000", addrs[0], addrs[1])
		require.Equal(t, strconv.Quote(want), f.string())
		require.True(t, strings.HasSuffix(dial(t, addrs[1]).word("conf"), want))
	}
}

func TestPasswordsRepeatOnlyInVirtualTime(t *testing.T) {
	var passwords []string
	connect := func(t *testing.T) {
		_, s := start(t)
		grant, _ := dialPipe(t, s).greet(newSession)
		passwords = append(passwords, fmt.Sprintf("%x", grant.password))
	}
	synctest.Test(t, connect)
	connect(t)
	time.Sleep(20 * time.Millisecond) // Some systems' clocks are that coarse.
	connect(t)
	require.Equal(t, "b33779b97f4a7c150d234ccf52430000", passwords[0], "in every process")
	require.NotEqual(t, passwords[1], passwords[2])
}
