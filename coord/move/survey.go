package move

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
)

// mostNamed bounds the nodes that a refusal lists.
const mostNamed = 20

// users are the ephemeral nodes that a walk has met.
type users struct {
	first []node
	count int
}

func (u *users) note(nodes []node) {
	for _, n := range nodes {
		if n.stat.EphemeralOwner != 0 {
			if u.count++; u.count <= mostNamed {
				u.first = append(u.first, n)
			}
		}
	}
}

// refusal names them, with their data, which for a lock is its holder's id.
func (u *users) refusal(ctx context.Context, s *side) error {
	if u.count == 0 {
		return nil
	}
	var list strings.Builder
	for i, r := range s.session.Batch(ctx, each(u.first, func(n node) coord.Op { return coord.GetOp(n.path) })...) {
		fmt.Fprintf(&list, "\n  %q of session %#x", u.first[i].path, uint64(u.first[i].stat.EphemeralOwner))
		if len(r.Data) > 0 {
			fmt.Fprintf(&list, ", holding %.80q", r.Data)
		}
	}
	if u.count > mostNamed {
		fmt.Fprintf(&list, "\n  and %d more", u.count-mostNamed)
	}
	return fmt.Errorf("%w: stop the clients that have these leases or ephemeral nodes on %s:%s", ErrInUse, s.name, list.String())
}

func (s *side) checkIdle(ctx context.Context) error { return s.inspect(ctx, &walk{}) }

// inspect makes a walk that only reads, and fails if the root is absent or in use.
func (s *side) inspect(ctx context.Context, w *walk) error {
	var users users
	check := w.before
	w.step, w.before = "checking", func(nodes []node) ([]node, error) {
		s.hasData = s.hasData || slices.ContainsFunc(nodes, func(n node) bool { return n.stat.DataLength > 0 && n.stat.EphemeralOwner == 0 })
		if users.note(nodes); check != nil {
			return check(nodes)
		}
		return nodes, nil
	}
	if err := s.walk(ctx, w, ""); err != nil {
		return err
	}
	if w.seen == 0 {
		return fmt.Errorf("%s: %w", s.name, coord.ErrNoNode)
	}
	return users.refusal(ctx, s)
}

// survey looks for whatever would stop the copy.
func (m *mover) survey(ctx context.Context) error {
	return m.from.inspect(ctx, &walk{
		before: func(nodes []node) ([]node, error) {
			for _, n := range nodes {
				if _, err := m.listFor(n); err != nil && n.stat.EphemeralOwner == 0 {
					return nil, err
				}
			}
			return nodes, nil
		},
		listed: func(parent node, names []string) ([]string, error) {
			for _, name := range names {
				if parent.path == m.from.path && m.to.reserved(name) {
					return nil, fmt.Errorf("%w: %s keeps the name %q for itself", coord.ErrInvalid, m.to.name, name)
				}
			}
			copies, _, err := numbering(parent, names)
			return copies, err
		},
	})
}

// listFor returns the access list that a node's copy will have once it is open.
func (m *mover) listFor(n node) ([]coord.ACL, error) {
	acl := openedList(n.acl)
	switch {
	case m.DropACLs || slices.Contains(acl, openToAll[0]) && m.to.gate != nil:
		return openToAll, nil
	case m.to.gate != nil:
		return nil, fmt.Errorf("%w: %q has one, and %s has none", ErrAccessLists, n.path, m.to.name)
	}
	return acl, nil
}
