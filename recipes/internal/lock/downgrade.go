package lock

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes/internal/errs"
	"github.com/paddock/paddock/recipes/internal/lease"
	"github.com/paddock/paddock/recipes/internal/znode"
)

// Downgrade exchanges a write lease for a lease of l, which is the readers' lock.
func (l *Lock) Downgrade(ctx context.Context, write *lease.Lease) (*lease.Lease, error) {
	attempt := lease.Begin(l.Tracer)
	read, err := l.readBeside(ctx, write, attempt)
	if err != nil {
		attempt.Failed(ctx, err)
		return nil, errs.Wrap("downgrade", l.Path, err)
	}
	// The read lease stands by itself, even if the other is lost or its release is put off.
	if err := errs.Ignore(write.Release(ctx), lease.ErrLost); err != nil && !coord.IsTemporary(err) {
		return nil, errors.Join(err, read.Release(ctx))
	}
	return read, nil
}

// readBeside creates a reader's node with the writer's own number, as Curator does,
// which puts it ahead of all who wait.
func (l *Lock) readBeside(ctx context.Context, write *lease.Lease, attempt lease.Attempt) (*lease.Lease, error) {
	var writer *znode.Own
	if write != nil {
		writer, _ = write.Nodes.(*znode.Own)
	}
	if writer == nil || writer.Dir != l.Dir || writer.Marker != layout.Write {
		return nil, fmt.Errorf("%w: the lease is not a write lease on this lock", coord.ErrInvalid)
	}
	if cause := lease.Cause(write.Context()); cause != nil {
		return nil, lease.Lost(cause)
	}
	node, err := znode.NewOwn(ctx, write.Session, l.Dir, layout.Read)
	var read *lease.Lease
	if err == nil {
		grant := lease.Grant{Path: l.Dir, Session: write.Session, Nodes: node, Kind: kinds[layout.Read]}
		var stat coord.Stat
		if err = node.CreateBeside(ctx, writer, []byte(l.ID), writer.Guard()); err == nil {
			_, stat, err = write.Session.Get(ctx, node.Path())
		}
		if grant.Token = stat.Czxid; err == nil {
			read, err = grant.Start(ctx, attempt)
		}
		if err != nil {
			err = lease.Abandon(ctx, node, errs.Definite(ctx, err))
		}
	}
	switch cause := lease.Cause(write.Context()); {
	case err == nil:
		return read, nil
	case cause != nil:
		return nil, lease.Lost(cause)
	case errors.Is(err, coord.ErrNoNode), write.Session.Err() != nil:
		return nil, lease.Lost(err)
	}
	return nil, err
}
