package ensemble

import (
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/simbackend/internal/tree"
)

// Nodes is the committed tree, as a test or a report looks at it.
type Nodes interface {
	Inspect(path string) (data []byte, stat coord.Stat, acl []coord.ACL, ok bool)
	Has(path string) bool
	Paths() []string
	Ephemerals(session int64) []string
}

// Nodes returns the servers' tree, or the one that a store's keys stand for.
func (w *World) Nodes() Nodes {
	if w.store == nil {
		return w.Tree
	}
	return storeNodes{w.direct()}
}

// direct returns the tree of a store, with no client and no network in between.
func (w *World) direct() kvtree.Direct {
	return kvtree.Direct{WallClock: w.wallClock, Txn: func(txn *kvstore.Txn) (*kvstore.Result, error) { return w.runOnStore(txn), nil }}
}

type storeNodes struct{ kvtree.Direct }

func (n storeNodes) Inspect(path string) ([]byte, coord.Stat, []coord.ACL, bool) {
	data, stat, ok := n.Peek(path)
	return data, stat, []coord.ACL{coord.WorldACL(coord.PermAll)}, ok
}

func (n storeNodes) Has(path string) bool {
	_, _, ok := n.Peek(path)
	return ok
}

// writeDirectly applies a request without a client.
func (w *World) writeDirectly(op *coord.Op) (r coord.Result) {
	if w.store != nil {
		r = w.direct().Do(*op)
	} else {
		w.zxid++
		w.Tree.Write(tree.Txn{Zxid: w.zxid, Time: w.wallClock()}, op, &r)
	}
	w.replicate()
	return r
}

type storeSession struct {
	id      int64
	client  *Client
	timeout time.Duration
}

// NoteSession tells the world of a session that a client has opened on the store.
func (w *World) NoteSession(c *Conn, id int64, timeout time.Duration) {
	w.store.sessions = append(w.store.sessions, storeSession{id, c.Client, timeout})
	if w.Narrator != nil {
		w.Narrator.Served(c, &Message{Kind: Connect, Hello: &Hello{}}, &Message{Kind: Connect, Hello: &Hello{SessionID: id}})
	}
}

// NoteReply tells the narrator of the answer to a request on the store.
func (w *World) NoteReply(c *Conn, op *coord.Op, r *coord.Result) {
	if w.Narrator != nil {
		w.Narrator.Served(c, &Message{Kind: Request, Op: op}, &Message{Kind: Request, Result: r})
	}
}

// storeSessions returns the sessions whose records exist, oldest first.
func (w *World) storeSessions() []storeSession {
	live := w.direct().Sessions()
	return slices.DeleteFunc(slices.Clone(w.store.sessions), func(s storeSession) bool { return !slices.Contains(live, s.id) })
}

// expireOnStore ends a client's sessions now, or as soon as there is a quorum.
func (w *World) expireOnStore(sessions []storeSession) {
	if !w.hasQuorum(w.leader) {
		w.NewTimer(func() { w.expireOnStore(sessions) }).Set(w.now + w.Tick)
		return
	}
	for _, s := range sessions {
		w.note("an operator ends the session of %q", s.client.Name)
		assert(w.direct().EndSession(s.id) == nil, "a session cannot be ended")
	}
	w.replicate()
}

// EditStore runs a transaction as an operator's own tools would, whatever that does to the tree.
func (w *World) EditStore(txn *kvstore.Txn) *kvstore.Result {
	r := w.runOnStore(txn)
	if len(txn.Writes) > 0 {
		w.replicate()
	}
	return r
}
