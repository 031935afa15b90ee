package linearizability_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	lin "github.com/paddock/paddock/linearizability"
)

// A script is a tree history whose answers are dictated. It starts with the
// node /old, at version 3 and with seven children come and gone.
type script struct{ *lin.Tree }

func newScript(t *testing.T) script {
	old := coord.Stat{Version: 3, ChildVersion: 14}
	tree, err := lin.NewTree(t.Context(), coord.Handler(func(_ context.Context, ops ...coord.Op) []coord.Result {
		results := make([]coord.Result, len(ops))
		for i, op := range ops {
			results[i] = coord.Result{Stat: old}
			if op.Path == "/" {
				results[i] = coord.Result{Children: []string{"old"}, Stat: coord.Stat{ChildVersion: 1, NumChildren: 1}}
			}
		}
		return results
	}))
	require.NoError(t, err)
	return script{tree}
}

type canned struct {
	coord.Coordinator
	results []coord.Result
}

func (c canned) Batch(context.Context, ...coord.Op) []coord.Result { return c.results }

// batch has a client's session, which is numbered by its initial, answered so.
func (s script) batch(client string, ops []coord.Op, results ...coord.Result) {
	for i := range results {
		if results[i].SessionID == 0 {
			results[i].SessionID = int64(client[0])
		}
	}
	s.Wrap(client, canned{results: results}).Batch(context.Background(), ops...)
}

func (s script) do(client string, op coord.Op, res coord.Result) {
	s.batch(client, []coord.Op{op}, res)
}

func (s script) refuse(client string, op coord.Op, err error) {
	s.do(client, op, coord.Result{Err: err})
}

func (s script) create(client, path string, opts ...coord.CreateOption) {
	s.do(client, coord.CreateOp(path, nil, opts...), coord.Result{Path: path})
}

func (s script) absent(client, path string) { s.do(client, coord.ExistsOp(path), coord.Result{}) }

func (s script) list(client, path string, created int32, names ...string) {
	n := int32(len(names))
	s.do(client, coord.ChildrenOp(path), coord.Result{Children: names, Stat: coord.Stat{NumChildren: n, ChildVersion: 2*created - n}})
}

// at is the answer about /x after that many of setX.
func at(version int32) coord.Result {
	return coord.Result{Stat: coord.Stat{Version: version, Czxid: 1, Pzxid: 1, Mzxid: 1 + int64(version)}}
}

var (
	setX = coord.SetOp("/x", nil, coord.AnyVersion)
	getX = coord.GetOp("/x")
)

func tellOfX(t *testing.T, stories []story[script]) {
	tell(t, func() script {
		s := newScript(t)
		s.create("z", "/x")
		return s
	}, stories)
}

