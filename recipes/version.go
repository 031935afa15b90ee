package recipes

import "github.com/paddock/paddock/coord"

// After 2^32-1 writes a node's version is -1, which a request takes for any. So
// every condition on a version is built here.

// setAt is a set that holds only at version. Only -1 is followed by 0.
func setAt(path string, data []byte, version int32) []coord.Op {
	ops := []coord.Op{coord.SetOp(path, data, version)}
	if version == coord.AnyVersion {
		ops = append(ops, coord.CheckOp(path, 0))
	}
	return ops
}

// checkAt is a check that holds only at version, of a node that has no data. At
// -1 it has to set the node.
func checkAt(path string, version int32) []coord.Op {
	if version == coord.AnyVersion {
		return setAt(path, []byte{}, version)
	}
	return []coord.Op{coord.CheckOp(path, version)}
}
