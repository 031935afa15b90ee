package recipes

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// CreateAll is Tree.Create that first makes any missing parents. They are
// persistent and empty, with the client's default access list: opts concern
// only the node itself. Like Create, it can end in [coord.ErrUnknownOutcome].
func CreateAll(ctx context.Context, t coord.Tree, path string, data []byte, opts ...coord.CreateOption) (string, error) {
	ctx = byRecipe(ctx)
	for {
		created, err := t.Create(ctx, path, data, opts...)
		if !errors.Is(err, coord.ErrNoNode) {
			return created, err
		}
		if err := makeDir(ctx, t, parentOf(path), persistent); err != nil {
			return "", err
		}
	}
}

// SetAll sets a node's data whatever its version, and if the node is missing
// creates it as [CreateAll] does. It can end in [coord.ErrUnknownOutcome],
// because writing again could undo another client's later write.
func SetAll(ctx context.Context, t coord.Tree, path string, data []byte) error {
	ctx = byRecipe(ctx)
	for {
		_, err := t.Set(ctx, path, data, coord.AnyVersion)
		if !errors.Is(err, coord.ErrNoNode) {
			return err
		}
		if _, err = CreateAll(ctx, t, path, data); !errors.Is(err, coord.ErrNodeExists) {
			return err
		}
	}
}

// DeleteAll removes a node and everything below it, and succeeds if there is
// no such node. It is not atomic: after an error, part of the subtree may be
// gone. It refuses the root, which an empty setting too easily stands for.
func DeleteAll(ctx context.Context, t coord.Tree, path string) error {
	if path == "/" {
		return failed("delete all", path, fmt.Errorf("%w: the root cannot be deleted", coord.ErrInvalid))
	}
	return deleteTrees(byRecipe(ctx), t, []coord.Op{coord.DeleteOp(path, coord.AnyVersion)})
}

// deleteTrees tries each delete before it lists anything: leaves then cost one
// pipelined request, and a stale listing cannot pass for an absent node.
func deleteTrees(ctx context.Context, t coord.Tree, deletes []coord.Op) error {
	for len(deletes) > 0 {
		var again []coord.Op
		for i, r := range t.Batch(ctx, deletes...) {
			switch {
			case r.Err == nil || errors.Is(r.Err, coord.ErrNoNode):
				continue
			case errors.Is(r.Err, coord.ErrNotEmpty):
				if err := deleteChildren(ctx, t, deletes[i].Path); err != nil {
					return err
				}
			case !replyLost(ctx, r.Err) && !errors.Is(r.Err, coord.ErrAborted):
				return cutShort(ctx, r.Err)
			default:
				branch.Reached(ctx, "DeleteAll repeats a lost delete")
			}
			again = append(again, deletes[i])
		}
		deletes = again
	}
	return nil
}

func deleteChildren(ctx context.Context, t coord.Tree, dir string) error {
	names, _, err := t.Children(ctx, dir)
	if err != nil {
		return ignore(err, coord.ErrNoNode)
	}
	deletes := make([]coord.Op, len(names))
	for i, name := range names {
		deletes[i] = coord.DeleteOp(join(dir, name), coord.AnyVersion)
	}
	return deleteTrees(ctx, t, deletes)
}
