package tree

import "github.com/paddock/paddock/coord"

// A write is logged, and sent to the followers, as a transaction: its outcome,
// with names generated and access lists expanded. These are its parts' sizes.
const (
	word     = 4
	envelope = 32 + 12 // a header, and a digest of the tree
)

// LoggedSize returns the size of the transaction of the write op, which has
// just succeeded under zxid.
func (t *Tree) LoggedSize(zxid int64, op *coord.Op) int {
	changes := t.Since(zxid - 1)
	if op.Kind == coord.OpSetACL {
		return envelope + word + len(op.Path) + aclSize(t.nodes[op.Path].acl) + word
	}
	size := envelope + bodySize(op)
	for i := range changes {
		if c := &changes[i]; c.Event == coord.EventCreated {
			size += len(c.Path) + aclSize(c.ACL)
		}
	}
	return size
}

// bodySize leaves out the path and the access list of a create, which the server decides.
func bodySize(op *coord.Op) int {
	switch {
	case op.Kind == coord.OpMulti:
		size := word
		for i := range op.Ops {
			size += 2*word + bodySize(&op.Ops[i])
		}
		return size
	case op.Kind == coord.OpDelete:
		return word + len(op.Path)
	case op.Kind == coord.OpCheck:
		return 2*word + len(op.Path)
	case op.Kind == coord.OpSet:
		return 3*word + len(op.Path) + len(op.Data)
	case op.TTL != 0:
		return 3*word + len(op.Data) + 8
	case op.Mode&coord.Container != 0:
		return 3*word + len(op.Data)
	}
	return 3*word + len(op.Data) + 1
}

func aclSize(acl []coord.ACL) int {
	size := word
	for _, entry := range acl {
		size += 3*word + len(entry.Scheme) + len(entry.ID)
	}
	return size
}

// ClosingSize returns the size of the transaction that would end a session,
// which lists its ephemeral nodes.
func (t *Tree) ClosingSize(session int64) int {
	size := envelope + word
	for path := range t.ephemerals[session] {
		size += word + len(path)
	}
	return size
}

// Retract takes back the last write, which was made under zxid.
func (t *Tree) Retract(zxid int64) { t.undo(len(t.history) - len(t.Since(zxid-1))) }
