package coordtest

import (
	"time"

	"github.com/paddock/paddock/coord"
)

// sizeLimit is the default of jute.maxbuffer.
const sizeLimit = 1<<20 - 1

var errorCases = []testCase{
	{"RefusalNamesTheOperationAndThePath", func(t *trial) {
		c := t.client("c")
		t.create(c, "/n", "")
		t.create(c, "/n/e", "", coord.Ephemeral)
		for want, ops := range map[error][]coord.Op{
			coord.ErrNoNode: {
				coord.GetOp("/x"), coord.ChildrenOp("/x"), coord.GetACLOp("/x"), coord.CreateOp("/x/y", nil),
				coord.SetOp("/x", nil, 0), coord.DeleteOp("/x", 0), coord.SetACLOp("/x", world(coord.PermAll), 0),
			},
			coord.ErrNodeExists:      {coord.CreateOp("/n", nil), coord.CreateOp("/n/e", nil, coord.Ephemeral)},
			coord.ErrBadVersion:      {coord.SetOp("/n", nil, 1), coord.SetOp("/n", nil, -2), coord.DeleteOp("/n/e", 1)},
			coord.ErrNotEmpty:        {coord.DeleteOp("/n", 0)},
			coord.ErrEphemeralParent: {coord.CreateOp("/n/e/x", nil)},
		} {
			for i, r := range c.Batch(t.ctx, ops...) {
				if ops[i].Kind == coord.OpSetACL && !t.has(AccessLists) {
					continue
				}
				t.notDone(r.Err, want)
				t.names(r.Err, ops[i].Kind, ops[i].Path)
				t.Zero(r.Stat)
			}
		}
		t.Zero(t.stat(c, "/n").Version)
	}},
	{"FirstFailedCheckWins", func(t *trial) {
		t.need(AccessLists)
		c := t.administrator("c")
		unknown := []coord.ACL{{Perms: coord.PermAll, Scheme: "unknown", ID: "x"}}
		t.create(c, "/open", "")
		t.create(c, "/open/x", "")
		t.create(c, "/shut", "")
		t.create(c, "/shut/x", "")
		t.do(c, coord.SetACLOp("/shut", world(0), anyVersion))
		t.create(c, "/ephemeral", "", coord.Ephemeral, coord.NodeACL(world(coord.PermRead)...))

		t.refuses(c, coord.CreateOp("/absent/x", nil, coord.NodeACL(unknown...)), coord.ErrInvalidACL)
		t.refuses(c, coord.CreateOp("/shut/x", nil), coord.ErrNoAuth)
		t.refuses(c, coord.CreateOp("/ephemeral/x", nil), coord.ErrNoAuth)
		t.refuses(c, coord.DeleteOp("/shut/absent", 7), coord.ErrNoAuth)
		t.refuses(c, coord.DeleteOp("/open", 7), coord.ErrBadVersion)
		t.refuses(c, coord.SetOp("/shut", nil, 7), coord.ErrNoAuth)
		t.refuses(c, coord.MultiOp(coord.CheckOp("/shut", 7)), coord.ErrNoAuth)
		t.refuses(c, coord.SetACLOp("/absent", unknown, 7), coord.ErrInvalidACL)
		t.refuses(c, coord.SetACLOp("/shut", world(coord.PermAll), 7), coord.ErrNoAuth)
	}},
	{"InvalidPathLeavesTheConnectionUp", func(t *trial) {
		c := t.client("c")
		for _, path := range []string{"", "a", "/a/", "//", "/a//b", "/.", "/a/../b", "/\x00", "/\n", "/\u0085", "/\ue000", "/😀", "/\xff"} {
			for _, op := range []coord.Op{
				coord.CreateOp(path, nil), coord.GetOp(path), coord.ExistsOp(path), coord.ChildrenOp(path), coord.GetACLOp(path),
				coord.SetOp(path, nil, 0), coord.DeleteOp(path, 0), coord.MultiOp(coord.CheckOp(path, 0)),
			} {
				t.refuses(c, op, coord.ErrInvalid)
			}
		}
		t.Empty(t.children(c, "/"))
		t.Zero(c.Stats())
	}},
	{"InvalidRequestLeavesTheConnectionUp", func(t *trial) {
		c := t.client("c")
		for _, op := range []coord.Op{
			{},
			coord.CreateOp("/n", nil, coord.Container, coord.Ephemeral),
			coord.CreateOp("/n", nil, coord.Container, coord.Sequential),
			coord.CreateOp("/n", nil, coord.TTL(time.Hour), coord.Ephemeral),
			coord.CreateOp("/n", nil, coord.TTL(-time.Second)),
			coord.CheckOp("/", 0),
			coord.SetOp("/", nil, 0).Watched(),
			coord.MultiOp(coord.GetOp("/")),
			coord.MultiOp(coord.MultiOp()),
			coord.MultiOp(coord.CreateOp("/n", nil, coord.TTL(time.Hour))),
		} {
			t.refuses(c, op, coord.ErrInvalid)
		}
		t.Empty(t.children(c, "/"))
		t.Zero(c.Stats())
	}},
	{"SizeLimitIsExactAndLeavesTheConnectionUp", func(t *trial) {
		c := t.client("c")
		room := sizeLimit - len(t.root()+"/n")
		create, set := room-47, room-20
		t.refuses(c, coord.CreateOp("/n", make([]byte, create+1)), coord.ErrTooLarge)
		t.do(c, coord.CreateOp("/n", make([]byte, create)))
		t.refuses(c, coord.SetOp("/n", make([]byte, set+1), 0), coord.ErrTooLarge)
		t.do(c, coord.SetOp("/n", make([]byte, set), 0))
		half := coord.SetOp("/n", make([]byte, sizeLimit/2), anyVersion)
		t.refuses(c, coord.MultiOp(half, half), coord.ErrTooLarge)
		t.Equal(set, len(t.data(c, "/n")))
		t.Zero(c.Stats())
	}},
	{"RequestPastTheServersLimitCostsOnlyTheConnection", func(t *trial) {
		c := t.client("c", coord.WithMaxRequestSize(8*sizeLimit))
		states := t.states(c)
		t.create(c, "/n", "kept", coord.Ephemeral)
		_, err := c.Set(t.ctx, "/n", make([]byte, sizeLimit-len(t.root()+"/n")-19), anyVersion)
		if err == nil { // These servers take more than ZooKeeper, and must then refuse in so many words.
			t.set(c, "/n", "kept")
			t.refuses(c, coord.SetOp("/n", make([]byte, 7*sizeLimit), anyVersion), coord.ErrTooLarge)
			t.Equal("kept", t.data(c, "/n"))
			return
		}
		t.ErrorIs(err, coord.ErrUnknownOutcome)
		states(coord.Disconnected, coord.Reconnected)
		t.Equal("kept", t.data(c, "/n"))
	}},
}
