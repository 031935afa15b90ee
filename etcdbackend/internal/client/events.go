package client

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

// news is what one key says of one revision.
type news struct {
	revision int64
	key      string
	events   []coord.Event
	// narrowness puts first the widest watcher, which has the transaction's own order.
	narrowness int
	// marker means that a child's marker went, which its Dir may tell of too.
	marker bool
}

func (w *watches) note(watcher int64, changes []*mvccpb.Event) error {
	narrowness := cmp.Or(w.prefixLengths[watcher], math.MaxInt)
	for _, change := range changes {
		key, deleted := string(change.Kv.Key), change.Type == mvccpb.DELETE
		n := news{revision: change.Kv.ModRevision, key: key, narrowness: narrowness}
		add := func(path string, types ...coord.EventType) {
			for _, typ := range types {
				n.events = append(n.events, coord.Event{Type: typ, Path: path})
			}
		}
		if path, ok := w.keys.PathOfNode(key); ok {
			add(path, nodeEvents(change)...)
		} else if path, marker, ok := w.keys.PathOfDir(key); ok {
			dir, _ := layout.DecodeDir(change.Kv.Value, n.revision) // Only a Dir that is put has changes.
			if n.marker = marker != "" && deleted; n.marker {
				dir.Changes = 1
			}
			add(path, slices.Repeat([]coord.EventType{coord.EventChildrenChanged}, int(uint16(dir.Changes)))...)
		} else if key == w.keys.Fleeting() {
			for path := range strings.FieldsFuncSeq(string(change.Kv.Value), func(r rune) bool { return r == '\n' }) {
				add(path, coord.EventCreated, coord.EventDeleted)
			}
		} else if deleted && key == w.keys.Session(w.conn.store.id) {
			return errFenced
		}
		if w.awaited != nil && key == w.awaited.key {
			w.awaited.changed = true
		}
		if n.events != nil {
			w.news = append(w.news, n)
		}
	}
	return nil
}

func nodeEvents(change *mvccpb.Event) (types []coord.EventType) {
	if change.Type == mvccpb.DELETE {
		return []coord.EventType{coord.EventDeleted}
	}
	n, err := layout.DecodeNode(change.Kv.Value, change.Kv.ModRevision, 0)
	if err != nil || n.Czxid != n.Mzxid {
		return []coord.EventType{coord.EventDataChanged}
	}
	if n.Replaces {
		types = append(types, coord.EventDeleted)
	}
	if types = append(types, coord.EventCreated); n.Version != 0 {
		types = append(types, coord.EventDataChanged)
	}
	return types
}

// deliverNews delivers what has arrived, between rounds.
func (w *watches) deliverNews() error {
	for range len(w.responses) {
		if err := w.absorb(<-w.responses); err != nil {
			return err
		}
	}
	var latest int64
	for _, n := range w.news {
		latest = max(latest, n.revision)
	}
	// A one-shot watch takes the first event that comes. A persistent one needs
	// them in order and once each, though several watchers may bring them.
	if w.persistent > 0 {
		if err := w.catchUp(latest); err != nil {
			return err
		}
		latest = w.synced
	}
	w.deliver(latest)
	return nil
}

// deliverThrough comes before the answers that describe a revision, and that
// show changes up to another. Later events wait until those answers have set
// their watches.
func (w *watches) deliverThrough(shown, revision int64) error {
	if len(w.armed) == 0 {
		w.synced = max(w.synced, revision) // Nothing so far will be news to anyone.
	}
	if err := w.catchUp(shown); err != nil {
		return err
	}
	w.deliver(min(revision, w.synced))
	return nil
}

func (w *watches) deliver(through int64) {
	slices.SortStableFunc(w.news, func(a, b news) int {
		return cmp.Or(cmp.Compare(a.revision, b.revision), cmp.Compare(a.narrowness, b.narrowness))
	})
	rest := w.news
	for len(rest) > 0 && rest[0].revision <= through {
		end := 1
		for end < len(rest) && rest[end].revision == rest[0].revision {
			end++
		}
		for _, e := range w.eventsOf(rest[:end]) {
			if w.fire(e, rest[0].revision) {
				w.conn.link.Notified(e)
			}
		}
		w.conn.store.announced = max(w.conn.store.announced, rest[0].revision)
		rest = rest[end:]
	}
	w.news = slices.Delete(w.news, 0, len(w.news)-len(rest))
}

// eventsOf merges what the watchers say of one revision.
func (w *watches) eventsOf(revision []news) (events []coord.Event) {
	told := map[string]bool{}
	for _, n := range revision {
		told[n.key] = false
	}
	for _, n := range revision {
		_, withDir := told[w.keys.Dir(n.events[0].Path)]
		switch {
		case told[n.key], n.marker && withDir:
		case n.narrowness == math.MaxInt && n.events[0].Type == coord.EventCreated:
			// The top of a subtree has a watcher of its own, and came before its descendants.
			events = slices.Insert(events, 0, n.events...)
		default:
			events = append(events, n.events...)
		}
		told[n.key] = true
	}
	return events
}

// fire uses up the one-shot watches on an event, and reports whether any watch wants it.
func (w *watches) fire(e coord.Event, revision int64) (wanted bool) {
	wants := func(path string, kind interestKind) {
		if since, ok := w.armed[interest{path, kind}]; ok && since < revision {
			if wanted = true; kind < alwaysNode {
				w.forget(interest{path, kind})
			}
		}
	}
	wants(e.Path, alwaysNode)
	if e.Type == coord.EventChildrenChanged || e.Type == coord.EventDeleted {
		wants(e.Path, onceChildren)
	}
	if e.Type == coord.EventChildrenChanged {
		return wanted
	}
	wants(e.Path, onceData)
	for path := e.Path; w.persistent > 0; path, _ = layout.Split(path) {
		if wants(path, alwaysTree); path == "/" {
			break
		}
	}
	return wanted
}
