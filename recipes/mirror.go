package recipes

import (
	"cmp"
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
// Each node has a watch on its data and, where children matter, one on those,
// until there are so many that one watch on the whole tree takes over: see treeWatch.
// A listing only ever adds nodes, and only a node's own read removes it, so the
// order in which watches are answered cannot lose anything.
type mirror struct {
	scope
	root    *mirrored
	size    int          // nodes below the root
	reads   []mirrorRead // yet to be sent
	changes []Change     // yet to be reported
	// later are reads that wait until after the report: those that events ask for,
	// and listings of childless nodes, which only set a watch.
	later    []mirrorRead
	reported bool

	large bool       // it has wanted a watch on the tree
	tree  *treeWatch // nil while each node has its own watches
}

type mirrored struct {
	path     string
	depth    int // levels to follow below this one
	parent   *mirrored
	children map[string]*mirrored
	mzxid    int64
	present  bool // reported as created
	listed   bool // a listing is due, or its watch is set
	noted    bool // an event has asked for a read that is not sent yet
	dropped  bool
}

// A mirrorRead is a get, children or exists request.
type mirrorRead struct {
	node *mirrored
	kind coord.OpKind
}

// A scope is the node at path, and those down to depth levels below it.
type scope struct {
	path  string
	depth int
	// lenient takes a node below path that may not be read for absent.
	lenient bool
}

// errGrown makes a mirror start over, with a watch on the tree.
var errGrown = errors.New("the mirror has grown large")

// follow calls report once the nodes of the scope are read, and again after each
// set of changes. A deletion carries only its path. It returns nil once report
// returns false, and otherwise what made it stop.
func follow(ctx context.Context, c coord.Coordinator, sc scope, report func([]Change) bool) error {
	m := &mirror{scope: sc, root: &mirrored{path: sc.path, depth: sc.depth}}
	_, err := onSession(ctx, c, func(s coord.Session) (struct{}, error) {
		for {
			if err := m.run(ctx, s, report); !errors.Is(err, errGrown) {
				return struct{}{}, err
			}
		}
	})
	return err
}

func (m *mirror) run(ctx context.Context, s coord.Session, report func([]Change) bool) (err error) {
	ctx, watches := newWatchSet[mirrorRead](ctx)
	defer watches.close()
	if m.tree = nil; m.large {
		if m.tree, err = watchTree(ctx, s, m); err != nil {
			return err
		}
	}
	m.reads, m.later = nil, nil
	m.reread(m.root)
	for {
		if err := m.catchUp(ctx, s, watches); err != nil {
			return err
		}
		if changes := m.changes; !m.reported || len(changes) > 0 {
			m.changes, m.reported = nil, true
			if !report(changes) {
				return nil
			}
		}
		switch {
		case m.tree != nil:
			err = m.tree.wait(ctx, s)
		case len(m.later) == 0:
			m.later = watches.wait()
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		m.reads, m.later = append(m.reads, m.later...), nil
	}
}

// reread starts over on what may have changed unseen.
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
		ops := make([]coord.Op, len(reads))
		for i, read := range reads {
			ops[i] = coord.Op{Kind: read.kind, Path: read.node.path, Watch: m.tree == nil}
			read.node.noted = read.node.noted && read.kind != coord.OpGet
		}
		wasLarge := m.large
		for i, r := range s.Batch(ctx, ops...) {
			read := reads[i]
			hidden := m.lenient && read.node != m.root && errors.Is(r.Err, coord.ErrNoAuth)
			switch {
			case ignore(r.Err, coord.ErrNoNode) != nil && !hidden:
				return r.Err
			case read.node.dropped:
			case hidden:
				m.hide(read.node)
			case m.apply(read, &r) && m.tree == nil:
				watches.add(r.Watch, read)
			}
		}
		if m.large != wasLarge {
			return errGrown
		}
		if m.tree != nil {
			m.tree.drain()
		}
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
	for _, name := range names {
		if n.children[name] == nil {
			m.reads = append(m.reads, mirrorRead{m.add(n, name), coord.OpGet})
		}
	}
}

func (m *mirror) add(parent *mirrored, name string) *mirrored {
	if parent.children == nil {
		parent.children = map[string]*mirrored{}
	}
	child := &mirrored{path: join(parent.path, name), depth: parent.depth - 1, parent: parent}
	parent.children[baseOf(child.path)] = child
	m.size++
	m.large = m.large || m.size > largeTree
	return child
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
			m.large = m.large || r.Stat.NumChildren > largeTree // That saves listing them twice.
		} else if m.tree == nil {
			m.later = append(m.later, list)
		}
	}
}

// remove forgets a node that is gone. Its parent's watch will tell if it comes
// back; the root has to watch for itself.
func (m *mirror) remove(n *mirrored) {
	m.vacate(n)
	switch {
	case n != m.root:
		n.dropped = true
		delete(n.parent.children, baseOf(n.path))
		m.size--
	case m.tree == nil:
		m.reads = append(m.reads, mirrorRead{n, coord.OpExists})
	default:
		n.listed = false
	}
}

// hide keeps a node that may not be read for the audit's count. Without an audit
// it forgets it, so that the next listing tries again.
func (m *mirror) hide(n *mirrored) {
	if m.tree == nil {
		m.remove(n)
	} else {
		m.vacate(n)
		n.listed = false
	}
}

// vacate reports a node and all below it as deleted.
func (m *mirror) vacate(n *mirrored) {
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		m.remove(n.children[name])
	}
	if n.present {
		n.present = false
		m.changes = append(m.changes, Change{coord.EventDeleted, Node{Path: n.path}})
	}
}
