package kvtree

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/paddock/paddock/coord"
)

// Requests share a transaction only well within etcd's default limits, of 128
// operations and 1.5 MiB.
const (
	sharedPaths = 20
	sharedBytes = 256 << 10
)

// circumstances are all that a plan depends on besides its requests.
type circumstances struct {
	// known returns what the client knows of a path. It may be out of date, or a guess.
	known      func(path string) state
	session    int64
	now        int64 // Unix milliseconds
	zxidOffset int64
	closed     bool
	// sweeping refuses to delete a node that is not due.
	sweeping bool

	// revision is 0 until the transaction has committed. Planning it again with the
	// revision, and with the dirs that it read after its writes, completes its results.
	revision int64
	after    map[string]dir
}

// A plan is the effect of some writes, if the states that it has read are true.
// effects.go turns it into a transaction that compares those states.
type plan struct {
	circumstances
	// results answer the first requests, and at least one. The rest need another transaction.
	results []coord.Result
	// premises are the states that were read, and paths lists them in order.
	premises map[string]*premise
	paths    []string
	changes  map[string]change
	// contested are the first existing nodes that are set or get a child. A writer
	// that does so without pause can starve others.
	contested []string

	zxid   int64             // of the request at hand
	draft  map[string]change // its changes, which a refusal drops
	bytes  int
	writes int
}

// A premise is a path's state, and the parts of it on which the plan relies.
type premise struct {
	state
	relies reliance
	// wasSet means that the result of a set shows the node's children.
	wasSet bool
}

type reliance uint8

const (
	onNode    reliance = 1 << iota
	onParent           // only on its being there, and able to have children
	onCreated          // on the number of children ever created
	onDeleted          // and ever deleted
	onExtra
)

// A change is what the plan does to one path.
type change struct {
	node    *node // if written
	written bool
	// emptied means that the node was deleted, so that its children count from zero.
	emptied          bool
	created, deleted childChanges
	order            int
}

type childChanges struct{ count, zxid int64 }

// evaluate plans as many of the writes as can share a transaction.
func evaluate(c circumstances, ops []*coord.Op) *plan {
	p := &plan{circumstances: c, premises: map[string]*premise{}, changes: map[string]change{}, draft: map[string]change{}}
	for i, op := range ops {
		p.zxid = zxid(c.revision, i)
		clear(p.draft)
		var r coord.Result
		if p.apply(op, &r); r.Err != nil {
			clear(p.draft)
		}
		if i > 0 && !p.canShare(i) {
			return evaluate(c, ops[:i])
		}
		maps.Copy(p.changes, p.draft)
		p.results = append(p.results, r)
	}
	return p
}

// canShare reports whether the nth request, which is in the draft, can join the earlier ones.
func (p *plan) canShare(nth int) bool {
	for path, c := range p.draft {
		// Watchers see a key once in a transaction, and must see each request.
		earlier := p.changes[path]
		if earlier.written && (c.node != earlier.node || c.order != earlier.order) {
			return false
		}
		// A node's own event would overtake or hide an earlier change to its children.
		if c.written && !earlier.written && earlier.created.count+earlier.deleted.count > 0 {
			return false
		}
		// A persistent watch hears of its own node apart from those below, and reports a set last.
		if c.written && p.followsSetAbove(path) {
			return false
		}
	}
	return nth < maxRequests && len(p.premises) <= sharedPaths && p.bytes <= sharedBytes
}

// followsSetAbove reports whether an earlier request has set an ancestor of path.
func (p *plan) followsSetAbove(path string) bool {
	for path != "/" {
		path, _ = split(path)
		if p.changes[path].written && p.premises[path].node != nil {
			return true
		}
	}
	return false
}

// changed returns the paths of the changes, in the order in which their nodes were
// first written, or deleted. Those that only gain or lose children come first.
func (p *plan) changed() []string {
	return slices.SortedFunc(maps.Keys(p.changes), func(a, b string) int {
		return cmp.Or(p.changes[a].order-p.changes[b].order, cmp.Compare(a, b))
	})
}

// rely returns a path's state before the transaction, and notes what the plan takes from it.
func (p *plan) rely(path string, on reliance) *premise {
	before := p.premises[path]
	if before == nil {
		before = &premise{state: p.known(path)}
		p.premises[path], p.paths = before, append(p.paths, path)
	}
	before.relies |= on
	return before
}

// change returns what the requests so far have done to a path.
func (p *plan) change(path string) change {
	if c, ok := p.draft[path]; ok {
		return c
	}
	return p.changes[path]
}

// node returns a node as the requests so far have left it.
func (p *plan) node(path string, on reliance) (*node, error) {
	if c := p.change(path); c.written {
		return c.node, nil
	}
	before := p.rely(path, on)
	if before.corrupt {
		return nil, errCorrupt
	}
	return before.node, nil
}

// counts returns how many children a node has had created and deleted, with the requests so far.
func (p *plan) counts(path string, on reliance) (created, deleted, pzxid int64) {
	c := p.change(path)
	created, deleted, pzxid = c.created.count, c.deleted.count, max(c.created.zxid, c.deleted.zxid)
	if c.emptied {
		return created, deleted, pzxid
	}
	before := p.rely(path, on)
	return created + before.everCreated(), deleted + before.everDeleted(), max(pzxid, before.pzxid())
}

// write replaces a node, or with nil deletes it.
func (p *plan) write(path string, n *node) {
	c := p.change(path)
	if p.writes++; c.order == 0 || n == nil {
		c.order = p.writes
	}
	if n == nil {
		c = change{emptied: true, order: c.order}
	}
	c.node, c.written = n, true
	p.draft[path] = c
}

func (p *plan) contest(path string) {
	const most = 8 // Each takes conditions, which a store limits.
	if len(p.contested) < most && !slices.Contains(p.contested, path) && !p.change(path).emptied && p.rely(path, 0).node != nil {
		p.contested = append(p.contested, path)
	}
}

func (p *plan) apply(op *coord.Op, r *coord.Result) {
	p.bytes += len(op.Path) + len(op.Data)
	switch {
	case op.Kind == coord.OpSync:
	case op.Kind == coord.OpMulti:
		p.multi(op, r)
	case op.Kind == coord.OpCheck:
		_, r.Err = p.matching(op)
	case op.Kind == coord.OpSetACL || (op.Kind == coord.OpCreate && !isOpen(op.ACL)):
		r.Err = errAccessLists
	case p.closed:
		r.Err = errClosed
	case op.Kind == coord.OpCreate:
		r.Path, r.Err = p.create(op)
	case op.Kind == coord.OpSet:
		r.Stat, r.Err = p.set(op)
	case op.Kind == coord.OpDelete:
		r.Err = p.delete(op)
	default:
		r.Err = errors.ErrUnsupported
	}
}

func (p *plan) multi(op *coord.Op, r *coord.Result) {
	r.Results = make([]coord.Result, len(op.Ops))
	for i := range op.Ops {
		p.apply(&op.Ops[i], &r.Results[i])
		if r.Err = r.Results[i].Err; r.Err != nil {
			clear(r.Results[:i])
			return
		}
	}
}
