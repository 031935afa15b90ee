package ensemble

import (
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/internal/tree"
)

// The commands here read something, and leave the answer in themselves.

// MultiRead makes several gets and listings, each of which fails alone.
type MultiRead struct {
	Ops     []coord.Op
	Results []coord.Result
}

func (q *MultiRead) run(c *Conn) error {
	q.Results = make([]coord.Result, len(q.Ops))
	size := 0
	for i := range q.Ops {
		c.world.read(c, &q.Ops[i], &q.Results[i])
		size += len(q.Results[i].Data)
		for _, name := range q.Results[i].Children {
			size += len(name) + 16
		}
		// A small request could otherwise ask for any amount of memory.
		if size > 64*c.world.MaxRequestSize {
			q.Results = nil
			return errOversize
		}
	}
	return nil
}

// CountBelow counts the nodes below a path, at any depth.
type CountBelow struct {
	Path  string
	Count int
}

func (q *CountBelow) run(c *Conn) error {
	var r coord.Result
	c.world.read(c, &coord.Op{Kind: coord.OpChildren, Path: q.Path}, &r)
	q.Count = c.world.Tree.CountBelow(c.server.applied, q.Path)
	return r.Err
}

// Ephemerals lists the session's nodes whose paths start with Prefix.
type Ephemerals struct {
	Prefix string
	Paths  []string
}

func (q *Ephemerals) run(c *Conn) error { //nolint:unparam // It implements Command.
	prefix := q.Prefix
	if trimmed := strings.TrimSpace(prefix); trimmed == "" || trimmed == "/" {
		prefix = ""
	}
	q.Paths = slices.DeleteFunc(c.world.Tree.EphemeralsAsOf(c.server.applied, c.session.id), func(path string) bool {
		return !strings.HasPrefix(path, prefix)
	})
	return nil
}

// WhoAmI lists the connection's identities, with the user's name for a digest.
type WhoAmI struct{ Identities []tree.Identity }

func (q *WhoAmI) run(c *Conn) error { //nolint:unparam // It implements Command.
	for _, id := range c.identities {
		if id.Scheme == "digest" {
			id.ID, _, _ = strings.Cut(id.ID, ":")
		}
		q.Identities = append(q.Identities, id)
	}
	return nil
}
