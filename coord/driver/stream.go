package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/paddock/paddock/coord"
)

// streamBuffer is how far a reader may fall behind before it misses events.
const streamBuffer = 1024

// A stream is one caller's persistent watch.
//
// Before ZooKeeper 3.9 a connection has one mode of watch on a path, and each
// replaces the last. So the client keeps only the widest on the server, and
// derives from its events what the narrower ones would have said.
type stream struct {
	path      string
	namespace string
	recursive bool
	order     uint64
	stop      func() bool // detaches it from its context

	mu      sync.Mutex // a Runtime may run a Wake after the stream's context has ended
	events  chan coord.Event
	missing bool // the last event in the channel is a recheck
	closed  bool
}

// put drops an event that comes while a recheck is unread: the reader has yet
// to look, and will see the change then.
func (s *stream) put(e coord.Event, last bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	if len(s.events) == cap(s.events)-1 {
		e = s.recheck()
	}
	if !s.missing || len(s.events) == 0 {
		s.missing = e.Type == coord.EventRecheck
		s.events <- coord.Event{Type: e.Type, Path: localPath(s.namespace, e.Path)}
	}
	if s.closed = last; last {
		close(s.events)
	}
}

func (s *stream) recheck() coord.Event { return coord.Event{Type: coord.EventRecheck, Path: s.path} }

func (t *watchTable) allStreams() []*stream {
	var all []*stream
	for _, streams := range t.streams {
		all = append(all, streams...)
	}
	slices.SortFunc(all, func(a, b *stream) int { return cmp.Compare(a.order, b.order) })
	return all
}

// openStream registers a stream when its request is answered.
func (c *Client) openStream(call *Call, op *coord.Op) <-chan coord.Event {
	t := &c.watches
	t.count++
	s := &stream{
		path: op.Path, namespace: call.namespace, recursive: op.Recursive, order: t.count,
		events: make(chan coord.Event, streamBuffer),
	}
	if t.streams == nil {
		t.streams = map[string][]*stream{}
	}
	t.streams[s.path] = append(t.streams[s.path], s)
	s.stop = context.AfterFunc(call.ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		t.removeStream(s)
		s.put(s.recheck(), true)
	})
	return s.events
}

func (t *watchTable) removeStream(s *stream) {
	if t.streams[s.path] = slices.DeleteFunc(t.streams[s.path], func(o *stream) bool { return o == s }); len(t.streams[s.path]) == 0 {
		delete(t.streams, s.path)
	}
}

func (c *Client) endStream(s *stream) {
	s.stop()
	c.watches.removeStream(s)
	c.rt.Wake(func() { s.put(s.recheck(), true) })
}

// forWire returns a watched request as the server must see it, if it is not to
// narrow a persistent watch on the same path.
func (t *watchTable) forWire(op *coord.Op) *coord.Op {
	recursive, standing := t.standing[op.Path]
	if op.Kind == coord.OpWatch {
		if t.standing == nil {
			t.standing = map[string]bool{}
		}
		t.standing[op.Path] = recursive || op.Recursive
	}
	// A server keeps watches on children apart, and a recursive watch has no use for
	// its place there. Nor could its events stand in: they leave out unreadable children.
	if !standing || (t.confirmed[op.Path] && op.Kind == coord.OpChildren) {
		return op
	}
	wire := *op
	wire.Watch, wire.Recursive = op.Kind == coord.OpWatch, op.Kind == coord.OpWatch && t.standing[op.Path]
	return &wire
}

// restoreStreams goes outside the window: the requests are small, and callers
// must not wait for thousands of them.
func (c *Client) restoreStreams(now time.Duration) {
	t := &c.watches
	t.streamsUnset = false
	for _, s := range t.allStreams() {
		if streams := t.streams[s.path]; streams[0] == s {
			op := coord.WatchOp(s.path)
			op.Recursive = slices.ContainsFunc(streams, func(s *stream) bool { return s.recursive })
			c.send(pending{kind: sentStream, op: &op, sentAt: now})
		}
	}
}