func TestTreeOrder(t *testing.T) {
	tellOfX(t, []story[script]{
		{"reads lag", "", func(s script) {
			s.do("a", setX, at(1))
			s.do("a", setX, at(2))
			s.do("b", getX, at(2))
			s.absent("c", "/x")
			s.do("c", getX, at(1))
		}},
		{"an unknown write of an old session lands late", "", func(s script) {
			s.do("a", setX, coord.Result{Err: errUnknown, SessionID: 1})
			s.do("a", setX, at(1))
			s.do("a", getX, at(2))
		}},
		{"unknown writes of old sessions land out of order", "", func(s script) {
			s.batch("a", []coord.Op{getX, getX}, at(0), at(0))
			s.do("a", coord.SetOp("/x", nil, 1), coord.Result{Err: errUnknown, SessionID: 1})
			s.do("a", coord.SetOp("/x", nil, 0), coord.Result{Err: errUnknown, SessionID: 2})
			s.do("a", setX, at(3))
		}},
		{"a read is sent again after a later write of its batch", "", func(s script) {
			s.batch("a", []coord.Op{getX, setX, getX}, at(1), coord.Result{Err: errUnknown}, coord.Result{Err: coord.ErrAborted})
		}},
		{"errors that say nothing of the tree", "", func(s script) {
			s.refuse("a", setX, coord.ErrNoAuth)
			s.refuse("a", coord.CreateOp("x", nil), coord.ErrInvalid)
			s.do("a", setX, at(1))
		}},
		{"a read goes backwards", "b: get /x → nil v0", func(s script) {
			s.do("a", setX, at(1))
			s.do("b", getX, at(1))
			s.do("b", getX, at(0))
		}},
		{"a read goes backwards across nodes", "b: exists /x → no", func(s script) {
			s.create("a", "/y")
			s.do("b", coord.GetOp("/y"), coord.Result{})
			s.absent("b", "/x")
		}},
		{"a client misses its own write", "a: get /x", func(s script) {
			s.do("a", setX, at(1))
			s.do("a", getX, at(0))
		}},
		{"a read sees the future", "b: get /x", func(s script) {
			s.do("b", getX, at(1))
			s.do("a", setX, at(1))
		}},
		{"a write is refused on stale grounds", "the node exists", func(s script) {
			s.refuse("a", setX, coord.ErrNoNode)
		}},
		{"a write is applied twice", "that is not the version", func(s script) {
			s.do("a", setX, at(2))
		}},
		{"an unknown write lands after the read that settled it", "a: get /x → nil v1", func(s script) {
			s.refuse("a", setX, errUnknown)
			s.do("a", getX, at(0))
			s.do("a", getX, at(1))
		}},
		{"a batch's writes swap", "cannot explain: a: set", func(s script) {
			s.batch("a", []coord.Op{setX, setX}, at(2), at(1))
		}},
		{"a batch's read misses its write", "cannot explain: a: get", func(s script) {
			s.batch("a", []coord.Op{setX, getX}, at(1), at(0))
		}},
		{"a batch's read sees a later write", "cannot explain: a: get", func(s script) {
			s.batch("a", []coord.Op{getX, setX}, at(1), at(1))
		}},
		{"a zxid is used again", "zxid is not above", func(s script) {
			s.do("a", setX, at(1))
			again := at(1)
			again.Stat.Version++
			s.do("b", setX, again)
		}},
		{"a child comes with no new pzxid", "Pzxid and ChildVersion", func(s script) {
			res := at(0)
			s.do("a", getX, res)
			s.create("a", "/x/c")
			res.Stat.ChildVersion, res.Stat.NumChildren = 1, 1
			s.do("a", getX, res)
		}},
	})
}

func TestTreeWrites(t *testing.T) {
	pair := coord.MultiOp(coord.CreateOp("/y", nil), coord.DeleteOp("/x", 5))
	refused := coord.Result{Err: coord.ErrBadVersion, Results: []coord.Result{{Err: coord.ErrAborted}, {Err: coord.ErrBadVersion}}}
	next := func(s script, prefix, name string) {
		s.do("a", coord.CreateOp(prefix, nil, coord.Sequential), coord.Result{Path: name})
	}
	tellOfX(t, []story[script]{
		{"numbers go on from before", "", func(s script) {
			next(s, "/old/", "/old/0000000007")
			s.refuse("a", coord.CreateOp("/old/lost", nil, coord.Sequential), errUnknown)
			next(s, "/old/n", "/old/n0000000009")
			s.refuse("a", coord.DeleteOp("/old", 3), coord.ErrNotEmpty)
		}},
		{"a refused multi changes nothing", "", func(s script) {
			s.do("a", pair, refused)
			s.absent("a", "/y")
		}},
		{"a deeper namespace", "", func(s script) {
			made := canned{results: []coord.Result{{Path: "/0000000000"}}}
			_, _ = s.WrapUnder("a", "x/", made).Create(t.Context(), "/", nil, coord.Sequential)
			gone := canned{results: []coord.Result{{Children: []string{"0000000000"}, Stat: coord.Stat{ChildVersion: 1, NumChildren: 1}}}}
			_, _, _ = s.WrapUnder("a", "/x", gone).Children(t.Context(), "/")
			s.list("b", "/x", 1, "0000000000")
		}},
		{"the caller reuses its buffers", "", func(s script) {
			data, got := []byte("1"), []byte("1")
			s.do("a", coord.CreateOp("/y", data), coord.Result{Path: "/y"})
			s.do("a", coord.GetOp("/y"), coord.Result{Data: got, Stat: coord.Stat{DataLength: 1}})
			data[0], got[0] = '2', '3'
		}},
		{"a number is skipped", "not the name that is due", func(s script) {
			next(s, "/x/n", "/x/n0000000001")
		}},
		{"a node is made twice", "node already exists", func(s script) { s.create("a", "/x") }},
		{"a stale version wins", "version does not match", func(s script) {
			s.do("a", coord.DeleteOp("/old", 2), coord.Result{})
		}},
		{"nil data turns empty", "that is not the data", func(s script) {
			s.do("z", getX, coord.Result{Data: []byte{}})
		}},
		{"a refused multi leaves its mark", "a: get /y", func(s script) {
			s.do("a", pair, refused)
			s.do("a", coord.GetOp("/y"), coord.Result{})
		}},
		{"half an unknown multi lands", "cannot explain: a: get /x", func(s script) {
			s.refuse("a", coord.MultiOp(coord.CreateOp("/y", nil), setX), errUnknown)
			s.do("a", coord.GetOp("/y"), coord.Result{})
			s.do("a", getX, at(0))
		}},
	})
}

