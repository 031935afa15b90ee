package recipes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
)

// readyName is the node whose creation starts a round. Curator waits for it.
const readyName = "ready"

// participantName matches a UUID, as Curator writes it or as kazoo does.
var participantName = regexp.MustCompile(`^(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})$`)

// A DoubleBarrier makes participants start a piece of work together and finish
// it together. It works in rounds: a round starts once size participants are
// waiting and the one before is over, and is over once all of them have left.
// Somebody who arrives during a round waits for the next.
//
// Unlike Curator's, whose node names it has, it keeps the round's roster in the
// node at its path. That is what makes it safe to use again at once.
type DoubleBarrier struct {
	client coord.Coordinator
	path   string
	size   int
}

// A Participant is one place in a round of a [DoubleBarrier].
type Participant struct {
	barrier *DoubleBarrier
	lease   *Lease
	round   round
}

// A round is what the node at a barrier's path says.
type round struct {
	roster []string // sorted
	stat   coord.Stat
}

func (r round) includes(name string) bool {
	_, found := slices.BinarySearch(r.roster, name)
	return found
}

// NewDoubleBarrier returns the barrier at path for size participants, which all
// of them must agree on.
func NewDoubleBarrier(c coord.Coordinator, path string, size int) *DoubleBarrier {
	return &DoubleBarrier{forRecipe(c), path, size}
}

// An entrant is one call of Enter. It keeps its name from session to session,
// so it cannot be counted twice while an old session's node lingers.
type entrant struct {
	*DoubleBarrier
	node    ownNode
	arrived int64 // the zxid of its first node
}

// Enter returns once a round that includes the caller has started. ctx bounds
// only the wait. The caller must Leave.
func (b *DoubleBarrier) Enter(ctx context.Context) (*Participant, error) {
	if err := cmp.Or(coord.ValidatePath(b.path), atLeastOne("the size", b.size)); err != nil {
		return nil, failed("enter barrier", b.path, err)
	}
	e := &entrant{DoubleBarrier: b, node: ownNode{dir: b.path}}
	p, err := onSession(ctx, b.client, func(s coord.Session) (p *Participant, err error) {
		e.node.session = s
		if e.node.name == "" {
			e.node.name, err = s.NewID(ctx)
		}
		for p == nil && (err == nil || replyLost(ctx, err)) {
			p, err = e.step(ctx, s)
		}
		return p, err
	})
	if err != nil && e.node.name != "" {
		err = leave(ctx, &e.node, withoutDoubt(ctx, err))
	}
	return p, failed("enter barrier", b.path, err)
}

// step looks at the barrier and does the next thing, which may be to wait. Only
// the roster lets anybody pass, never a wake-up.
func (e *entrant) step(ctx context.Context, s coord.Session) (*Participant, error) {
	watchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	reads := s.Batch(watchCtx, coord.ChildrenOp(e.path).Watched(), coord.ExistsOp(e.node.path()),
		coord.ExistsOp(join(e.path, readyName)), coord.GetOp(e.path))
	list, own, ready, roster := &reads[0], &reads[1], &reads[2], &reads[3]
	if err := cmp.Or(list.Err, own.Err, ready.Err, roster.Err); errors.Is(err, coord.ErrNoNode) {
		return nil, makeDir(ctx, s, e.path, persistent)
	} else if err != nil {
		return nil, err
	}
	last, err := decodeRound(roster)
	if err != nil {
		return nil, err
	}
	e.arrived = cmp.Or(e.arrived, own.Stat.Czxid)
	switch {
	case last.includes(e.node.name):
		return e.pass(ctx, last, own.Stat)
	case !own.Exists:
		_, err = s.Create(ctx, e.node.path(), []byte{}, coord.Ephemeral)
	case own.Stat.EphemeralOwner != s.ID():
		err = s.Delete(ctx, e.node.path(), coord.AnyVersion)
	case list.Stat.Mzxid != last.stat.Mzxid:
		// A round started between the reads.
	default:
		if ops := e.start(last, list.Children, ready); ops != nil {
			_, err = s.Multi(ctx, ops...)
		} else {
			<-list.Watch
		}
	}
	return nil, ignore(ignore(ignore(err, coord.ErrNoNode), coord.ErrNodeExists), coord.ErrBadVersion)
}

