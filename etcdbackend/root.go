package etcdbackend

import (
	"context"
	"fmt"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/client"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

// A Root is an operator's client, for moving a tree or repairing its tokens. It
// may write while the root is closed. Its own methods concern the whole root,
// whatever its namespace; after an error they can be called again.
type Root struct {
	coord.Coordinator
	backend *client.Backend
}

// OpenRoot is [Connect] for an operator.
func OpenRoot(ctx context.Context, connectString string, opts ...coord.Option) (*Root, error) {
	c, backend, err := connect(ctx, connectString, true, opts)
	if err != nil {
		return nil, err
	}
	return &Root{Coordinator: c, backend: backend}, nil
}

// Closed reports whether the root is closed.
func (r *Root) Closed(ctx context.Context) (bool, error) {
	meta, err := r.backend.UpdateMeta(ctx, r, func(*layout.Meta, int64) {})
	return meta.Closed, err
}

// SetClosed closes the root, or opens it again. Once it is closed, no create, set
// or delete commits, whichever release sent it and when: each fails with
// [coord.ErrNoAuth]. Nothing is swept. Reads and sessions go on, and a session
// that ends still takes its ephemeral nodes along.
func (r *Root) SetClosed(ctx context.Context, closed bool) error {
	_, err := r.backend.UpdateMeta(ctx, r, func(m *layout.Meta, _ int64) { m.Closed = closed })
	return err
}

// RaiseZxids puts every zxid of the root above floor, those of existing nodes too,
// and so every fencing token and version of a Value. If they are not there
// already, every session on the root expires, since what it has seen no longer
// compares. floor is at most 2⁶².
func (r *Root) RaiseZxids(ctx context.Context, floor int64) error {
	if floor > 1<<62 {
		return fmt.Errorf("%w: the floor %d leaves no room for further zxids", coord.ErrInvalid, floor)
	}
	_, err := r.backend.UpdateMeta(ctx, r, func(m *layout.Meta, lowest int64) {
		if lowest <= floor {
			m.ZxidOffset += floor - lowest + 1
		}
	})
	return err
}
