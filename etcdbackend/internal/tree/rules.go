package tree

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

var (
	// ErrAccessLists refuses a list that would not be enforced.
	ErrAccessLists = fmt.Errorf("%w: etcd has no access lists; guard the root with etcd's users and TLS", errors.ErrUnsupported)

	errClosed = fmt.Errorf("the root is closed to writes: %w", coord.ErrNoAuth)
	errNotDue = errors.New("not due")
)

// IsOpen reports whether an access list lets everyone do everything, as etcd does.
func IsOpen(acl []coord.ACL) bool {
	return !slices.ContainsFunc(acl, func(entry coord.ACL) bool { return entry != coord.WorldACL(coord.PermAll) })
}

func matches(n *layout.Node, version int32) error {
	switch {
	case n == nil:
		return coord.ErrNoNode
	case version != coord.AnyVersion && version != n.Version:
		return coord.ErrBadVersion
	}
	return nil
}

func (p *Plan) create(op *coord.Op) (string, error) {
	path := op.Path
	parentPath, _ := layout.Split(path)
	parent := p.withDir(parentPath)
	if parent.Node == nil {
		return "", coord.ErrNoNode
	}
	if op.Mode&coord.Sequential != 0 {
		path = fmt.Sprintf("%s%010d", path, parent.Dir.Created)
	}
	c := p.node(path)
	switch {
	case c.Node != nil:
		return "", coord.ErrNodeExists
	case parent.Node.Owner != 0:
		return "", coord.ErrEphemeralParent
	}
	n := &layout.Node{
		Data: op.Data, Czxid: p.zxid, Mzxid: p.zxid, Ctime: p.txn.Now, Mtime: p.txn.Now,
		TTL: op.TTL.Milliseconds(), Container: op.Mode&coord.Container != 0, Replaces: p.Before[path].Node != nil,
	}
	if op.Mode&coord.Ephemeral != 0 {
		n.Owner = p.txn.Session
	}
	if parent.Dir.Created < math.MaxInt32 { // It sticks there, as ZooKeeper's does.
		parent.Dir.Created++
	}
	p.count(parentPath, parent, n, 1)
	c.Node, c.NodeRevision, c.NodeWritten = n, p.txn.Revision, true
	p.write(path, c)
	return path, nil
}

// count adds a child to its parent's Dir, or with -1 takes it away.
func (p *Plan) count(path string, parent Change, child *layout.Node, delta int32) {
	if child.Owner != 0 {
		parent.Live += delta
	} else {
		parent.Dir.Persistent += delta
	}
	if !parent.DirWritten {
		parent.Dir.Changes = 0
	}
	parent.Dir.Changes++
	parent.Dir.Ephemeral, parent.Dir.Pzxid, parent.DirRevision, parent.DirWritten = parent.Live, p.zxid, p.txn.Revision, true
	p.write(path, parent)
}

func (p *Plan) set(op *coord.Op) (coord.Stat, error) {
	c := p.withDir(op.Path)
	if err := matches(c.Node, op.Version); err != nil {
		return coord.Stat{}, err
	}
	n := *c.Node
	n.Data, n.Mzxid, n.Mtime, n.Replaces = op.Data, p.zxid, p.txn.Now, n.Replaces && c.NodeWritten
	n.Version++
	c.Node, c.NodeRevision, c.NodeWritten = &n, p.txn.Revision, true
	p.write(op.Path, c)
	if p.Before[op.Path].Live > 0 && !slices.Contains(p.Counted, op.Path) {
		p.Counted = append(p.Counted, op.Path)
	}
	c.Live -= p.txn.Lapsed[op.Path]
	return c.Stat(p.txn.ZxidOffset), nil
}

func (p *Plan) delete(op *coord.Op) error {
	if op.Path == "/" {
		return fmt.Errorf("%w: the root cannot be deleted", coord.ErrInvalid)
	}
	// The parent is read first, so that one round trip fetches both.
	parentPath, _ := layout.Split(op.Path)
	parent, c := p.withDir(parentPath), p.withDir(op.Path)
	if parent.Node == nil {
		return coord.ErrNoNode
	}
	if err := matches(c.Node, op.Version); err != nil {
		return err
	}
	if c.Dir.Persistent > 0 || c.Live > 0 {
		p.racy = c.Dir.Persistent == 0
		return coord.ErrNotEmpty
	}
	if at, ok := c.Due(); p.txn.Sweeping && (!ok || at >= p.txn.Now) {
		return errNotDue
	}
	p.count(parentPath, parent, c.Node, -1)
	p.write(op.Path, Change{NodeWritten: true, DirWritten: true})
	return nil
}