// start returns the transaction that starts a round, or nil if it is too early.
// It fails if somebody who was counted has withdrawn.
func (e *entrant) start(last round, names []string, ready *coord.Result) []coord.Op {
	waiting := slices.DeleteFunc(names, func(name string) bool { return !participantName.MatchString(name) })
	// A ready node without a roster is Curator's: it has counted, and may be gone.
	counted := ready.Stat.Czxid > e.arrived && ready.Stat.Czxid != last.stat.Mzxid
	if slices.ContainsFunc(waiting, last.includes) || (len(waiting) < e.size && !counted) {
		return nil
	}
	ops := setAt(e.path, []byte(strings.Join(waiting, "\n")), last.stat.Version)
	for _, name := range waiting {
		ops = append(ops, coord.CheckOp(join(e.path, name), coord.AnyVersion))
	}
	if ready.Exists {
		ops = append(ops, coord.DeleteOp(join(e.path, readyName), coord.AnyVersion))
	}
	return append(ops, coord.CreateOp(join(e.path, readyName), []byte{}))
}

// pass also lets through an entrant that was counted and then lost its node. The
// others may have left by now, so its lease is over from the start.
func (e *entrant) pass(ctx context.Context, r round, own coord.Stat) (*Participant, error) {
	lease, err := grant{path: e.path, session: e.node.session, token: r.stat.Mzxid, held: &e.node}.start(ctx, nil)
	if err != nil {
		return nil, err
	}
	if own.EphemeralOwner != e.node.session.ID() || own.Czxid > r.stat.Mzxid {
		lease.cancel(errNodeDeleted)
	}
	return &Participant{e.DoubleBarrier, lease, r}, nil
}

func decodeRound(r *coord.Result) (round, error) {
	roster := strings.Fields(string(r.Data))
	if !slices.IsSorted(roster) || slices.ContainsFunc(roster, func(name string) bool { return !participantName.MatchString(name) }) {
		return round{}, fmt.Errorf("%w: the node holds something other than a roster", ErrMalformed)
	}
	return round{roster, r.Stat}, nil
}

// Context ends when the participant leaves or may have been given up for dead,
// which is before the others can stop waiting for it: see [Lease.Context]. Do
// the round's work under it, but do not pass it to Leave.
func (p *Participant) Context() context.Context { return p.lease.Context() }

// Leave returns once everybody in the round has called Leave or lost its place.
// If the caller may have lost its own, Leave waits all the same and then returns
// [ErrLeaseLost]. If ctx ends first the caller has still left, and can call Leave
// again to go on waiting.
func (p *Participant) Leave(ctx context.Context) error {
	if err := p.lease.Release(ctx); ignore(err, ErrLeaseLost) != nil {
		return err
	}
	_, err := onSession(ctx, p.barrier.client, func(s coord.Session) (struct{}, error) {
		return struct{}{}, p.awaitOthers(ctx, s)
	})
	if err != nil {
		return failed("leave barrier", p.barrier.path, withoutDoubt(ctx, err))
	}
	return p.lease.Release(ctx) // For its verdict.
}

func (p *Participant) awaitOthers(ctx context.Context, s coord.Session) error {
	dir := p.barrier.path
	for {
		names, _, err := s.Children(ctx, dir)
		if err != nil {
			return ignore(err, coord.ErrNoNode)
		}
		i := slices.IndexFunc(names, p.round.includes)
		if i < 0 {
			break
		}
		if _, err := awaitChange(ctx, s, dir, names[i]); err != nil {
			return err
		}
	}
	// A ready node left behind would let Curator's next round pass early.
	for ready := join(dir, readyName); ; {
		_, stat, err := s.Exists(ctx, ready)
		if err == nil && stat.Czxid == p.round.stat.Mzxid {
			err = s.Delete(ctx, ready, coord.AnyVersion)
		}
		if !replyLost(ctx, err) {
			return ignore(err, coord.ErrNoNode)
		}
	}
}
