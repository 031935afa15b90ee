package lock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes/internal/await"
	"github.com/paddock/paddock/recipes/internal/errs"
	"github.com/paddock/paddock/recipes/internal/lease"
	"github.com/paddock/paddock/recipes/internal/znode"
)

const (
	// fixedTries bounds how often a contender starts over because another came just after it.
	// It should rarely be reached: one ordinary node makes all that follow ordinary, until the line is empty.
	fixedTries = 8
	// ordinaryFor is how long after a contender has found an ordinary node ahead the next
	// creates one at once. That spares a busy lock which others share a transaction.
	ordinaryFor = time.Second
)

var errStartOver = errors.New("the fixed node can neither stay nor be exchanged")

// contendFixed returns a node that holds the lock and its token, or leaves no node.
// It returns neither a node nor an error if the caller must contend with an ordinary one.
func (l *Lock) contendFixed(ctx context.Context, s coord.Session) (*znode.Own, int64, error) {
	var took time.Duration
	for try := range fixedTries {
		if saw := l.sawOrdinary.Load(); saw != nil && time.Since(*saw) < ordinaryFor {
			break
		}
		id, err := s.NewID(ctx)
		if err != nil {
			return nil, 0, err
		}
		// Back off after two lost races. Each race has one winner, so a crowd must spread out.
		if try > 1 {
			await.Backoff(ctx, await.Rand(id), took, 1<<(try-2))
		}
		began := time.Now()
		fixed, ordinary := znode.OwnWithID(s, l.Dir, l.Marker, layout.Fixed(id)), znode.OwnWithID(s, l.Dir, l.Marker, id)
		node, token, err := l.tryFixed(ctx, fixed, ordinary)
		if err == nil {
			return node, token, nil
		}
		if err := lease.Abandon(ctx, nodeSet{ordinary, fixed}, errs.Ignore(err, errStartOver)); err != nil {
			return nil, 0, err
		}
		took = time.Since(began)
	}
	return nil, 0, nil
}

// tryFixed creates the fixed node, and waits with that or with the ordinary one in its place.
// It returns the one that holds the lock, and its token.
func (l *Lock) tryFixed(ctx context.Context, fixed, ordinary *znode.Own) (*znode.Own, int64, error) {
	names, stat, err := fixed.Create(ctx, []byte(l.ID))
	if fixed.Name == "" {
		return nil, 0, err
	}
	self, _ := layout.ParseContender(fixed.Name)
	for ; errs.Ignore(err, coord.ErrNoNode) == nil; names, stat, err = fixed.Session.Children(ctx, l.Dir) {
		ahead, err := blockers(names, fixed.Name)
		switch {
		case err != nil:
			return nil, 0, err
		case l.noteAhead(ahead):
			token, err := l.waitAsOrdinary(ctx, fixed, ordinary, ahead)
			if ordinary.Name != "" || !errors.Is(err, coord.ErrNoNode) {
				return ordinary, token, err
			}
		case int64(znode.NextSequence(stat)) != self.Sequence+1:
			branch.Reached(ctx, "a fixed node is not the last")
			return nil, 0, errStartOver
		default:
			return fixed, stat.Pzxid, awaitFixed(ctx, fixed, ahead)
		}
	}
	return nil, 0, err
}

// waitAsOrdinary exchanges a fixed node for an ordinary one with its number, and waits with that.
// It fails with [coord.ErrNoNode] unless the nearest ordinary node ahead is still there. While
// that is, nobody behind takes the deletion of the fixed node for a release.
func (l *Lock) waitAsOrdinary(ctx context.Context, fixed, ordinary *znode.Own, ahead []layout.Contender) (int64, error) {
	branch.Reached(ctx, "a fixed node is behind an ordinary one")
	nearest := slices.MaxFunc(slices.DeleteFunc(ahead, layout.Contender.IsFixed), bySequence)
	stillAhead := coord.CheckOp(znode.Join(l.Dir, nearest.Name), coord.AnyVersion)
	err := ordinary.CreateBeside(ctx, fixed, []byte(l.ID), stillAhead, coord.DeleteOp(fixed.Path(), coord.AnyVersion))
	if errors.Is(err, coord.ErrNoAuth) && !coord.IsTemporary(err) || errors.Is(err, coord.ErrQuotaExceeded) {
		return 0, errStartOver // An access list hides that node, or a quota has no room for a second.
	} else if err != nil {
		return 0, err
	}
	fixed.Name = ""
	names, stat, err := ordinary.Session.Children(ctx, l.Dir)
	return l.wait(ctx, ordinary, coord.Result{Children: names, Stat: stat, Err: err}, 1, Block)
}

func isOrdinary(c layout.Contender) bool { return !c.IsFixed() }

// noteAhead reports whether an ordinary node is among those ahead, and remembers that.
func (l *Lock) noteAhead(ahead []layout.Contender) bool {
	if !slices.ContainsFunc(ahead, isOrdinary) {
		l.sawOrdinary.Store(nil)
		return false
	}
	now := time.Now()
	l.sawOrdinary.Store(&now)
	return true
}

// withPlaces returns a line without the fixed nodes that are behind an ordinary one.
// Those are about to be exchanged.
func withPlaces(line []layout.Contender) []layout.Contender {
	first := slices.IndexFunc(line, isOrdinary)
	if first < 0 {
		return line
	}
	return append(line[:first], slices.DeleteFunc(line[first:], layout.Contender.IsFixed)...)
}

// awaitFixed takes steps 2 and 3, and returns once all who are ahead have gone.
func awaitFixed(ctx context.Context, node *znode.Own, ahead []layout.Contender) (err error) {
	for len(ahead) > 0 && err == nil {
		if slices.SortFunc(ahead, bySequence); len(ahead) > 1 {
			if _, err := znode.AwaitChange(ctx, node.Session, node.Dir, ahead[len(ahead)-2].Name); err != nil {
				return err
			}
		}
		ahead, err = awaitNearest(ctx, node, ahead[len(ahead)-1].Name)
	}
	return err
}

// awaitNearest lists, and if nearest alone is ahead waits for it to change. It returns
// those who may still be ahead.
func awaitNearest(ctx context.Context, node *znode.Own, nearest string) ([]layout.Contender, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The node's own watch comes first, so that it is also restored first after a reconnect.
	reads := node.Session.Batch(ctx, coord.GetOp(node.Path()).Watched(), coord.GetOp(znode.Join(node.Dir, nearest)).Watched(), coord.ChildrenOp(node.Dir))
	own, other, list := &reads[0], &reads[1], &reads[2]
	if errs.Ignore(list.Err, coord.ErrNoNode) != nil {
		return nil, list.Err
	}
	ahead, err := blockers(list.Children, node.Name)
	switch {
	case err != nil || len(ahead) != 1 || ahead[0].Name != nearest:
		return ahead, err
	case own.Err != nil || other.Err != nil: // As when an access list hides a node.
		_, err := znode.AwaitChange(ctx, node.Session, node.Dir, nearest)
		return ahead, err
	case (<-other.Watch).Type != coord.EventDeleted || await.IsClosed(own.Watch):
		return ahead, nil
	}
	branch.Reached(ctx, "a deletion grants")
	return nil, nil
}
