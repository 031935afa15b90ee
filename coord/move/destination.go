package move

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/paddock/paddock/coord"
)

// checkVacant accepts an empty root, or one with a copy that nobody can have been given.
func (s *side) checkVacant(ctx context.Context, source string) error {
	switch {
	case s.State == copying, s.State == copied && s.Peer == source:
		return nil
	case s.State != unmarked && s.State != closing:
		return fmt.Errorf("%w: %s is closed, after a move with %q", ErrNotEmpty, s.name, s.Peer)
	}
	results, err := s.do(ctx, []coord.Op{coord.ChildrenOp(s.path)}, coord.ErrNoNode)
	if err != nil {
		return err
	}
	if names := s.own(s.path, results[0].Children); len(names) > 0 {
		return fmt.Errorf("%w: %s has %q", ErrNotEmpty, s.name, names[:min(len(names), mostNamed)])
	} else if results[0].Stat.DataLength > 0 {
		return fmt.Errorf("%w: the root node of %s has data", ErrNotEmpty, s.name)
	}
	return nil
}

// claim leaves a vacant root empty, and closed to all but this client.
func (s *side) claim(ctx context.Context, source string) error {
	if s.State == copying || s.State == copied {
		return s.discardCopy(ctx, source)
	}
	// Not yet "copying", which would let a later run delete what a client writes just now.
	if err := s.mark(ctx, record{State: closing, Peer: source}); err != nil {
		return err
	}
	err := s.createRoot(ctx)
	if err == nil {
		err = s.closeDestination(ctx)
	}
	if err == nil {
		err = s.checkVacant(ctx, source)
	}
	if interrupted(ctx, err) {
		return err
	} else if err != nil {
		return errors.Join(err, s.release(ctx))
	}
	return s.mark(ctx, record{State: copying, Peer: source})
}

func (s *side) createRoot(ctx context.Context) error {
	for end := 2; end <= len(s.path); end++ {
		if end < len(s.path) && s.path[end] != '/' {
			continue
		}
		// Look first: an ancestor may be closed to this client's creates.
		found, _, err := s.session.Exists(ctx, s.path[:end])
		if err == nil && !found {
			_, err = s.do(ctx, []coord.Op{coord.CreateOp(s.path[:end], []byte{})}, coord.ErrNodeExists)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *side) closeDestination(ctx context.Context) error {
	if s.gate != nil {
		return s.setGate(ctx, true)
	}
	return s.deny(ctx, "closing the destination", writes, s.key)
}

// discardCopy removes an earlier run's copy, whose record first ceases to say that it is whole.
func (s *side) discardCopy(ctx context.Context, source string) error {
	if err := s.mark(ctx, record{State: copying, Peer: source}); err != nil {
		return err
	}
	if err := s.closeDestination(ctx); err != nil { // That run had another key.
		return err
	}
	return s.walk(ctx, &walk{step: "removing an unfinished copy", after: func(nodes []node) error {
		if len(nodes) == 1 && nodes[0].path == s.path {
			if nodes[0].stat.DataLength == 0 {
				return nil
			}
			return s.write(ctx, []coord.Op{coord.SetOp(s.path, []byte{}, coord.AnyVersion)})
		}
		return s.remove(ctx, nodes)
	}}, "")
}

func (s *side) remove(ctx context.Context, nodes []node) error {
	return s.write(ctx, each(nodes, func(n node) coord.Op { return coord.DeleteOp(n.path, coord.AnyVersion) }))
}

// write applies ops in order, in transactions that every backend takes.
func (s *side) write(ctx context.Context, ops []coord.Op) error {
	size := func(op coord.Op) int { return len(op.Path) + len(op.Data) + 256*len(op.ACL) }
	_, err := s.do(ctx, each(slices.Collect(runs(ops, 40, 128<<10, size)), func(run []coord.Op) coord.Op {
		if len(run) == 1 {
			return run[0] // The largest node leaves no room for a multi around it.
		}
		return coord.MultiOp(run...)
	}))
	return err
}
