package compat_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/move"
	"github.com/paddock/paddock/zkbackend"
	"github.com/paddock/paddock/zkbackend/zktest"
)

func TestReleaseAroundAMove(t *testing.T) {
	server := zktest.Start(t).DirectAddrs()[0]
	old, current := build(t)
	root := func(path string) move.Root {
		c, err := zkbackend.Connect(t.Context(), server, coord.WithDigestAuth("mover", path))
		require.NoError(t, err)
		t.Cleanup(func() { c.Close() })
		return move.ZooKeeper(path, c, path, coord.DigestACL(0, "mover", path))
	}
	from, to := root("/from"), root("/to")
	stale := start(t, old, server+"/from", "stale")
	token := number(t, stale.do("lock", "/p"))
	stale.do("end", "/p")
	stale.says("1", "add", "/n", 1)
	_, err := move.Move(t.Context(), from, to, move.Options{NoOffset: true})
	require.NoError(t, err)
	for _, request := range [][]any{{"lock", "/p"}, {"add", "/n", 1}} {
		stale.send(request...)
		require.Contains(t, <-stale.answers, coord.ErrNoAuth.Error())
	}

	first, second := start(t, old, server+"/to", "first"), start(t, current, server+"/to", "second")
	require.Greater(t, number(t, first.do("lock", "/p")), token, "without an offset its tokens rise")
	first.do("end", "/p")

	const floor int64 = 1 << 50
	require.NoError(t, move.Raise(t.Context(), to, floor, move.Options{}))
	require.Less(t, number(t, first.do("lock", "/p")), floor, "it ignores an offset")
	second.blocks("lock", "/p")
	first.do("end", "/p")
	require.Greater(t, number(t, second.answer()), floor)
	first.blocks("lock", "/p")
}
