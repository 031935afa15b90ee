package recipes

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
)

// ErrLocked means that a TryLock or its like would have had to wait.
var ErrLocked = errors.New("held or awaited by another")

// A line is the waiting routine of every lock and election. A contender makes
// a sequential node, and has its turn once fewer than limit earlier nodes
// conflict with it.
type line struct {
	c      coord.Coordinator
	recipe string // as a [Trace] calls it
	path   string // the recipe's path
	dir    string // where the nodes are
	marker marker
	id     string
	limit  int
	// gate, if not nil, is a line whose turn one must hold to wait in this one.
	gate *line
	// watchdog, if not zero, is the longest that a lease lasts without a beat.
	watchdog time.Duration
	// invalid is what was wrong with the constructor's arguments.
	invalid error
}

func newLine(c coord.Coordinator, recipe, path string, m marker, id string) line {
	return line{c: forRecipe(c), recipe: recipe, path: path, dir: path, marker: m, id: id, limit: 1, invalid: coord.ValidatePath(path)}
}

// patience says whether a contender waits for its turn.
type patience bool

const (
	waitInLine patience = true
	tryOnce    patience = false
)

// errLostPlace means that a waiter's own node has been deleted.
var errLostPlace = errors.New("lost its place in line")

func (l *line) wait() *wait { return beginWait(l.c, l.recipe, l.path) }

// acquire returns a lease, or leaves no node.
func (l *line) acquire(ctx context.Context, call string, p patience) (*Lease, error) {
	return l.acquireBy(ctx, call, func(s coord.Session) (grant, error) {
		node, token, err := l.takeTurn(ctx, s, p)
		if err != nil {
			return grant{}, err
		}
		return l.grant(node, token), nil
	})
}

// acquireBy makes a lease of what attempt gets. A contender that loses its place,
// through expiry or deletion, starts again at the back.
func (l *line) acquireBy(ctx context.Context, call string, attempt func(coord.Session) (grant, error)) (*Lease, error) {
	if l.invalid != nil {
		return nil, failed(call, l.path, l.invalid)
	}
	w := l.wait()
	for {
		lease, err := onSession(ctx, l.c, func(s coord.Session) (*Lease, error) {
			g, err := attempt(s)
			if err != nil {
				return nil, err
			}
			lease, err := g.start(ctx, w)
			if err != nil {
				return nil, leave(ctx, g.held, err)
			}
			return lease, nil
		})
		if !errors.Is(err, errLostPlace) {
			err = withoutDoubt(ctx, err)
			w.failed(ctx, err)
			return lease, failed(call, l.path, err)
		}
	}
}

func (l *line) grant(node *ownNode, token int64) grant {
	g := grant{path: l.dir, session: node.session, token: token, held: node}
	if l.watchdog > 0 {
		g.watchdog = &watchdog{timeout: l.watchdog}
	}
	return g
}

// takeTurn returns a node whose turn has come, and its fencing token.
func (l *line) takeTurn(ctx context.Context, s coord.Session, p patience) (*ownNode, int64, error) {
	if l.gate != nil {
		pass, _, err := l.gate.takeTurn(ctx, s, p)
		if err != nil {
			return nil, 0, err
		}
		defer func() { _ = leave(ctx, pass, nil) }()
	}
	node, err := newOwnNode(ctx, s, l.dir, l.marker.text)
	if err != nil {
		return nil, 0, err
	}
	token, err := l.stand(ctx, node, p)
	if err != nil {
		return nil, 0, leave(ctx, node, err)
	}
	return node, token, nil
}

// leave removes nodes and returns the reason for leaving. A removal fails only
// when the node or its session is gone already, or the access list forbids it.
func leave(ctx context.Context, nodes holding, reason error) error {
	if err := cleanUp(ctx, func(ctx context.Context) error { return nodes.free(ctx, reason) }); errors.Is(err, coord.ErrNoAuth) {
		return errors.Join(reason, err)
	}
	return reason
}

// stand creates node and waits for its turn. Only a listing grants, never a
// wake-up: the one ahead may have given up, and node itself may be gone.
//
// The token is the zxid of the last change to that listing. A successor's
// listing shows this node's deletion, which is a later write.
func (l *line) stand(ctx context.Context, node *ownNode, p patience) (int64, error) {
	names, stat, err := node.create(ctx, []byte(l.id))
	if err != nil && node.name == "" {
		return 0, err
	}
	for ; ignore(err, coord.ErrNoNode) == nil; names, stat, err = node.session.Children(ctx, l.dir) {
		if !slices.Contains(names, node.name) {
			return 0, errLostPlace
		}
		ahead, nearest, err := blockers(names, node.name)
		switch {
		case err != nil:
			return 0, err
		case ahead < l.limit:
			if l.marker == latchMarker && len(names) >= crowd {
				publishFront(ctx, node.session, l.dir, names)
			}
			return stat.Pzxid, nil
		case p == tryOnce:
			return 0, ErrLocked
		case l.limit == 1:
			if l.marker == latchMarker && ahead%crowd == crowd-1 {
				publishFront(ctx, node.session, l.dir, names)
			}
			_, err = awaitChange(ctx, node.session, l.dir, nearest)
		default:
			// Any holder may be the next to go. The gate keeps this to one watcher.
			err = awaitChildren(ctx, node.session, l.dir, func(_ []string, now coord.Stat) bool { return now.Pzxid == stat.Pzxid })
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, err
}

// awaitChange waits until it is worth looking at a node again, and reports
// whether it is known to be gone. It watches through a data read, which unlike
// an existence check leaves no watch on a name that will never come back.
func awaitChange(ctx context.Context, s coord.Session, dir, name string) (gone bool, err error) {
	_, _, watch, err := s.GetW(ctx, join(dir, name))
	switch {
	case err == nil:
		return (<-watch).Type == coord.EventDeleted, nil
	case errors.Is(err, coord.ErrNoNode):
		return true, nil
	case errors.Is(err, coord.ErrNoAuth):
		// A node that its access list hides still shows in its parent.
		gone = true
		err = awaitChildren(ctx, s, dir, func(names []string, _ coord.Stat) bool {
			gone = !slices.Contains(names, name)
			return !gone
		})
		return gone, err
	}
	return false, err
}

// awaitChildren waits for dir's children to change, if dir exists and the
// listing that sets the watch is still as the caller expects.
func awaitChildren(ctx context.Context, s coord.Session, dir string, expected func([]string, coord.Stat) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	names, stat, watch, err := s.ChildrenW(ctx, dir)
	if err == nil && expected(names, stat) {
		<-watch
	}
	return ignore(err, coord.ErrNoNode)
}
