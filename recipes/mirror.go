package recipes

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/paddock/paddock/coord"
)

// mirrorBatch bounds the requests that a mirror queues at once, so that the
// client's other callers get their turn during a long load.
const mirrorBatch = 1024

// A mirror follows a node and its descendants, for every recipe that observes.
// Each node has a watch on its data and, where children matter, one on those.
// A listing only ever adds nodes, and only a node's own read removes it, so the
// order in which watches are answered cannot lose anything.
type mirror struct {
	root    *mirrored
	reads   []mirrorRead // yet to be sent
	changes []Change     // yet to be reported
	// leaves are listings of nodes known to be childless. They only set a watch,
	// so they wait until after the report, which halves the time to load.
	leaves []mirrorRead
}

type mirrored struct {
	path     string
	depth    int // levels to follow below this one
	parent   *mirrored
	children map[string]*mirrored
	mzxid    int64
	present  bool // reported as created
	listed   bool // a listing is due, or its watch is set
	dropped  bool
}

// A mirrorRead is a get, children or exists request, with a watch.
type mirrorRead struct {
	node *mirrored
	kind coord.OpKind
}

// A scope is the node at path, and those down to depth levels below it.
type scope struct {
	path  string
	depth int
}

// follow calls report once the nodes of the scope are read,
// and again after each set of changes. A deletion carries only its path. It
// returns nil once report returns false, and otherwise what made it stop.
func follow(ctx context.Context, c coord.Coordinator, sc scope, report func([]Change) bool) error {
	m := &mirror{root: &mirrored{path: sc.path, depth: sc.depth}}
	first := true
	_, err := onSession(ctx, c, func(s coord.Session) (struct{}, error) {
		ctx, watches := newWatchSet[mirrorRead](ctx)
		defer watches.close()
		m.reads, m.leaves = nil, nil
		m.reread(m.root)
		for {
			if err := m.catchUp(ctx, s, watches); err != nil {
				return struct{}{}, err
			}
			if changes := m.changes; first || len(changes) > 0 {
				m.changes, first = nil, false
				if !report(changes) {
					return struct{}{}, nil
				}
			}
			if m.reads, m.leaves = m.leaves, nil; len(m.reads) == 0 {
				m.reads = watches.wait()
			}
			if err := ctx.Err(); err != nil {
				return struct{}{}, err
			}
		}
	})
	return err
}

// reread starts over on a new session, which has no watches.
func (m *mirror) reread(n *mirrored) {
	n.listed = false
	m.reads = append(m.reads, mirrorRead{n, coord.OpGet})
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		m.reread(n.children[name])
	}
}

// catchUp makes the reads that are due and those that they lead to. Watches
// that fire meanwhile wait for the next call, so a busy tree still gets reported.
func (m *mirror) catchUp(ctx context.Context, s coord.Session, watches *watchSet[mirrorRead]) error {
	for len(m.reads) > 0 {
		n := min(len(m.reads), mirrorBatch)
		reads := slices.DeleteFunc(m.reads[:n:n], func(r mirrorRead) bool { return r.node.dropped })
		m.reads = m.reads[n:]
		if len(reads) == 0 {
			continue
		}
		ops := make([]coord.Op, len(reads))
		for i, read := range reads {
			ops[i] = coord.Op{Kind: read.kind, Path: read.node.path, Watch: true}
		}
		results := s.Batch(ctx, ops...)
		for i, read := range reads {
			r := &results[i]
			if ignore(r.Err, coord.ErrNoNode) != nil {
				return r.Err
			}
			if !read.node.dropped && m.apply(read, r) {
				watches.add(r.Watch, read)
			}
		}
		watches.start()
	}
	return nil
}

// apply takes in the answer to a read, and reports whether its watch matters.
func (m *mirror) apply(read mirrorRead, r *coord.Result) bool {
	n, absent := read.node, errors.Is(r.Err, coord.ErrNoNode)
	switch {
	case read.kind == coord.OpExists:
		if r.Exists {
			m.reads = append(m.reads, mirrorRead{n, coord.OpGet})
		}
		return !r.Exists
	case read.kind == coord.OpChildren && (absent || !n.present):
		n.listed = false // The watch on its data has fired too, and will see to it.
		return false
	case read.kind == coord.OpChildren:
		m.adopt(n, r.Children)
	case absent:
		m.remove(n)
		return false
	default:
		m.update(n, r)
	}
	return true
}

func (m *mirror) adopt(n *mirrored, names []string) {
	if n.children == nil && len(names) > 0 {
		n.children = make(map[string]*mirrored, len(names))
	}
	for _, name := range names {
		if n.children[name] == nil {
			child := &mirrored{path: join(n.path, name), depth: n.depth - 1, parent: n}
			n.children[baseOf(child.path)] = child
			m.reads = append(m.reads, mirrorRead{child, coord.OpGet})
		}
	}
}

// update compares zxids, because a recreated node may have the same version.
func (m *mirror) update(n *mirrored, r *coord.Result) {
	node := Node{Path: n.path, Data: r.Data, Stat: r.Stat}
	switch {
	case !n.present:
		m.changes = append(m.changes, Change{coord.EventCreated, node})
	case n.mzxid != r.Stat.Mzxid:
		m.changes = append(m.changes, Change{coord.EventDataChanged, node})
	}
	n.present, n.mzxid = true, r.Stat.Mzxid
	if n.depth > 0 && !n.listed && r.Stat.EphemeralOwner == 0 {
		n.listed = true
		if list := (mirrorRead{n, coord.OpChildren}); r.Stat.NumChildren > 0 {
			m.reads = append(m.reads, list)
		} else {
			m.leaves = append(m.leaves, list)
		}
	}
}

// remove forgets a node that is gone. Its parent's watch will tell if it comes
// back; the root has to watch for itself.
func (m *mirror) remove(n *mirrored) {
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		m.remove(n.children[name])
	}
	if n.present {
		n.present = false
		m.changes = append(m.changes, Change{coord.EventDeleted, Node{Path: n.path}})
	}
	if n == m.root {
		m.reads = append(m.reads, mirrorRead{n, coord.OpExists})
	} else {
		n.dropped = true
		delete(n.parent.children, baseOf(n.path))
	}
}
