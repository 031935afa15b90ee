package coordtest

import "github.com/paddock/paddock/coord"

var statCases = []testCase{
	{"CreateStartsEveryField", func(t *trial) {
		c := t.client("c")
		t.create(c, "/n", "four")
		got := t.stat(c, "/n")
		t.Greater(got.Czxid, t.stat(c, "/").Czxid)
		t.Positive(got.Ctime.UnixMilli())
		t.Equal(coord.Stat{Czxid: got.Czxid, Mzxid: got.Czxid, Pzxid: got.Czxid, Ctime: got.Ctime, Mtime: got.Ctime, DataLength: 4}, got)
	}},
	{"EveryReadReturnsTheSameStat", func(t *trial) {
		c := t.client("c")
		t.create(c, "/n", "")
		t.create(c, "/n/x", "")
		want := t.set(c, "/n", "data")
		for _, op := range []coord.Op{coord.GetOp("/n"), coord.ExistsOp("/n"), coord.ChildrenOp("/n"), coord.GetACLOp("/n")} {
			t.Equal(want, t.do(c, op).Stat, op.Kind)
		}
		t.Zero(t.do(c, coord.ExistsOp("/absent")).Stat)
	}},
	{"SetCountsEvenWithEqualData", func(t *trial) {
		c := t.client("c")
		t.create(c, "/n", "same")
		want, got := t.stat(c, "/n"), t.set(c, "/n", "same")
		t.Greater(got.Mzxid, want.Mzxid)
		t.False(got.Mtime.Before(want.Mtime))
		want.Version, want.Mzxid, want.Mtime = 1, got.Mzxid, got.Mtime
		t.Equal(want, got)
	}},
	{"ParentCountsOnlyChildrenThatComeAndGo", func(t *trial) {
		c := t.client("c")
		want := t.stat(c, "/")
		t.create(c, "/child", "")
		want.ChildVersion, want.NumChildren, want.Pzxid = 1, 1, t.stat(c, "/child").Czxid
		t.Equal(want, t.stat(c, "/"))

		t.set(c, "/child", "x")
		t.create(c, "/child/grandchild", "")
		t.remove(c, "/child/grandchild")
		t.Equal(want, t.stat(c, "/"))

		t.remove(c, "/child")
		got := t.stat(c, "/")
		t.Greater(got.Pzxid, want.Pzxid)
		want.ChildVersion, want.NumChildren, want.Pzxid = 2, 0, got.Pzxid
		t.Equal(want, got)
	}},
	{"SetACLCountsOnlyItsOwnVersion", func(t *trial) {
		t.need(AccessLists)
		c := t.client("c")
		t.create(c, "/n", "")
		want, open := t.set(c, "/n", "x"), []coord.ACL{coord.WorldACL(coord.PermAll)}
		t.refuses(c, coord.SetACLOp("/n", open, want.Version), coord.ErrBadVersion)
		got, err := c.SetACL(t.ctx, "/n", open, 0)
		t.NoError(err)
		want.ACLVersion = 1
		t.Equal(want, got)
	}},
	{"ZxidRisesWhenANodeIsRecreated", func(t *trial) {
		c := t.client("c")
		t.create(c, "/n", "")
		old := t.set(c, "/n", "x")
		t.remove(c, "/n")
		t.create(c, "/n", "")
		got := t.stat(c, "/n")
		t.Zero(got.Version)
		t.Greater(got.Czxid, old.Mzxid)
	}},
}
