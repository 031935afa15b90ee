package tree

import (
	"errors"
	"maps"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

// Requests share a transaction only well within etcd's default limits, of 128
// operations and 1.5 MiB.
const (
	sharedPaths = 24
	sharedBytes = 256 << 10
)

// A Txn is the circumstances of a transaction.
type Txn struct {
	// Known returns the state of a path. One that is unknown is taken to be absent.
	Known   func(path string) (State, bool)
	Session int64
	Now     int64 // Unix milliseconds
	// Revision is 0 until the transaction has committed. Planning it again with
	// the revision, and with Lapsed, completes its results.
	Revision int64
	// Lapsed counts the children of [Plan.Counted] paths that Known overstated.
	Lapsed     map[string]int32
	ZxidOffset int64
	Closed     bool
	// Sweeping refuses to delete a node that is not due.
	Sweeping bool
}

// A Plan is the effect of some writes, if the states that it has read are true.
type Plan struct {
	// Results answer the first requests, and at least one. The rest need another transaction.
	Results []coord.Result
	Refused bool

	// Before holds each state that was read. Dirs are the paths whose Dir
	// mattered too, and Guessed those that were unknown.
	Before  map[string]State
	Dirs    map[string]bool
	Guessed []string
	// Counted are the paths whose count of live children shows in a result.
	Counted []string

	// Changes holds each path that is written.
	Changes map[string]Change
	// Contested is the first existing node that is written or gets a new Dir, for
	// which writers take turns.
	Contested string

	txn    Txn
	zxid   int64             // of the request at hand
	draft  map[string]Change // its changes, which a refusal drops
	bytes  int
	writes int
	racy   bool // it was refused for children that may have expired since
}

// A Change is a path's new state, and which of its records differ.
type Change struct {
	State
	NodeWritten, DirWritten bool
	order                   int
}

// Evaluate plans as many of the writes as can share a transaction.
func Evaluate(txn Txn, ops []*coord.Op) *Plan {
	p := &Plan{txn: txn, Before: map[string]State{}, Dirs: map[string]bool{}, Changes: map[string]Change{}, draft: map[string]Change{}}
	for i, op := range ops {
		p.zxid = layout.Zxid(txn.Revision, i)
		clear(p.draft)
		var r coord.Result
		if p.apply(op, &r); r.Err != nil {
			clear(p.draft)
			p.Refused = true
		}
		if i > 0 && !p.canShare(i) {
			return Evaluate(txn, ops[:i])
		}
		maps.Copy(p.Changes, p.draft)
		if p.Results = append(p.Results, r); p.racy {
			break // No comparison shows an expiry, so only a read can confirm this refusal.
		}
	}
	return p
}

// Written returns the paths of Changes, in the order in which their nodes were
// first written, or deleted. Those with only a new Dir come first.
func (p *Plan) Written() []string {
	return slices.SortedFunc(maps.Keys(p.Changes), func(a, b string) int { return p.Changes[a].order - p.Changes[b].order })
}

func (p *Plan) canShare(nth int) bool {
	for path, c := range p.draft {
		// Watchers see a key once in a transaction, and must see each request.
		if earlier, ok := p.Changes[path]; ok && c.Node != earlier.Node {
			return false
		}
		// A persistent watch hears of its own node apart from those below, and reports a set last.
		if c.NodeWritten && p.followsSetAbove(path) {
			return false
		}
	}
	return !p.racy && nth < layout.MaxRequests && len(p.Before) <= sharedPaths && p.bytes <= sharedBytes
}

// followsSetAbove reports whether an earlier request has set an ancestor of path.
func (p *Plan) followsSetAbove(path string) bool {
	for path != "/" {
		path, _ = layout.Split(path)
		if p.Changes[path].NodeWritten && p.Before[path].Node != nil {
			return true
		}
	}
	return false
}

// node returns a path as the requests so far have left it.
func (p *Plan) node(path string) Change {
	if c, ok := p.draft[path]; ok {
		return c
	}
	if c, ok := p.Changes[path]; ok {
		return c
	}
	s, read := p.Before[path]
	if !read {
		var known bool
		if s, known = p.txn.Known(path); !known {
			p.Guessed = append(p.Guessed, path)
		}
		p.Before[path] = s
	}
	return Change{State: s}
}

// withDir is node for a caller that also relies on the Dir.
func (p *Plan) withDir(path string) Change {
	c := p.node(path)
	if n := p.Before[path].Node; n != nil && n.Owner == 0 { // Others have none.
		p.Dirs[path] = true
	}
	return c
}

func (p *Plan) write(path string, c Change) {
	if p.writes++; c.NodeWritten && (c.order == 0 || c.Node == nil) {
		c.order = p.writes
	}
	if p.draft[path] = c; p.Contested == "" && p.Before[path].Node != nil {
		p.Contested = path
	}
}

func (p *Plan) apply(op *coord.Op, r *coord.Result) {
	p.bytes += len(op.Path) + len(op.Data)
	switch {
	case op.Kind == coord.OpMulti:
		p.multi(op, r)
	case op.Kind == coord.OpCheck:
		r.Err = matches(p.node(op.Path).Node, op.Version)
	case op.Kind == coord.OpSetACL || (op.Kind == coord.OpCreate && !IsOpen(op.ACL)):
		r.Err = ErrAccessLists
	case p.txn.Closed:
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

func (p *Plan) multi(op *coord.Op, r *coord.Result) {
	r.Results = make([]coord.Result, len(op.Ops))
	for i := range op.Ops {
		p.apply(&op.Ops[i], &r.Results[i])
		if r.Err = r.Results[i].Err; r.Err != nil {
			clear(r.Results[:i])
			return
		}
	}
}
