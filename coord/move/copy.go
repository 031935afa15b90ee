package move

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/paddock/paddock/coord"
)

const mostDeliveries = 100

// withData calls use with each node that is still there and its data, a few megabytes at a time.
func (m *mover) withData(ctx context.Context, nodes []node, use func([]node, [][]byte) error) error {
	for run := range runs(nodes, len(nodes), bytesAtOnce, func(n node) int { return int(n.stat.DataLength) }) {
		results, err := m.from.do(ctx, each(run, func(n node) coord.Op { return coord.GetOp(n.path) }), coord.ErrNoNode)
		if err != nil {
			return err
		}
		var found []node
		var data [][]byte
		for i, r := range results {
			if r.Err == nil {
				found, data = append(found, run[i]), append(data, r.Data)
			}
		}
		if err := use(found, data); err != nil {
			return err
		}
	}
	return nil
}

func (m *mover) copy(ctx context.Context) error {
	return m.from.walk(ctx, &walk{
		step: "copying",
		before: func(nodes []node) ([]node, error) {
			return nodes, m.withData(ctx, nodes, func(nodes []node, data [][]byte) error { return m.create(ctx, nodes, data) })
		},
		listed: func(parent node, names []string) ([]string, error) {
			if len(names) > 0 && deadLetterPath.MatchString(path.Join(parent.path, names[0])) {
				if err := m.from.sortByAge(ctx, parent.path, names); err != nil {
					return nil, err
				}
			}
			copies, next, err := numbering(parent, names)
			if err == nil {
				err = m.to.advanceCounter(ctx, parent.copy, next-len(names))
			}
			return copies, err
		},
	}, m.to.path)
}

func (m *mover) create(ctx context.Context, nodes []node, data [][]byte) error {
	var creates, letters, sets []coord.Op // apart, since a set must have a later zxid, and so must each dead letter
	for i, n := range nodes {
		acl, err := m.listFor(n)
		if err != nil {
			return err
		}
		restricted := !slices.Equal(acl, openToAll)
		if m.to.gate == nil {
			acl = closedList(acl, writes, m.to.key)
		}
		isRoot := n.path == m.from.path
		switch create := coord.CreateOp(n.copy, data[i], coord.NodeACL(acl...)); {
		case !isRoot && deadLetterPath.MatchString(n.path):
			letters = append(letters, create)
		case !isRoot:
			creates = append(creates, create)
		case restricted: // Otherwise the root keeps the list that its operator gave it.
			creates = append(creates, coord.SetACLOp(n.copy, acl, coord.AnyVersion))
		}
		set := coord.SetOp(n.copy, data[i], coord.AnyVersion)
		switch empty := len(data[i]) == 0; {
		case !isRoot && itemName.MatchString(n.path): // Its version counts its deliveries.
			sets = append(sets, slices.Repeat([]coord.Op{set}, int(min(uint32(n.stat.Version), mostDeliveries)))...)
		case isRoot && !empty, empty && n.stat.Mzxid != n.stat.Czxid: // An empty Value has version 0 until it is set.
			sets = append(sets, set)
		}
	}
	if err := m.to.write(ctx, creates); err != nil {
		return err
	}
	if _, err := m.to.do(ctx, letters); err != nil {
		return err
	}
	return m.to.write(ctx, sets)
}

// verify reads both sides again, and counts the nodes.
func (m *mover) verify(ctx context.Context) error {
	w := &walk{
		step: "verifying",
		before: func(nodes []node) ([]node, error) {
			return nodes, m.withData(ctx, nodes, func(nodes []node, data [][]byte) error { return m.compare(ctx, nodes, data) })
		},
		listed: func(parent node, names []string) ([]string, error) {
			copies, _, err := numbering(parent, names)
			return copies, err
		},
	}
	err := m.from.walk(ctx, w, m.to.path)
	m.from.Nodes = w.seen
	return err
}

func (m *mover) compare(ctx context.Context, nodes []node, data [][]byte) error {
	gets := each(nodes, func(n node) coord.Op { return coord.GetOp(n.copy) })
	lists := each(nodes, func(n node) coord.Op { return coord.GetACLOp(n.copy) })
	results, err := m.to.do(ctx, slices.Concat(gets, lists))
	if err != nil {
		return err
	}
	for i, n := range nodes {
		got, isRoot := results[i], n.path == m.from.path
		acl, err := m.listFor(n)
		var differs string
		switch {
		case err != nil:
			return err
		case !bytes.Equal(got.Data, data[i]):
			differs = "data"
		case !isRoot && !slices.Equal(openedList(results[len(nodes)+i].ACL), acl):
			differs = "access list"
		case !isRoot && got.Stat.Czxid <= m.from.Floor:
			differs = "zxid, which has not been raised"
		case n.stat.EphemeralOwner != 0 || max(n.stat.Mzxid, n.stat.Czxid) > m.from.Floor:
			differs = "source, which was written to after it was closed"
		case isRoot || got.Stat.NumChildren != n.stat.NumChildren:
			if err := m.dropSwept(ctx, n); err != nil {
				return err
			}
		}
		if differs != "" {
			return fmt.Errorf("the copy of %q fails verification by its %s", n.path, differs)
		}
	}
	return nil
}

// dropSwept removes the copies of containers and TTL nodes that the source's servers have since removed.
func (m *mover) dropSwept(ctx context.Context, parent node) error {
	originals, err := m.from.do(ctx, []coord.Op{coord.ChildrenOp(parent.path)}, coord.ErrNoNode)
	if err != nil {
		return err
	}
	copies, err := m.to.do(ctx, []coord.Op{coord.ChildrenOp(parent.copy)})
	if err != nil {
		return err
	}
	wanted, _, err := numbering(parent, originals[0].Children)
	slices.Sort(wanted)
	for _, name := range m.to.own(parent.copy, copies[0].Children) {
		if _, found := slices.BinarySearch(wanted, name); !found && err == nil {
			err = m.to.visit(ctx, &walk{step: "verifying", after: func(nodes []node) error { return m.to.remove(ctx, nodes) }},
				[]node{{path: path.Join(parent.copy, name)}})
		}
	}
	return err
}
