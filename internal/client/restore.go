package client

import (
	"errors"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/fifo"
)

// restoreWatches starts to set the watches again on a new connection. A few are
// read anew and compared by zxid, which also shows a node that was deleted and
// recreated meanwhile. Many are set in bulk, where that shows as a change.
// Nothing shows a node that came and went, so a watch on an absent one is woken.
// So is one that must not miss a write before a deletion: see package handover.
func (c *Client) restoreWatches() {
	t := &c.watches
	t.restores, t.persistent, t.streamsUnset = nil, map[string]bool{}, len(t.streams) > 0
	for _, w := range t.all() {
		if w.unrestorable {
			c.fire(w.key, recheckUnrestorable)
		}
	}
	for _, w := range t.all() {
		if t.byKey[w.key][0] == w {
			t.restores = append(t.restores, w.key)
		}
	}
}

func recheckUnrestorable(w *watcher) coord.EventType {
	if w.unrestorable {
		return coord.EventRecheck
	}
	return 0
}

// sendRestores sends what fits, and reports whether every watch is on its way. They
// go before any request, so that no caller reads newer data before the event for it.
func (c *Client) sendRestores(now time.Duration) bool {
	t, w := &c.watches, &c.window
	if len(t.restores) > 2*c.cfg.MaxInFlight && !c.link.cannotRewatch {
		c.link.cannotRewatch = !t.rewatch(c.link.conn)
	}
	for w.inFlight < c.cfg.MaxInFlight && len(t.restores) > 0 {
		if op := t.nextRestore(); op != nil {
			w.inFlight++
			c.send(pending{kind: sentRestore, op: op, sentAt: now})
		}
	}
	if len(t.restores) == 0 && t.streamsUnset {
		c.restoreStreams(now) // Last, since a one-shot watch can replace a persistent one.
	}
	return len(t.restores) == 0
}

// rewatch sets all the one-shot watches in one request, if conn can. It asks for
// changes since the latest write that any watcher saw: every other watch was set,
// and had not fired, when that one's read was answered.
func (t *watchTable) rewatch(conn Conn) bool {
	var (
		since          int64
		data, children []string
	)
	for _, key := range t.restores {
		for _, w := range t.byKey[key] {
			since = max(since, w.seen)
		}
		switch {
		case len(t.byKey[key]) == 0:
		case key.children:
			children = append(children, key.path)
		default:
			data = append(data, key.path)
		}
	}
	if !conn.Rewatch(since, data, children) {
		return false
	}
	t.restores = nil
	return true
}

func (t *watchTable) nextRestore() *coord.Op {
	for len(t.restores) > 0 {
		key := fifo.Pop(&t.restores)
		if len(t.byKey[key]) == 0 {
			continue
		}
		// A get, because an exists would leave a watch on a node that is gone for good.
		op := coord.GetOp(key.path).Watched()
		if key.children {
			op.Kind = coord.OpChildren
		}
		return &op
	}
	return nil
}

// restored fires the watchers that the new read shows to have missed a change.
func (c *Client) restored(op *coord.Op, r *coord.Result) {
	key := keyOf(op)
	c.fire(key, func(w *watcher) coord.EventType {
		switch {
		case r.Err != nil && !errors.Is(r.Err, coord.ErrNoNode):
			return coord.EventRecheck
		case r.Err != nil || r.Stat.Czxid != w.czxid:
			return coord.EventDeleted
		case key.seen(&r.Stat) == w.seen:
			return 0
		case key.children:
			return coord.EventChildrenChanged
		}
		return coord.EventDataChanged
	})
}
