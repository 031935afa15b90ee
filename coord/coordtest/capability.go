package coordtest

import (
	"errors"
	"slices"

	"github.com/paddock/paddock/coord"
)

// A Capability is a part of the contract that a backend may refuse as a whole,
// with [errors.ErrUnsupported].
type Capability string

// AccessLists are Tree.SetACL, and any list on a node but the one that lets
// everyone do everything.
const AccessLists Capability = "access lists"

func (t *trial) has(c Capability) bool { return !slices.Contains(t.lacks, c) }

func (t *trial) need(c Capability) {
	t.Helper()
	if !t.has(c) {
		t.Skipf("the backend has no %s", c)
	}
}

// needing returns the cases, each skipped without a capability.
func needing(c Capability, cases []testCase) []testCase {
	for i, plain := range cases {
		cases[i].body = func(t *trial) {
			t.need(c)
			plain.body(t)
		}
	}
	return cases
}

var capabilityCases = []testCase{
	{"AccessListIsKeptOrRefused", func(t *trial) {
		c, readOnly := t.client("c"), world(coord.PermRead)
		for _, op := range []coord.Op{
			coord.CreateOp("/n", nil, coord.NodeACL(readOnly...)),
			coord.MultiOp(coord.CreateOp("/m", nil), coord.CreateOp("/m/n", nil, coord.NodeACL(readOnly...))),
			coord.SetACLOp("/", readOnly, anyVersion),
		} {
			if t.has(AccessLists) {
				t.do(c, op)
			} else {
				t.refuses(c, op, errors.ErrUnsupported)
			}
		}
		if t.has(AccessLists) {
			t.Equal(readOnly, t.do(c, coord.GetACLOp("/m/n")).ACL)
		} else {
			t.Empty(t.children(c, "/"))
		}
	}},
}
