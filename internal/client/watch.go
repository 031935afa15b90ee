package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/handover"
)

// watchKey is a watch as the server knows it: one per path and kind, however
// many callers wait on it.
type watchKey struct {
	path     string
	children bool
}

func keyOf(op *coord.Op) watchKey { return watchKey{op.Path, op.Kind == coord.OpChildren} }

// seen returns the write that last changed what the watch looks at.
func (k watchKey) seen(stat *coord.Stat) int64 {
	if k.children {
		return stat.Pzxid
	}
	return stat.Mzxid
}

type watcher struct {
	key       watchKey
	localPath string
	order     uint64
	// unrestorable means that a new read could not tell all that the watch has missed.
	unrestorable bool
	czxid, seen  int64
	events       chan coord.Event
	stop         func() bool // detaches it from its context
}

type watchTable struct {
	byKey    map[watchKey][]*watcher
	count    uint64
	restores []watchKey

	streams      map[string][]*stream
	streamsUnset bool            // on this connection
	persistent   map[string]bool // the paths on which this connection has a persistent watch
}

// all returns the watchers oldest first, since map order must not show.
func (t *watchTable) all() []*watcher {
	var all []*watcher
	for _, watchers := range t.byKey {
		all = append(all, watchers...)
	}
	slices.SortFunc(all, func(a, b *watcher) int { return cmp.Compare(a.order, b.order) })
	return all
}

// Watches returns the paths on which a caller still waits, oldest first.
// Audits use it to find leaks.
func (c *Client) Watches() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var paths []string
	for _, w := range c.watches.all() {
		paths = append(paths, w.key.path)
	}
	for _, s := range c.watches.allStreams() {
		paths = append(paths, s.path)
	}
	return paths
}

// watch registers a watcher when its read is answered. The server sends events
// and replies in one order, so it has not seen the change behind any later event.
func (c *Client) watch(call *Call, op *coord.Op, r *coord.Result) <-chan coord.Event {
	t, key := &c.watches, keyOf(op)
	t.count++
	w := &watcher{
		key: key, localPath: localPath(call.namespace, op.Path), order: t.count,
		unrestorable: op.Kind == coord.OpExists && !r.Exists || op.Kind == coord.OpGet && handover.EndAtReconnect.Agree(call.ctx),
		czxid:        r.Stat.Czxid, seen: key.seen(&r.Stat),
		events: make(chan coord.Event, 1),
	}
	if t.byKey == nil {
		t.byKey = map[watchKey][]*watcher{}
	}
	t.byKey[key] = append(t.byKey[key], w)
	w.stop = context.AfterFunc(call.ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if t.remove(w) {
			w.deliver(coord.EventRecheck)
		}
	})
	return w.events
}

func (t *watchTable) remove(w *watcher) bool {
	watchers := t.byKey[w.key]
	i := slices.Index(watchers, w)
	switch {
	case i < 0:
		return false
	case len(watchers) == 1:
		delete(t.byKey, w.key)
	default:
		t.byKey[w.key] = slices.Delete(watchers, i, i+1)
	}
	return true
}

func (w *watcher) deliver(typ coord.EventType) {
	w.events <- coord.Event{Type: typ, Path: w.localPath}
	close(w.events)
}

// fire wakes those of a key's watchers for which verdict names an event.
func (c *Client) fire(key watchKey, verdict func(*watcher) coord.EventType) {
	rest := slices.DeleteFunc(c.inEitherOrder(c.watches.byKey[key]), func(w *watcher) bool {
		typ := verdict(w)
		if typ == coord.EventRecheck {
			c.log.Debug("watch may have missed a change", "path", key.path)
		}
		if typ != 0 {
			w.stop()
			c.rt.Wake(nil, func() { w.deliver(typ) })
		}
		return typ != 0
	})
	if len(rest) == 0 {
		delete(c.watches.byKey, key)
	} else {
		c.watches.byKey[key] = rest
	}
}

// inEitherOrder may reverse watchers that are about to be woken together. Their goroutines would
// race anyway, but a simulator runs them one by one, and so has to try both orders.
func (c *Client) inEitherOrder(watchers []*watcher) []*watcher {
	if len(watchers) > 1 && c.rt.IntN(2) == 1 {
		slices.Reverse(watchers)
	}
	return watchers
}

func (c *Client) notified(e coord.Event) {
	if c.session == nil {
		return // Close has ended every watch.
	}
	rules := &c.session.rules
	rules.Requests.Notified(e)
	repeated, implied := rules.Watches.Notified(e)
	c.fireOneShots(e)
	if !repeated {
		c.feedStreams(e)
	}
	if implied.Type != 0 {
		c.fireOneShots(implied)
		c.feedStreams(implied)
	}
	c.dropUnwanted(e.Path)
}

func (c *Client) fireOneShots(e coord.Event) {
	if e.Type != coord.EventChildrenChanged {
		c.fire(watchKey{e.Path, false}, func(w *watcher) coord.EventType {
			if e.Type == coord.EventCreated && w.czxid != 0 { // A store can report a new node before the deletion of the old.
				return coord.EventDeleted
			}
			return e.Type
		})
	}
	if e.Type == coord.EventChildrenChanged || e.Type == coord.EventDeleted {
		c.fire(watchKey{e.Path, true}, func(*watcher) coord.EventType { return e.Type })
	}
}

func (c *Client) endWatches() {
	for _, w := range c.inEitherOrder(c.watches.all()) {
		c.fire(w.key, recheck)
	}
	for _, s := range c.watches.allStreams() {
		c.endStream(s)
	}
	c.watches.restores = nil
}

func recheck(*watcher) coord.EventType { return coord.EventRecheck }
