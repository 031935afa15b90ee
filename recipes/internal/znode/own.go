package znode

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes/internal/errs"
)

// ErrDeleted means that somebody else deleted a node that stood for a lease.
var ErrDeleted = fmt.Errorf("its node was deleted: %w", coord.ErrNoNode)

// An Own is an ephemeral node that belongs to one attempt on one session. Its name
// holds an id by which it is found after a lost reply, so it is never created
// twice, and never confused with an earlier attempt's.
type Own struct {
	Session coord.Session
	Dir     string
	Marker  layout.Marker
	Name    string // empty unless the node is known to have been made
	prefix  string
	unsure  bool // a create was sent, and its outcome is not known yet
}

// NewOwn names a node dir/_c_<id>-<marker><sequence>, and sends nothing. Whatever
// Create returns, the caller must see that Free is called.
func NewOwn(ctx context.Context, s coord.Session, dir string, marker layout.Marker) (*Own, error) {
	id, err := s.NewID(ctx)
	if err != nil {
		return nil, err
	}
	return OwnWithID(s, dir, marker, id), nil
}

// OwnWithID is [NewOwn] with an id that no other node has had.
func OwnWithID(s coord.Session, dir string, marker layout.Marker, id string) *Own {
	return &Own{Session: s, Dir: dir, Marker: marker, prefix: marker.Name(id)}
}

// Path returns the path of a node that has been made.
func (n *Own) Path() string { return Join(n.Dir, n.Name) }

// Create makes the node, with containers for missing parents, and returns a
// listing of Dir from after that. The two share one round trip.
func (n *Own) Create(ctx context.Context, data []byte) ([]string, coord.Stat, error) {
	create := coord.CreateOp(Join(n.Dir, n.prefix), CopyData(data), coord.Ephemeral|coord.Sequential)
	for {
		results := n.Session.Batch(ctx, create, coord.ChildrenOp(n.Dir))
		made, list := &results[0], &results[1]
		switch {
		case made.Err == nil:
			n.Name = Base(made.Path)
			if errors.Is(list.Err, coord.ErrAborted) {
				return n.Session.Children(ctx, n.Dir)
			}
			return list.Children, list.Stat, list.Err
		case errors.Is(made.Err, coord.ErrUnknownOutcome):
			n.unsure = true
			if names, stat, err := n.find(ctx); err != nil || n.Name != "" {
				return names, stat, err
			}
			branch.Reached(ctx, "a lost create is sent again")
		case errors.Is(made.Err, coord.ErrNoNode):
			if err := MakeDir(ctx, n.Session, n.Dir, coord.Container); err != nil {
				return nil, coord.Stat{}, err
			}
		default:
			return nil, coord.Stat{}, made.Err
		}
	}
}

// CreateBeside makes the node with the sequence number of another, in one transaction with guards.
// Those must check that the other is still there.
func (n *Own) CreateBeside(ctx context.Context, other *Own, data []byte, guards ...coord.Op) error {
	name := n.prefix + strings.TrimPrefix(other.Name, other.prefix)
	create := coord.CreateOp(Join(n.Dir, name), CopyData(data), coord.Ephemeral)
	for n.Name == "" {
		_, err := n.Session.Multi(ctx, append(guards, create)...)
		switch {
		case err == nil:
			n.Name = name
		case errors.Is(err, coord.ErrUnknownOutcome):
			n.unsure = true
			branch.Reached(ctx, "a lost create beside another is looked for")
			_, _, err = n.find(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// find looks for the node in a listing, which settles a create whose outcome is unknown.
func (n *Own) find(ctx context.Context) ([]string, coord.Stat, error) {
	names, stat, err := n.Session.Children(ctx, n.Dir)
	if errs.Ignore(err, coord.ErrNoNode) != nil {
		return nil, stat, err
	}
	n.unsure = false
	for _, name := range names {
		if strings.HasPrefix(name, n.prefix) {
			branch.Reached(ctx, "a lost create is found")
			n.Name = name
		}
	}
	return names, stat, nil
}

// Guard returns a check that the node exists.
func (n *Own) Guard() coord.Op { return coord.CheckOp(n.Path(), coord.AnyVersion) }

// Watch waits until the node changes, and returns [ErrDeleted] if it is gone.
func (n *Own) Watch(ctx context.Context) error {
	gone, err := AwaitChange(ctx, n.Session, n.Dir, n.Name)
	if err == nil && gone {
		return ErrDeleted
	}
	return err
}

// Free deletes the node if it was made, with the errors of [DeleteOwn]. Call it in a [retry.Task].
func (n *Own) Free(ctx context.Context, _ error) error {
	if n.unsure {
		branch.Reached(ctx, "a cancelled create is looked for")
		if _, _, err := n.find(ctx); err != nil {
			return err
		}
	}
	if n.Name == "" {
		return nil
	}
	return DeleteOwn(ctx, n.Session, n.Path())
}
