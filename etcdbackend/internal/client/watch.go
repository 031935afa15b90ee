package client

import (
	"context"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

// An interest is a watch as the driver knows it.
type interest struct {
	path string
	kind interestKind
}

type interestKind uint8

const (
	onceData interestKind = iota
	onceChildren
	alwaysNode
	alwaysTree
)

func interestOf(op *coord.Op) interest {
	switch {
	case op.Kind == coord.OpChildren:
		return interest{op.Path, onceChildren}
	case op.Kind != coord.OpWatch:
		return interest{op.Path, onceData}
	case op.Recursive:
		return interest{op.Path, alwaysTree}
	}
	return interest{op.Path, alwaysNode}
}

// A span is what one of etcd's watchers covers: a key, or a prefix.
type span struct {
	key    string
	prefix bool
}

type watcher struct {
	id    int64
	users int
}

// watches is a connection's watch stream. But for requests and responses, only the
// connection's goroutine uses it.
type watches struct {
	conn      *conn
	keys      layout.Keys
	requests  *mailbox[*pb.WatchRequest]
	responses chan *pb.WatchResponse

	watchers      map[span]*watcher
	prefixLengths map[int64]int // by watcher, of those on a prefix
	lastID        int64
	unconfirmed   int

	// armed holds the revision after which changes are news to each interest.
	armed      map[interest]int64
	persistent int
	// news are the events not yet delivered. All through synced have arrived.
	news   []news
	synced int64

	awaited *awaited // nil unless a write waits in line
}

func (c *conn) openWatches(ctx context.Context) (*watches, error) {
	stream, err := pb.NewWatchClient(c.etcd.ActiveConnection()).Watch(ctx)
	if err != nil {
		return nil, err
	}
	w := &watches{
		conn: c, keys: c.store.keys, requests: newMailbox[*pb.WatchRequest](), responses: make(chan *pb.WatchResponse, 64),
		watchers: map[span]*watcher{}, prefixLengths: map[int64]int{}, armed: map[interest]int64{},
	}
	c.backend.tasks.Go(func() { w.sendAll(stream) })
	c.backend.tasks.Go(func() { w.receiveAll(stream) })
	w.acquire(span{key: w.keys.Session(c.store.id)}) // To hear at once of the session's end.
	w.acquire(span{key: w.keys.Fleeting()})
	return w, w.prepare(nil)
}

// sendAll has its own goroutine because etcd stops reading a stream whose
// responses are not taken, as when thousands of watches end at once.
func (w *watches) sendAll(stream pb.Watch_WatchClient) {
	for {
		select {
		case <-w.requests.filled:
			for _, r := range w.requests.take() {
				_ = stream.Send(r) // Recv has the cause.
			}
		case <-w.conn.ctx.Done():
			return
		}
	}
}

func (w *watches) receiveAll(stream pb.Watch_WatchClient) {
	for {
		r, err := stream.Recv()
		if err != nil {
			w.conn.fail(asDenial(err))
			return
		}
		select {
		case w.responses <- r:
		case <-w.conn.ctx.Done():
			return
		}
	}
}

func (w *watches) spans(in interest) []span {
	node := span{key: w.keys.Node(in.path)}
	switch in.kind {
	case onceData:
		return []span{node}
	case alwaysTree:
		return []span{node, {w.keys.Subtree(in.path), true}}
	}
	return []span{node, {w.keys.Dir(in.path), true}}
}

func (w *watches) acquire(spans ...span) {
	for _, s := range spans {
		if w.watchers[s] == nil {
			w.lastID++
			w.unconfirmed++
			w.watchers[s] = &watcher{id: w.lastID}
			create := &pb.WatchCreateRequest{WatchId: w.lastID, Key: []byte(s.key)}
			if s.prefix {
				create.RangeEnd, w.prefixLengths[w.lastID] = []byte(layout.End(s.key)), len(s.key)
			}
			w.requests.put(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}})
		}
		w.watchers[s].users++
	}
}

func (w *watches) drop(spans ...span) {
	for _, s := range spans {
		watcher := w.watchers[s]
		if watcher.users--; watcher.users == 0 {
			delete(w.watchers, s)
			delete(w.prefixLengths, watcher.id)
			w.requests.put(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: watcher.id}}})
		}
	}
}

// prepare has etcd watch what the requests would, until release.
func (w *watches) prepare(reads []*coord.Op) error {
	for _, op := range reads {
		if op.Watch {
			w.acquire(w.spans(interestOf(op))...)
		}
	}
	for w.unconfirmed > 0 {
		if _, err := w.receive(nil); err != nil {
			return err
		}
	}
	return nil
}

func (w *watches) release(reads []*coord.Op) {
	for _, op := range reads {
		if op.Watch {
			w.drop(w.spans(interestOf(op))...)
		}
	}
}

// arm sets the watch of a prepared request, which was answered at a revision.
func (w *watches) arm(op *coord.Op, revision int64) {
	in := interestOf(op)
	if _, ok := w.armed[in]; !ok {
		w.armed[in] = revision
		w.acquire(w.spans(in)...)
		if in.kind >= alwaysNode {
			w.persistent++
		}
	}
	if in.kind == alwaysTree {
		w.forget(interest{in.path, alwaysNode}) // The driver derives its events from the wider watch.
	}
}

func (w *watches) disarm(path string) {
	for kind := range alwaysTree + 1 {
		w.forget(interest{path, kind})
	}
}

func (w *watches) forget(in interest) {
	if _, ok := w.armed[in]; ok {
		delete(w.armed, in)
		w.drop(w.spans(in)...)
		if in.kind >= alwaysNode {
			w.persistent--
		}
	}
}

// receive takes one response, and reports whether that came before the timeout.
func (w *watches) receive(timeout <-chan time.Time) (bool, error) {
	select {
	case r := <-w.responses:
		return true, w.absorb(r)
	case <-timeout:
		return false, nil
	case <-w.conn.ctx.Done():
		return false, w.conn.ctx.Err()
	}
}

// absorb ends the connection if etcd ends a watcher, as after a compaction or for
// an expired auth token. The driver then reads again whatever was watched.
func (w *watches) absorb(r *pb.WatchResponse) error {
	switch {
	case r.CompactRevision != 0:
		return fmt.Errorf("a watch fell behind the compaction of revision %d", r.CompactRevision)
	case r.CancelReason != "" && r.Created && w.awaited != nil:
		w.awaited.refused = true
		w.unconfirmed--
	case r.CancelReason != "":
		return fmt.Errorf("etcd ended a watch: %s", r.CancelReason)
	case r.Created:
		w.unconfirmed--
	case !r.Canceled && len(r.Events) == 0:
		w.synced = max(w.synced, r.Header.Revision)
	}
	return w.note(r.WatchId, r.Events)
}

// catchUp waits until every event through a revision has arrived. etcd answers a
// request for progress only while no watcher lags, and otherwise says nothing.
func (w *watches) catchUp(revision int64) error {
	for wait := 2 * time.Millisecond; w.synced < revision; wait = min(2*wait, 128*time.Millisecond) {
		if wait == 64*time.Millisecond {
			// Older releases also say nothing while a watcher is newer than the last write.
			if err := w.conn.store.probe(w.conn.ctx); err != nil && asRefusal(err) == nil {
				return err
			}
		}
		w.requests.put(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}})
		timeout := time.After(wait)
		for received := true; received && w.synced < revision; {
			var err error
			if received, err = w.receive(timeout); err != nil {
				return err
			}
		}
	}
	return nil
}
