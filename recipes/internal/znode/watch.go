package znode

import (
	"context"
	"errors"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes/internal/errs"
)

// AwaitChange waits until it is worth looking at a node again, and reports
// whether it is known to be gone. It watches through a data read, which unlike
// an existence check leaves no watch on a name that will never come back.
func AwaitChange(ctx context.Context, s coord.Session, dir, name string) (gone bool, err error) {
	_, _, watch, err := s.GetW(ctx, Join(dir, name))
	switch {
	case err == nil:
		return (<-watch).Type == coord.EventDeleted, nil
	case errors.Is(err, coord.ErrNoNode):
		return true, nil
	case errors.Is(err, coord.ErrNoAuth):
		// A node that its access list hides still shows in its parent.
		gone = true
		err = AwaitChildren(ctx, s, dir, func(names []string, _ coord.Stat) bool {
			gone = !slices.Contains(names, name)
			return !gone
		})
		return gone, err
	}
	return false, err
}

// AwaitDeletion is [AwaitChange] for a node without children, which a write does not end.
func AwaitDeletion(ctx context.Context, s coord.Session, dir, name string) error {
	err := AwaitChildren(ctx, s, Join(dir, name), func([]string, coord.Stat) bool { return true })
	if errors.Is(err, coord.ErrNoAuth) {
		_, err = AwaitChange(ctx, s, dir, name)
	}
	return err
}

// AwaitChildren waits for dir's children to change, if dir exists and the
// listing that sets the watch is still as the caller expects.
func AwaitChildren(ctx context.Context, s coord.Session, dir string, expected func([]string, coord.Stat) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	names, stat, watch, err := s.ChildrenW(ctx, dir)
	if err == nil && expected(names, stat) {
		<-watch
	}
	return errs.Ignore(err, coord.ErrNoNode)
}
