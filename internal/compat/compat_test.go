package compat_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/zkbackend/zktest"
)

// Each case runs with the release first, as in an upgrade, and second, as in a rollback.
func TestReleaseAndWorkingTreeShareEveryRecipe(t *testing.T) {
	server := zktest.Start(t).DirectAddrs()[0]
	old, current := build(t)
	for order, programs := range map[string][2]string{"ReleaseFirst": {old, current}, "ReleaseSecond": {current, old}} {
		for name, play := range cases {
			t.Run(order+"/"+name, func(t *testing.T) {
				t.Parallel()
				at := server + "/" + order + name
				play(t, start(t, programs[0], at, "first"), start(t, programs[1], at, "second"))
			})
		}
	}
}

type play func(t *testing.T, first, second *peer)

// excludes has the second wait for the first's lease, and get a higher token.
func excludes(held, wanted, whoHolds string) play {
	return func(t *testing.T, first, second *peer) {
		token := number(t, first.do(held, "/p"))
		if whoHolds != "" {
			second.says("first", whoHolds, "/p")
		}
		second.blocks(wanted, "/p")
		first.do("end", "/p")
		require.Greater(t, number(t, second.answer()), token)
		first.blocks(held, "/p")
		second.do("end", "/p")
		first.answer()
	}
}

var cases = map[string]play{
	"Mutex":          excludes("lock", "lock", "holder"),
	"RWMutex":        excludes("write", "write", ""),
	"RWMutexReader":  excludes("read", "write", ""),
	"Semaphore":      excludes("acquire", "acquire", ""),
	"Election":       excludes("campaign", "campaign", "leader"),
	"HeartbeatLatch": excludes("latch", "latch", "leader"),
	"Counter": func(_ *testing.T, first, second *peer) {
		first.says("-5000000000", "add", "/p", -5000000000)
		first.quit()
		second.says("-4999999999", "add", "/p", 1)
	},
	"Value": func(_ *testing.T, first, second *peer) {
		first.do("append", "/p", "é")
		stale := first.do("version", "/p")
		first.do("append", "/p", "b")
		version := first.do("version", "/p")
		first.quit()
		second.says(version, "version", "/p")
		second.says("false", "swap", "/p", "x", stale)
		second.says("ébc", "append", "/p", "c")
	},
	"QueueBacklog": func(_ *testing.T, first, second *peer) {
		first.do("put", "/p", "c", 5)
		first.do("put", "/p", "a", 0)
		first.do("put", "/p", "b", 0)
		first.says("a", "take", "/p") // The claim goes with its session.
		first.quit()
		second.do("put", "/p", "d", 5)
		for _, item := range []string{"a", "b", "c", "d"} {
			second.says(item, "take", "/p", "ack")
		}
		second.blocks("take", "/p")
	},
	"QueueClaim": func(t *testing.T, first, second *peer) {
		first.do("put", "/p", "a", 0)
		first.says("a", "take", "/p")
		second.blocks("take", "/p", "ack")
		first.do("end", "/p")
		require.Equal(t, "a", second.answer())
		second.blocks("take", "/p", "ack")
		first.do("put", "/p", "b", 7)
		require.Equal(t, "b", second.answer())
	},
	"Group": func(_ *testing.T, first, second *peer) {
		first.do("join", "/p", "one")
		second.do("join", "/p", "two")
		second.says("first=one second=two", "members", "/p")
		first.do("end", "/p")
		first.says("second=two", "members", "/p")
	},
	"Barrier": func(_ *testing.T, first, second *peer) {
		first.do("shut", "/p")
		second.blocks("wait", "/p")
		first.do("open", "/p")
		second.answer()
	},
	"DoubleBarrier": func(_ *testing.T, first, second *peer) {
		for range 2 { // The second round starts from what the first has stored.
			first.blocks("enter", "/p")
			second.do("enter", "/p")
			first.answer()
			second.blocks("end", "/p")
			first.do("end", "/p")
			second.answer()
			first, second = second, first
		}
	},
	"TreeAndCache": func(_ *testing.T, first, second *peer) {
		first.do("setall", "/p/a/b", "leaf")
		first.quit()
		second.says("leaf", "cached", "/p", "/p/a/b")
	},
}
