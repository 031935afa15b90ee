package move

import (
	"context"
	"iter"
	"path"
	"slices"

	"github.com/paddock/paddock/coord"
)

const (
	// A walk holds so many nodes for each level of the tree, and so many names unless one
	// node has more children. A copy holds so much data.
	nodesAtOnce = 500
	namesAtOnce = 5000
	bytesAtOnce = 4 << 20
)

type node struct {
	path string
	copy string // the path of its copy, where there is one
	stat coord.Stat
	acl  []coord.ACL
}

// A walk visits a tree in batches. A node that vanishes is skipped. Any function may be nil.
type walk struct {
	step string
	// before sees nodes before their children are listed, and returns those to go into.
	// One without children, by its stat, is not listed.
	before func([]node) ([]node, error)
	// listed returns the names that a node's children have in the copy. It may reorder names.
	listed func(parent node, names []string) ([]string, error)
	// after sees what before returned, once all that is below has been visited.
	after func([]node) error
	seen  int
}

func (s *side) walk(ctx context.Context, w *walk, copyRoot string) error {
	return s.visit(ctx, w, []node{{path: s.path, copy: copyRoot}})
}

func (s *side) visit(ctx context.Context, w *walk, wanted []node) error {
	results, err := s.do(ctx, each(wanted, func(n node) coord.Op { return coord.GetACLOp(n.path) }), coord.ErrNoNode)
	if err != nil {
		return err
	}
	var nodes []node
	for i, r := range results {
		if r.Err == nil {
			nodes = append(nodes, node{wanted[i].path, wanted[i].copy, r.Stat, r.ACL})
		}
	}
	w.seen += len(nodes)
	if w.before != nil {
		if nodes, err = w.before(nodes); err != nil {
			return err
		}
	}
	s.options.Progress(w.step, w.seen)
	parents := slices.DeleteFunc(slices.Clone(nodes), func(n node) bool { return n.stat.NumChildren == 0 })
	for run := range runs(parents, len(parents), namesAtOnce, func(n node) int { return int(n.stat.NumChildren) }) {
		if err := s.visitChildren(ctx, w, run); err != nil {
			return err
		}
	}
	if w.after != nil {
		return w.after(nodes)
	}
	return nil
}

// visitChildren makes a batch of nodes at a time, since a node is many times the size of its name.
func (s *side) visitChildren(ctx context.Context, w *walk, parents []node) error {
	lists, err := s.do(ctx, each(parents, func(n node) coord.Op { return coord.ChildrenOp(n.path) }), coord.ErrNoNode)
	if err != nil {
		return err
	}
	var batch []node
	for i, parent := range parents {
		names := s.own(parent.path, lists[i].Children)
		copies := names
		if w.listed != nil {
			if copies, err = w.listed(parent, names); err != nil {
				return err
			}
		}
		for j, name := range names {
			batch = append(batch, node{path: path.Join(parent.path, name), copy: path.Join(parent.copy, copies[j])})
			if len(batch) == nodesAtOnce {
				if err := s.visit(ctx, w, batch); err != nil {
					return err
				}
				batch = nil
			}
		}
	}
	if len(batch) == 0 {
		return nil
	}
	return s.visit(ctx, w, batch)
}

// own drops the children that are no part of the tree.
func (s *side) own(parent string, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return parent == s.path && s.reserved(name) })
}

func each[T any](items []T, op func(T) coord.Op) []coord.Op {
	ops := make([]coord.Op, len(items))
	for i, item := range items {
		ops[i] = op(item)
	}
	return ops
}

// runs splits items into runs of at most count, which weigh at most limit unless they are single.
func runs[T any](items []T, count, limit int, weight func(T) int) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(items) > 0 {
			n, sum := 1, weight(items[0])
			for ; n < min(len(items), count) && sum+weight(items[n]) <= limit; n++ {
				sum += weight(items[n])
			}
			if !yield(items[:n]) {
				return
			}
			items = items[n:]
		}
	}
}
