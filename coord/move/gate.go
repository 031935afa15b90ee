package move

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/paddock/paddock/coord"
)

// On ZooKeeper a node is closed by its access list, which binds clients of every kind. Servers
// store all 32 bits of an entry's permissions and test the lowest five, so what is taken away
// is kept in higher ones: one write closes a node, and nothing else is needed to open it.
//
// Nodes are closed from the top and opened from the bottom, so below an open node all are open.
const (
	writes                 = coord.PermWrite | coord.PermCreate | coord.PermDelete
	keptShift              = 8
	closedEntry coord.Perm = 1 << 16
	keyEntry    coord.Perm = 1 << 17
)

var openToAll = []coord.ACL{coord.WorldACL(coord.PermAll)}

// Closed reports whether a move has closed the tree of c, an ordinary client, or is closing it.
func Closed(ctx context.Context, c coord.Tree) (bool, error) {
	r := c.Batch(ctx, coord.GetACLOp("/"), coord.ExistsOp("/"+marker))
	return r[1].Exists || slices.ContainsFunc(r[0].ACL, func(e coord.ACL) bool { return e.Perms&closedEntry != 0 }), r[0].Err
}

func isKey(e coord.ACL) bool { return e.Perms&keyEntry != 0 }

func closedList(acl []coord.ACL, denied coord.Perm, keys ...coord.ACL) []coord.ACL {
	acl = slices.DeleteFunc(slices.Clone(acl), isKey)
	for i, e := range acl {
		acl[i].Perms = e.Perms&^denied | (e.Perms&denied)<<keptShift | closedEntry
	}
	return append(acl, keys...)
}

func openedList(acl []coord.ACL) []coord.ACL {
	acl = slices.DeleteFunc(slices.Clone(acl), isKey)
	for i, e := range acl {
		if e.Perms&closedEntry != 0 {
			acl[i].Perms = (e.Perms | e.Perms>>keptShift) & coord.PermAll
		}
	}
	return acl
}

// setLists gives nodes the lists that change makes of theirs, and brings their stats up to date.
func (s *side) setLists(ctx context.Context, nodes []node, change func([]coord.ACL) []coord.ACL) error {
	var changed []*node
	for i, n := range nodes {
		if n.stat.EphemeralOwner == 0 && !slices.Equal(n.acl, change(n.acl)) {
			changed = append(changed, &nodes[i])
		}
	}
	ops := each(changed, func(n *node) coord.Op { return coord.SetACLOp(n.path, change(n.acl), n.stat.ACLVersion) })
	results, err := s.do(ctx, ops, coord.ErrNoNode)
	for i, r := range results {
		changed[i].stat = r.Stat
	}
	if errors.Is(err, coord.ErrNoAuth) {
		return fmt.Errorf("%w; closing and opening a node take the admin permission", err)
	}
	return err
}

// deny takes permissions from everyone but keys, and fails if it meets an ephemeral node.
// A node is listed only once no child can be added to it, so none is missed.
func (s *side) deny(ctx context.Context, step string, denied coord.Perm, keys ...coord.ACL) error {
	var users users
	err := s.walk(ctx, &walk{step: step, before: func(nodes []node) ([]node, error) {
		users.note(nodes)
		return nodes, s.setLists(ctx, nodes, func(acl []coord.ACL) []coord.ACL { return closedList(acl, denied, keys...) })
	}}, "")
	if err != nil {
		return err
	}
	return users.refusal(ctx, s)
}

// stopLeases still lets a holder that came at the last moment delete its node.
func (s *side) stopLeases(ctx context.Context) error {
	return s.deny(ctx, "stopping new leases", coord.PermCreate)
}

// retire closes a source, and records the highest token that it can have given.
func (s *side) retire(ctx context.Context, peer string) error {
	if s.State == closed {
		return nil
	}
	if err := s.mark(ctx, record{State: closing, Peer: peer}); err != nil {
		return err
	}
	if err := s.closeSource(ctx); err != nil {
		return err
	}
	floor, err := s.highestToken(ctx)
	if err != nil {
		return err
	}
	return s.mark(ctx, record{State: closed, Peer: peer, Floor: floor})
}

func (s *side) closeSource(ctx context.Context) error {
	if s.gate != nil {
		if err := s.setGate(ctx, true); err != nil {
			return err
		}
		return s.checkIdle(ctx)
	}
	if err := s.anchor(ctx); err != nil {
		return err
	}
	if err := s.stopLeases(ctx); err != nil {
		return err
	}
	if err := s.deny(ctx, "closing", writes); err != nil {
		return err
	}
	// The check fails in any case, so this never writes.
	_, err := s.session.Multi(ctx, coord.SetOp(s.path, nil, coord.AnyVersion), coord.CheckOp(s.lockPath(), 1))
	if errors.Is(err, coord.ErrBadVersion) {
		return fmt.Errorf("%s cannot be shown to be closed: its servers run with skipACL, or these credentials are a super user's", s.name)
	}
	return ignore(err, coord.ErrNoAuth, coord.ErrNoNode)
}

// anchor gives a tree without data a lasting child. Such a tree may be all containers, as under
// Curator's namespace. The servers would sweep it, and any client could make it again, open.
func (s *side) anchor(ctx context.Context) error {
	if s.hasData || s.path == "/" {
		return nil
	}
	create := coord.CreateOp(s.markerPath(), nil, coord.NodeACL(coord.WorldACL(coord.PermRead)))
	_, err := s.do(ctx, []coord.Op{create}, coord.ErrNodeExists, coord.ErrNoAuth) // An earlier run may have closed the root.
	return err
}

// setGate looks at the lock first, since the gate is not bound to a session.
func (s *side) setGate(ctx context.Context, closed bool) error {
	if _, err := s.session.Multi(ctx, coord.CheckOp(s.lockPath(), coord.AnyVersion)); err != nil {
		return err
	}
	return s.gate.SetClosed(ctx, closed)
}

// release opens a root, whose record first ceases to say that it is closed.
func (s *side) release(ctx context.Context) error {
	if s.State != unmarked {
		if err := s.mark(ctx, record{State: closing, Peer: s.Peer}); err != nil {
			return err
		}
	}
	return s.finish(ctx)
}

// finish opens a root and removes its record.
func (s *side) finish(ctx context.Context) (err error) {
	if s.gate != nil {
		err = s.setGate(ctx, false)
	} else {
		err = s.walk(ctx, &walk{
			step: "opening",
			before: func(nodes []node) ([]node, error) {
				return slices.DeleteFunc(nodes, func(n node) bool { return slices.Equal(n.acl, openedList(n.acl)) }), nil
			},
			after: func(nodes []node) error { return s.setLists(ctx, nodes, openedList) },
		}, "")
		if err == nil {
			_, err = s.do(ctx, []coord.Op{coord.DeleteOp(s.markerPath(), coord.AnyVersion)}, coord.ErrNoNode, coord.ErrNoAuth)
		}
	}
	if err == nil {
		_, err = s.do(ctx, []coord.Op{coord.DeleteOp(s.recordPath(), coord.AnyVersion)}, coord.ErrNoNode)
	}
	return err
}