func TestTreeVanishing(t *testing.T) {
	tellOfX(t, []story[script]{
		{"a session ends, and its container is swept", "", func(s script) {
			s.create("b", "/x/box", coord.Container)
			s.create("a", "/x/box/e", coord.Ephemeral)
			s.list("b", "/x/box", 1, "e")
			s.create("b", "/x/box")
			s.list("c", "/x/box", 1)
		}},
		{"thirty idle sessions end one by one", "", func(s script) {
			var names []string
			for i := range 30 {
				names = append(names, string(rune('A'+i)))
				s.create(names[i], "/x/"+names[i], coord.Ephemeral)
			}
			for i := range 31 {
				s.list("z", "/x", 30, names[i:]...)
			}
		}},
		{"TTL nodes and old nodes go", "", func(s script) {
			s.create("a", "/ttl", coord.TTL(1))
			s.absent("a", "/ttl")
			s.absent("a", "/old")
		}},
		{"a plain node goes", "z: exists /x → no", func(s script) { s.absent("z", "/x") }},
		{"an unused container goes", "exists /box", func(s script) {
			s.create("a", "/box", coord.Container)
			s.absent("a", "/box")
		}},
		{"a container goes with a child", "exists /box", func(s script) {
			s.create("a", "/box", coord.Container)
			s.create("a", "/box/c")
			s.absent("a", "/box")
		}},
		{"a live session's node goes", "b: create /e", func(s script) {
			s.create("a", "/e", coord.Ephemeral)
			s.create("b", "/e", coord.Ephemeral)
			s.do("a", setX, at(1))
		}},
		{"only some of a session's nodes go", "z: children /x", func(s script) {
			s.create("a", "/x/1", coord.Ephemeral)
			s.create("a", "/x/2", coord.Ephemeral)
			s.list("z", "/x", 2, "2")
		}},
		{"a node comes back", `z: children /x → ["e"]`, func(s script) {
			s.create("a", "/x/e", coord.Ephemeral)
			s.list("z", "/x", 1)
			s.list("z", "/x", 1, "e")
		}},
		{"a node has the wrong owner", "not the owner", func(s script) {
			s.create("a", "/e", coord.Ephemeral)
			s.do("a", coord.GetOp("/e"), coord.Result{Stat: coord.Stat{EphemeralOwner: 'b'}})
		}},
	})
}

func TestNewTreeReportsWhatItCannotRead(t *testing.T) {
	_, err := lin.NewTree(t.Context(), coord.Handler(func(_ context.Context, ops ...coord.Op) []coord.Result {
		if ops[0].Kind == coord.OpSync {
			return []coord.Result{{}}
		}
		return []coord.Result{{Err: coord.ErrNoAuth}, {}}
	}))
	require.ErrorIs(t, err, coord.ErrNoAuth)
}

// Each lost create is seen not to have applied, yet might land later. Trying
// them all again for the last answers would give no verdict.
func TestTreeLeavesOldDoubtsBehind(t *testing.T) {
	s := newScript(t)
	s.create("z", "/x")
	const lost = 40
	for i := range int32(lost) {
		s.do("a", coord.CreateOp(fmt.Sprint("/n", i), nil), coord.Result{Err: errUnknown, SessionID: int64(i) + 1})
		s.do("a", setX, at(i+1))
		s.absent("a", fmt.Sprint("/n", i))
	}
	s.refuse("b", setX, errUnknown)
	s.do("a", setX, at(lost+2))
	s.list("a", "/", 2, "old", "x")
	require.NoError(t, s.Check(patience).Err())
}
