package coordtest

import (
	"context"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
)

func (t *trial) watch(c coord.Tree, read coord.Op) <-chan coord.Event {
	t.Helper()
	t.catchUp(c)
	return t.do(c, read.Watched()).Watch
}

// fires demands exactly one event, and then a closed channel.
func (t *trial) fires(watch <-chan coord.Event, want coord.EventType, path string) {
	t.Helper()
	t.Equal(coord.Event{Type: want, Path: path}, receive(t, "the event "+want.String(), watch))
	t.Zero(receive(t, "the watch's channel to close", watch))
}

// quiet demands that no write so far has fired the watches. The contract lets
// a watch fire for nothing, but on a steady connection that would mean polling.
func (t *trial) quiet(c coord.Tree, watches ...<-chan coord.Event) {
	t.Helper()
	t.catchUp(c)
	for _, watch := range watches {
		select {
		case e := <-watch:
			t.Fatalf("unexpected event %v", e)
		default:
		}
	}
}

// Clause 4: a watch is never lost silently.
var watchCases = []testCase{
	{"EachKindFiresOnItsOwnChanges", func(t *trial) {
		c, writer := t.client("c"), t.client("writer")
		_, _, exists, err := c.ExistsW(t.ctx, "/n")
		t.NoError(err)
		t.create(writer, "/n", "")
		t.fires(exists, coord.EventCreated, "/n")

		exists = t.watch(c, coord.ExistsOp("/n"))
		_, _, get, err := c.GetW(t.ctx, "/n")
		t.NoError(err)
		_, _, children, err := c.ChildrenW(t.ctx, "/n")
		t.NoError(err)
		if t.has(AccessLists) {
			t.do(writer, coord.SetACLOp("/n", world(coord.PermAll), anyVersion))
		}
		t.quiet(c, exists, get, children)
		t.create(writer, "/n/x", "")
		t.fires(children, coord.EventChildrenChanged, "/n")

		children = t.watch(c, coord.ChildrenOp("/n"))
		t.set(writer, "/n/x", "")
		t.quiet(c, exists, get, children)
		t.set(writer, "/n", "")
		t.fires(exists, coord.EventDataChanged, "/n")
		t.fires(get, coord.EventDataChanged, "/n")
		t.quiet(c, children)
		t.remove(writer, "/n/x")
		t.fires(children, coord.EventChildrenChanged, "/n")
	}},
	{"DeleteFiresEveryKind", func(t *trial) {
		c, owner := t.client("c"), t.client("owner")
		t.create(owner, "/n", "", coord.Ephemeral)
		parent := t.watch(c, coord.ChildrenOp("/"))
		var watches []<-chan coord.Event
		for _, read := range []coord.Op{coord.GetOp("/n"), coord.GetOp("/n"), coord.ExistsOp("/n"), coord.ChildrenOp("/n")} {
			watches = append(watches, t.watch(c, read))
		}
		t.NoError(owner.Close())
		for _, watch := range watches {
			t.fires(watch, coord.EventDeleted, "/n")
		}
		t.fires(parent, coord.EventChildrenChanged, "/")
	}},
	{"FailedReadSetsNone", func(t *trial) {
		for _, r := range t.client("c").Batch(t.ctx, coord.GetOp("/n").Watched(), coord.ChildrenOp("/n").Watched()) {
			t.ErrorIs(r.Err, coord.ErrNoNode)
			t.Nil(r.Watch)
		}
	}},
	{"EventComesBeforeTheNewData", func(t *trial) {
		c, writer := t.client("c"), t.client("writer")
		for range 10 {
			watch := t.watch(c, coord.GetOp("/"))
			version := t.set(writer, "/", "").Version
			t.until("the write shows", func() bool { return t.do(c, coord.GetOp("/")).Stat.Version == version })
			t.Len(watch, 1)
		}
	}},
	{"CancellingOneLeavesTheOthers", func(t *trial) {
		c := t.client("c")
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		_, _, cancelled, err := c.GetW(ctx, "/")
		t.NoError(err)
		kept := t.watch(c, coord.GetOp("/"))
		cancel()
		t.fires(cancelled, coord.EventRecheck, "/")
		t.set(c, "/", "")
		t.fires(kept, coord.EventDataChanged, "/")
	}},
	{"SurvivesAReconnect", func(t *trial) {
		c, writer := t.client("c"), t.client("writer")
		states := t.states(c)
		get, children := t.watch(c, coord.GetOp("/")), t.watch(c, coord.ChildrenOp("/"))
		t.inject(fault.DropConnection(c.name))
		states(coord.Disconnected, coord.Reconnected)
		t.quiet(c, get, children)
		t.set(writer, "/", "")
		t.create(writer, "/n", "")
		t.fires(get, coord.EventDataChanged, "/")
		t.fires(children, coord.EventChildrenChanged, "/")
	}},
	{"ChangeWhileDisconnectedIsReported", func(t *trial) {
		c, writer := t.client("c"), t.client("writer")
		for _, path := range []string{"/set", "/deleted", "/recreated", "/parent"} {
			t.create(c, path, "")
		}
		set, deleted := t.watch(c, coord.GetOp("/set")), t.watch(c, coord.GetOp("/deleted"))
		recreated, parent := t.watch(c, coord.GetOp("/recreated")), t.watch(c, coord.ChildrenOp("/parent"))
		fleeting := t.watch(c, coord.ExistsOp("/parent/fleeting"))
		t.cutOff(c)
		t.set(writer, "/set", "")
		t.remove(writer, "/deleted")
		t.remove(writer, "/recreated")
		t.create(writer, "/recreated", "")
		t.create(writer, "/parent/fleeting", "")
		t.remove(writer, "/parent/fleeting")
		t.inject(fault.HealClient(c.name))
		t.fires(set, coord.EventDataChanged, "/set")
		t.fires(deleted, coord.EventDeleted, "/deleted")
		t.fires(recreated, coord.EventDeleted, "/recreated")
		t.fires(parent, coord.EventChildrenChanged, "/parent")
		t.fires(fleeting, coord.EventRecheck, "/parent/fleeting")
	}},
	{"EndsWithItsSession", func(t *trial) {
		c := t.client("c")
		watch := t.watch(c, coord.GetOp("/"))
		t.expire(c)
		t.fires(watch, coord.EventRecheck, "/")
		watch = t.watch(c, coord.ChildrenOp("/"))
		t.NoError(c.Close())
		t.fires(watch, coord.EventRecheck, "/")
	}},
}
