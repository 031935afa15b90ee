package simbackend_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/simbackend/simtest"
)

// importedNodes stores nodes as an upgrade does. They are then what they were, and go on from there.
func importedNodes(s *simtest.Sim, k *caseCounter) {
	then := time.Now().Add(-time.Hour).Truncate(time.Millisecond).Local()
	stat := coord.Stat{Czxid: 300, Mzxid: 500, Pzxid: 300, Ctime: then, Mtime: then.Add(time.Minute), Version: 4}
	parent := kvtree.Import{Path: "/old/p", Data: eachOf(k, nil, []byte{}, make([]byte, 600)), Stat: stat, EverCreated: eachOf[int64](k, 1, 7, 1<<31)}
	parent.Stat.NumChildren, parent.Stat.Pzxid = 1, 700
	imports := []kvtree.Import{
		{Path: "/old", Stat: coord.Stat{Czxid: 256, Mzxid: 256, NumChildren: 4}, EverCreated: 4},
		parent,
		{Path: "/old/p/c", Stat: stat},
		{Path: "/old/emptied", Stat: stat, Container: true, EverCreated: 1},
		{Path: "/old/lapsed", Stat: stat, TTL: time.Minute},
		{Path: "/old/plain", Stat: stat, EverCreated: 1},
	}
	require.NoError(s, s.Preload(map[string][]byte{"/old": nil}))
	for _, each := range imports {
		edit(s, each.Writes()...)
	}
	c := s.Client("a")
	time.Sleep(time.Millisecond)
	results := succeed(s, c, coord.ChildrenOp("/old"), coord.GetOp("/old/p"), coord.GetOp("/old/p/c"))
	require.EqualValues(s, 256, results[0].Stat.Czxid, "the lowest zxid that is stored whole")
	require.ElementsMatch(s, []string{"p", "plain"}, results[0].Children)
	parent.Stat.DataLength, parent.Stat.ChildVersion = int32(len(parent.Data)), int32(2*parent.EverCreated-1)
	require.Equal(s, []any{parent.Data, parent.Stat, stat}, []any{results[1].Data, results[1].Stat, results[2].Stat})
	next := succeed(s, c, coord.CreateOp("/old/p/", nil, coord.Sequential))[0].Path
	require.Equal(s, fmt.Sprintf("/old/p/%010d", min(parent.EverCreated, 1<<31-1)), next)
}

// storedFormat holds the keys to what internal/kvtree/format.go says, since other releases share a root.
func storedFormat(s *simtest.Sim, _ *caseCounter) {
	c, large := s.Client("a"), make([]byte, 513)
	for _, op := range []coord.Op{
		coord.CreateOp("/a", large),
		coord.CreateOp("/a/job-", nil, coord.Sequential|coord.Ephemeral),
		coord.MultiOp(coord.CreateOp("/a/0123456789", []byte("x")), coord.CreateOp("/a/123456789", nil, coord.Container), coord.CreateOp("/a/b123456789", nil)),
		coord.MultiOp(coord.CreateOp("/a/brief", nil), coord.DeleteOp("/a/brief", 0), coord.DeleteOp("/a/b123456789", 0)),
		coord.MultiOp(coord.DeleteOp("/a/0123456789", 0), coord.CreateOp("/a/0123456789", []byte("y"))),
		coord.CreateOp("/t", []byte{}, coord.TTL(time.Minute)),
		coord.SetOp("/t", []byte("z"), 0),
		coord.CreateOp("/was-large-1", large),
		coord.SetOp("/was-large-1", []byte("small"), 0),
	} {
		succeed(s, c, op)
		time.Sleep(time.Millisecond)
	}
	const t0, session = 946684800000, 1<<56 | 1
	want := map[string][]byte{
		"meta":                              []byte(`{"version":2,"closed":false,"zxidOffset":0}`),
		"f":                                 []byte("/a/brief"),
		"n":                                 varints("", 0, 0, 0, 0, t0, 0, 0, 0, 0),
		"n//1a":                             varints("", 8|16, 0, 0, 0, t0, 0, 0, 0, 513),
		"n/a//00000000000job-":              varints("", 1, 0, 0, 0, t0+1, 0, 0, session, 0),
		"n/a//00123456789":                  varints("y", 4, 0, 0, 0, t0+4, 0, 0, 0, 1),
		"n/a//1123456789":                   varints("", 1|2, 0, 0, 0, t0+2, 0, 0, 0, 0),
		"n//1t":                             varints("z", 0, 1, 9<<20, 0, t0+5, 1, 60_000, 0, 1),
		"n//1was-large-1":                   varints("small", 0, 1, 11<<20, 0, t0+7, 1, 0, 0, 5),
		"d//c":                              varints("", 0, 1),
		"d/a//b":                            large,
		"d/a//c":                            varints("", 0, 1),
		"d/a//d":                            varints("", 0, 1),
		"d/a//e":                            varints("", 1, 0, 0),
		"d/a//g":                            nil,
		"d/a//h":                            nil,
		"s/jpia9pm8jr5":                     varints("", 8000),
		"l/jpia9pm8jr5":                     nil,
		"o/jpia9pm8jr5/a/job-0000000000":    nil,
		"x/0000000000000000/a/123456789":    nil,
		fmt.Sprintf("x/%016x/t", t0+60_006): nil,
	}
	entries, _ := storeContents(s)
	for _, e := range entries {
		require.Contains(s, want, e.Key)
		require.Equal(s, string(want[e.Key]), string(e.Value), e.Key)
		delete(want, e.Key)
	}
	require.Empty(s, slices.Sorted(maps.Keys(want)))
}

// varints returns a stored value: some numbers, and then the rest.
func varints(rest string, numbers ...int64) (value []byte) {
	for _, n := range numbers {
		value = binary.AppendVarint(value, n)
	}
	return append(value, rest...)
}

// strayEdits has a stranger delete a node's key, or overwrite an ephemeral one. Its parent can still be listed, and its session closed.
func strayEdits(s *simtest.Sim, k *caseCounter) {
	c, record := s.Client("a"), kvstore.Write{Key: kvtree.NodeKey("/e"), Value: make([]byte, 9)}
	succeed(s, c, coord.CreateOp("/e", nil, coord.Ephemeral))
	if k.choose(2) == 1 {
		edit(s, kvstore.Write{Key: record.Key, Delete: true})
		require.Empty(s, succeed(s, c, coord.ChildrenOp("/"))[0].Children)
	}
	edit(s, record)
	require.NoError(s, c.Close())
	require.Len(s, s.Nodes(), 1)
	require.Empty(s, s.Sessions())
}
