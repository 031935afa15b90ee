package model

import (
	"errors"
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/linearizability/internal/search"
)

// TreeOp is the body of a request to a Coordinator.
type TreeOp struct {
	Request coord.Op
	Result  coord.Result
	// Follows means that the operation before is of the same batch.
	Follows bool

	session int    // index into State.writes if it proves its session alive, or -1
	flaw    string // what is wrong with its zxids
}

// State is the state of a tree.
//
// Ephemeral, container and TTL nodes go with no operation to show for it. They
// stay here until some answer needs them gone: removing one later never rules
// out what removing it sooner would allow, so nothing has to be guessed.
type State struct {
	nodes nodes
	// writes counts each session's answered writes still to be placed. The
	// quorum answers only a live session, so it cannot end before them.
	writes []int32
}

type tree struct{ sessions map[int64]int }

// Tree specifies a tree that starts with the given nodes.
func Tree(ops []search.Op[TreeOp], existing []*Node) search.Spec[State, TreeOp] {
	t := tree{sessions: map[int64]int{}}
	first := State{nodes: slices.SortedFunc(slices.Values(existing), func(a, b *Node) int { return strings.Compare(a.path, b.path) })}
	for i := range ops {
		op := &ops[i]
		if op.Role == search.Ignored && refusal(op.Err) != nil {
			op.Role = search.Atomic
		}
		op.Body.session = -1
		switch req := &op.Body.Request; {
		case req.Kind < coord.OpCreate || req.Kind > coord.OpMulti, req.Kind == coord.OpMulti && len(req.Ops) == 0:
			op.Role = search.Ignored // A deposed leader answers even a sync.
		case !req.Kind.IsWrite():
			op.Role = readRole(op.Role, true)
		case op.Role == search.Atomic:
			if _, ok := t.sessions[op.Body.Result.SessionID]; !ok {
				t.sessions[op.Body.Result.SessionID] = len(first.writes)
				first.writes = append(first.writes, 0)
			}
			op.Body.session = t.sessions[op.Body.Result.SessionID]
			first.writes[op.Body.session]++
		}
	}
	chainBatches(ops)
	settleUnknowns(ops)
	checkZxids(ops)
	return search.Spec[State, TreeOp]{
		Init:  first,
		Step:  t.step,
		Equal: func(a, b State) bool { return slices.EqualFunc(a.nodes, b.nodes, sameNode) },
		Hash:  func(s State) uint64 { return s.nodes.hash() },
		Shortcuts: func() search.Shortcuts[State] {
			return search.Shortcuts[State]{Reads: func(i int) bool { return ops[i].Answered() && ops[i].Err != nil }}
		},
		State: describeState,
		Op:    describeTreeOp,
	}
}

// refusal returns the error in err that says something of the tree, if any.
func refusal(err error) error {
	if err == nil {
		return nil
	}
	for _, e := range []error{coord.ErrNoNode, coord.ErrNodeExists, coord.ErrBadVersion, coord.ErrNotEmpty, coord.ErrEphemeralParent} {
		if errors.Is(err, e) {
			return e
		}
	}
	return nil
}

// chainBatches makes each batch apply in order.
func chainBatches(ops []search.Op[TreeOp]) {
	answered, write := -1, -1
	for i := range ops {
		op := &ops[i]
		if !op.Body.Follows {
			answered, write = -1, -1
		}
		switch {
		case op.Answered() && answered >= 0:
			op.After = []int{answered}
		case op.Role == search.Maybe && write >= 0:
			// Not after the reads: those are sent again once the connection is back.
			op.After = []int{write}
		}
		if op.Answered() {
			answered = i
		}
		if op.Role == search.Atomic || op.Role == search.Maybe {
			write = i
		}
	}
}

// settleUnknowns puts each write in doubt before the next request that its
// session had answered. That is promised, and it keeps the search short.
func settleUnknowns(ops []search.Op[TreeOp]) {
	for i := range ops {
		w := &ops[i]
		if w.Role != search.Maybe || w.Return == 0 {
			continue
		}
		sameBatch := true
		for j := i + 1; j < len(ops); j++ {
			next := &ops[j]
			sameBatch = sameBatch && next.Body.Follows
			if next.Answered() && next.Body.Result.SessionID == w.Body.Result.SessionID && (sameBatch || next.Call > w.Return) {
				w.Deadline = next.Return - 2
				next.After = append(next.After, i)
				break
			}
		}
	}
}

func (t tree) step(s State, op *search.Op[TreeOp]) ([]State, string) {
	if op.Body.flaw != "" {
		return nil, op.Body.flaw
	}
	for {
		next, c := t.attempt(s, op)
		if c.why == "" {
			s.nodes = next
			break
		}
		var ok bool
		if s.nodes, ok = t.remove(s, c.obstacle); !ok {
			return nil, c.why
		}
	}
	if i := op.Body.session; i >= 0 {
		s.writes = slices.Clone(s.writes)
		s.writes[i]--
	}
	return accept(s)
}

// remove has a node go unbidden, with all that must go for that, if it can.
func (t tree) remove(s State, path string) (nodes, bool) {
	n := s.nodes.get(path)
	if n == nil || !t.perishable(s, n) {
		return nil, false
	}
	if n.owner != 0 && n.owner != unknownOwner {
		return s.nodes.without(func(m *Node) bool { return m.owner == n.owner }), true
	}
	for _, child := range s.nodes.children(path) {
		if next, ok := t.remove(s, child.path); ok { // If not, it went with a sibling.
			s.nodes = next
		}
	}
	return s.nodes.without(func(m *Node) bool { return m == n }), true
}

func (t tree) perishable(s State, n *Node) bool {
	if n.owner != 0 {
		i, ok := t.sessions[n.owner]
		return !ok || s.writes[i] == 0
	}
	if n.sweep == never || n.sweep == onceUsed && n.created == 0 {
		return false
	}
	return !slices.ContainsFunc(s.nodes.children(n.path), func(child *Node) bool { return !t.perishable(s, child) })
}
