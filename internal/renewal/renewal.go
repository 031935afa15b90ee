// Package renewal holds the requests by which a client keeps its session alive.
package renewal

import "github.com/paddock/paddock/coord"

var (
	// Sync renews a session on which no lease relies.
	Sync = &coord.Op{Kind: coord.OpSync, Path: "/"}
	// Quorum renews one on which a lease does. A leader checks the session for
	// each operation, so an empty multi would succeed on one that has moved or is
	// being expired.
	Quorum = &coord.Op{Kind: coord.OpMulti, Ops: []coord.Op{coord.CheckOp("/", coord.AnyVersion)}}
)

// Is reports whether op looks like a renewal. The first release's was an empty multi.
func Is(op *coord.Op) bool {
	if op.Kind == coord.OpMulti && len(op.Ops) == 1 {
		only := &op.Ops[0]
		return only.Kind == coord.OpCheck && only.Path == "/" && only.Version == coord.AnyVersion
	}
	return op.Kind == coord.OpSync || (op.Kind == coord.OpMulti && len(op.Ops) == 0)
}
