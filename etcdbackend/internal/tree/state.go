// Package tree applies the rules of package coord's tree to what a client knows
// of some paths. It does no I/O: its caller commits a [Plan] on the condition
// that this knowledge is still true.
package tree

import (
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

// A State is what is stored about one path. The zero State is an absent node.
type State struct {
	Node *layout.Node // never modified
	Dir  layout.Dir
	// NodeRevision and DirRevision are those of the keys, or 0 without them.
	NodeRevision, DirRevision int64
	// Live counts the ephemeral children. It can fall while neither key changes.
	Live int32
}

// Stat describes a node that exists.
func (s State) Stat(zxidOffset int64) coord.Stat {
	n, children := s.Node, s.Dir.Persistent+s.Live
	pzxid := max(n.Czxid, s.Dir.Pzxid)
	if s.Expired() {
		// Nothing records when they went. This rises with each, and is the same for every reader.
		pzxid = layout.ExpiryZxid(pzxid, s.Dir.Ephemeral-s.Live)
	}
	return coord.Stat{
		Czxid: n.Czxid + zxidOffset, Mzxid: n.Mzxid + zxidOffset, Pzxid: pzxid + zxidOffset,
		Ctime: time.UnixMilli(n.Ctime), Mtime: time.UnixMilli(n.Mtime),
		Version: n.Version, ChildVersion: 2*s.Dir.Created - children,
		EphemeralOwner: n.Owner, DataLength: int32(len(n.Data)), NumChildren: children,
	}
}

// Expired reports whether a child has gone with its session since the Dir was written.
func (s State) Expired() bool { return s.Live < s.Dir.Ephemeral }

// Due returns the time after which the node is to be removed, if it then has no
// ephemeral child.
func (s State) Due() (at int64, ok bool) {
	switch {
	case s.Node == nil || s.Dir.Persistent > 0:
		return 0, false
	case s.Node.TTL != 0:
		return s.Node.Mtime + s.Node.TTL, true
	}
	return 0, s.Node.Container && s.Dir.Created > 0
}

// Owner returns the session of an ephemeral node, or else 0.
func (s State) Owner() int64 {
	if s.Node == nil {
		return 0
	}
	return s.Node.Owner
}