// streamSet follows the answer to a request that adds a persistent watch.
func (c *Client) streamSet(p pending, err error) {
	t, at := &c.watches, p.op.Path
	if err != nil {
		c.streamRefused(p, err)
		return
	}
	if t.confirmed == nil {
		t.confirmed = map[string]bool{}
	}
	t.confirmed[at] = p.recursive
	if key := (watchKey{at, true}); p.recursive && len(t.byKey[key]) > 0 {
		t.restores = append(t.restores, key) // It may have been replaced.
	}
	if p.kind == sentStream {
		for _, s := range t.streams[at] {
			c.rt.Wake(func() { s.put(s.recheck(), false) }) // Servers do not say what it missed.
		}
	}
}

// checkCover follows a watched read that counted on a persistent watch.
func (c *Client) checkCover(key watchKey) {
	switch recursive, confirmed := c.watches.confirmed[key.path]; {
	case !confirmed:
		c.fire(key, recheck)
	case recursive && key.children:
		c.watches.restores = append(c.watches.restores, key)
	}
}

// streamRefused falls back on the persistent watch that the server already has, if any.
func (c *Client) streamRefused(p pending, err error) {
	t, at := &c.watches, p.op.Path
	if p.kind == sentStream && !errors.Is(err, coord.ErrNoAuth) && !errors.Is(err, errors.ErrUnsupported) {
		c.lost(fmt.Errorf("restoring watches: %w", err)) // The next connection tries again.
		return
	}
	recursive, confirmed := t.confirmed[at]
	switch {
	case slices.ContainsFunc(c.window.sent, func(p pending) bool { return p.op.Kind == coord.OpWatch && p.op.Watch && p.op.Path == at }):
		// That one's answer settles what stands.
	case confirmed:
		t.standing[at] = recursive
	default:
		delete(t.standing, at)
	}
	// Whoever counted on this watch must not wait in vain.
	c.fire(watchKey{at, false}, recheck)
	c.fire(watchKey{at, true}, recheck)
	if !confirmed {
		for _, s := range slices.Clone(t.streams[at]) {
			c.endStream(s)
		}
	}
}

// feedStreams passes an event to the persistent watches on its node and above.
func (c *Client) feedStreams(e coord.Event) {
	t := &c.watches
	for at, depth := e.Path, 0; ; at, depth = path.Dir(at), depth+1 {
		if recursive, standing := t.standing[at]; standing && (recursive || depth == 0) {
			c.feed(at, e, func(s *stream) bool {
				if e.Type == coord.EventChildrenChanged {
					// Beside a recursive watch it is a one-shot's, and has been derived already.
					return depth == 0 && !t.confirmed[at] && !s.recursive
				}
				return s.recursive || depth == 0
			})
			if depth == 1 && (e.Type == coord.EventCreated || e.Type == coord.EventDeleted) {
				derived := coord.Event{Type: coord.EventChildrenChanged, Path: at}
				c.fireOneShots(derived)
				c.feed(at, derived, func(s *stream) bool { return !s.recursive })
			}
			c.dropIfUnwanted(at)
		}
		if len(at) <= 1 {
			return
		}
	}
}

func (c *Client) feed(at string, e coord.Event, wants func(*stream) bool) {
	for _, s := range c.watches.streams[at] {
		if wants(s) {
			c.rt.Wake(func() { s.put(e, false) })
		}
	}
}

// dropIfUnwanted removes a persistent watch from the server at the first event
// that nobody waits for. Until then it costs what an abandoned one-shot does.
func (c *Client) dropIfUnwanted(at string) {
	t := &c.watches
	if len(t.streams[at])+len(t.byKey[watchKey{at, false}])+len(t.byKey[watchKey{at, true}]) > 0 ||
		slices.ContainsFunc(c.window.sent, func(p pending) bool { return p.op.Watch && p.op.Path == at }) {
		return
	}
	delete(t.standing, at)
	delete(t.confirmed, at)
	c.session.ephemerals.notified(coord.Event{Type: coord.EventRecheck, Path: at})
	c.send(pending{kind: sentUnwatch, op: &coord.Op{Kind: coord.OpWatch, Path: at}})
}
