// Package lock decides who holds a mutex, a read/write lock, a permit or leadership.
//
//  1. A contender creates an ephemeral sequential node, and lists its siblings.
//  2. If fewer than the limit of those with a lower number conflict with it, it has
//     won. The limit is one but for a semaphore, and only readers do not conflict.
//  3. Otherwise it watches its predecessor, and lists again when that changes. Only
//     a listing grants, never an event: the predecessor may merely have given up,
//     and the contender's own node may be gone.
//  4. The winner's node becomes a lease. Package lease keeps it and deletes it.
//
// The invariant is that no more than the limit of conflicting nodes have won at
// once. The server gives out numbers in order, so a listing that shows a node also
// shows every lower one that still exists, and no lower one can appear later.
//
// The fencing token is the parent's Pzxid in the winning listing. A successor wins
// on a listing without this node, and the node's removal has raised the Pzxid.
//
// # A hand-over without a listing
//
// Step 3 puts a round trip between a release and the next grant. A mutex's waiter saves it by
// listing while its predecessor still holds the lock. Such a contender is called early, and
// says so in its node's name. In place of step 3:
//
//	a. If the nearest node ahead is not early, it lists after the release, as above.
//	b. Otherwise it waits until the second nearest has gone. Then, in one round trip, it reads
//	   and watches the nearest, lists, and watches its own node.
//	c. If only the nearest is ahead, its deletion grants. The token is that listing's Pzxid, or
//	   the nearest's Mzxid if that is greater. After any other event it lists again.
//	d. If a listing has nobody ahead, it has won with that Pzxid. If an early waiter is behind,
//	   it first writes its own node, since that waiter may have listed before it did.
//
// Holders stay apart because only a downgrade puts a node in front of a waiter, and an early
// contender never downgrades. Nobody replaces its node, so each keeps its place.
//
// Tokens rise. Say that A is the nearest, and that its deletion grants B. Whoever was gone at B's
// listing has a token from before its own removal, and so below B's Pzxid. A's token is lower too:
//   - If A won in step c, it is from before the removal of A's predecessor.
//   - If A won in step d with no early waiter behind, it is from before B's node was created.
//   - Otherwise it is from before A's write. Either B has read that Mzxid, or the write fires B's
//     watch. The watch ends at a reconnect, which could hide the write behind the deletion.
//
// Other contenders, such as a MultiMutex or an older release's mutex, do not make that write. Hence step a.
//
// The watch on its own node keeps a waiter that an operator has deleted from being granted. That needs events
// to come in order, which a store does not promise. So no contender there is early. Step d would also slow it down.
package lock

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/handover"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/internal/retry"
	"github.com/paddock/paddock/internal/witness"
	"github.com/paddock/paddock/recipes/internal/errs"
	"github.com/paddock/paddock/recipes/internal/lease"
	"github.com/paddock/paddock/recipes/internal/znode"
)

var (
	// ErrLocked is recipes.ErrLocked.
	ErrLocked = errors.New("held or awaited by another")
	// ErrSequenceExhausted is recipes.ErrSequenceExhausted.
	ErrSequenceExhausted = errors.New("sequence numbers have run out: delete the parent node once it is empty, which restarts them")

	errNodeGone = errors.New("the waiter has lost its node")
)

// A Lock is one kind of contender's view of a lock, a semaphore or an election.
type Lock struct {
	Client coord.Coordinator
	Tracer lease.Tracer
	Path   string // the recipe's path
	Dir    string // where the contenders' nodes are
	Marker layout.Marker
	ID     string // stored in each node
	Limit  int    // how many conflicting contenders may hold it at once
	// Gate, if not nil, is a mutex that a contender holds while it waits for this lock.
	Gate *Lock
	// ListsEarly is for a lock with one holder, whose lease has that node alone and never downgrades.
	ListsEarly bool
	// BeatTimeout is that of [lease.Grant].
	BeatTimeout time.Duration
	// Invalid is what was wrong with the constructor's arguments.
	Invalid error

	// writeRefused means that an access list has kept an early contender from writing its node.
	writeRefused atomic.Bool
}

// New returns a lock with room for one holder.
func New(c coord.Coordinator, tracer lease.Tracer, path string, marker layout.Marker, id string) *Lock {
	return &Lock{Client: c, Tracer: tracer, Path: path, Dir: path, Marker: marker, ID: id, Limit: 1, Invalid: coord.ValidatePath(path)}
}

// A Mode says whether a contender waits for others.
type Mode bool

// The modes. Try fails with [ErrLocked] where Block would wait for a live contender.
const (
	Block Mode = true
	Try   Mode = false
)

// Acquire returns a lease, or leaves no node. call names it in errors.
func (l *Lock) Acquire(ctx context.Context, call string, mode Mode) (*lease.Lease, error) {
	return l.acquire(ctx, call, func(ctx context.Context, s coord.Session) (lease.Grant, error) {
		node, token, err := l.contend(ctx, s, mode)
		return lease.Grant{Path: l.Dir, Session: s, Token: token, Nodes: node, BeatTimeout: l.BeatTimeout, Kind: kinds[l.Marker]}, err
	})
}

// kinds leaves out the mutex, whose kind is zero.
var kinds = map[layout.Marker]witness.Kind{
	layout.Latch: witness.Leadership, layout.Permit: witness.Permit, layout.Read: witness.ReadLock, layout.Write: witness.WriteLock,
}

// Run is [lease.Run] on this lock.
func (l *Lock) Run(ctx context.Context, call string, work func(context.Context, *lease.Lease) error) error {
	return lease.Run(ctx, func(ctx context.Context) (*lease.Lease, error) { return l.Acquire(ctx, call, Block) }, work)
}

// acquire starts a lease on what win returns. A contender that loses its node,
// through expiry or deletion, starts again behind all the others.
func (l *Lock) acquire(ctx context.Context, call string, win func(context.Context, coord.Session) (lease.Grant, error)) (*lease.Lease, error) {
	if l.Invalid != nil {
		return nil, errs.Wrap(call, l.Path, l.Invalid)
	}
	ctx, attempt := retry.Waiting(ctx), lease.Begin(l.Tracer)
	for {
		held, err := retry.OnSession(ctx, l.Client, func(s coord.Session) (*lease.Lease, error) {
			grant, err := win(ctx, s)
			if err != nil {
				return nil, err
			}
			held, err := grant.Start(ctx, attempt)
			if err != nil {
				return nil, lease.Abandon(ctx, grant.Nodes, err)
			}
			return held, nil
		})
		if !errors.Is(err, errNodeGone) {
			err = errs.Definite(ctx, err)
			attempt.Failed(ctx, err)
			return held, errs.Wrap(call, l.Path, err)
		}
	}
}

// contend returns a node that holds the lock and its fencing token, or leaves no node.
func (l *Lock) contend(ctx context.Context, s coord.Session, mode Mode) (*znode.Own, int64, error) {
	limit := l.Limit
	switch {
	case l.Gate != nil && mode == Try:
		// A try does not take the gate, where other calls would fail it although there
		// is room for all. It leaves room for each contender that is there.
		waiters, _, err := s.Children(ctx, l.Gate.Dir)
		if errs.Ignore(err, coord.ErrNoNode) != nil {
			return nil, 0, err
		}
		live, _, err := countLive(ctx, s, l.Gate.Dir, layout.Contenders(waiters), limit)
		if err != nil {
			return nil, 0, err
		}
		limit -= live
	case l.Gate != nil:
		gate, _, err := l.Gate.contend(ctx, s, mode)
		if err != nil {
			return nil, 0, err
		}
		defer func() { _ = lease.Abandon(ctx, gate, nil) }()
	}
	asking, agreed := handover.ListEarly.Ask(ctx)
	id, err := s.NewID(asking)
	if err != nil {
		return nil, 0, err
	}
	var (
		node  *znode.Own
		token int64
	)
	if l.ListsEarly && mode == Block && agreed() && !l.writeRefused.Load() {
		node = znode.OwnWithID(s, l.Dir, l.Marker, layout.Early(id))
		token, err = (&earlyWaiter{lock: l, node: node}).wait(ctx)
	} else {
		node = znode.OwnWithID(s, l.Dir, l.Marker, id)
		token, err = l.wait(ctx, node, limit, mode)
	}
	if err != nil {
		return nil, 0, lease.Abandon(ctx, node, err)
	}
	return node, token, nil
}

// wait takes steps 1 to 3 of the package comment, and returns the token.
func (l *Lock) wait(ctx context.Context, node *znode.Own, limit int, mode Mode) (int64, error) {
	s := node.Session
	names, stat, err := node.Create(ctx, []byte(l.ID))
	if node.Name == "" {
		return 0, err
	}
	for ; errs.Ignore(err, coord.ErrNoNode) == nil; names, stat, err = s.Children(ctx, l.Dir) {
		ahead, err := blockers(names, node.Name)
		switch {
		case err != nil:
			return 0, err
		case len(ahead) < limit:
			if l.Marker == layout.Latch && len(names) >= manyCandidates {
				storeHint(ctx, s, l.Dir, names)
			}
			return stat.Pzxid, nil
		case mode == Try:
			err = outwaitDead(ctx, s, l.Dir, ahead, limit)
		case limit == 1:
			if l.Marker == layout.Latch && len(ahead)%manyCandidates == manyCandidates-1 {
				storeHint(ctx, s, l.Dir, names)
			}
			_, err = znode.AwaitChange(ctx, s, l.Dir, slices.MaxFunc(ahead, bySequence).Name)
		default:
			// Any holder may be the next to go. The gate keeps this to one watcher.
			err = znode.AwaitChildren(ctx, s, l.Dir, func(_ []string, now coord.Stat) bool { return now.Pzxid == stat.Pzxid })
		}
		if err != nil {
			return 0, err
		}
	}
	return 0, err
}

// blockers returns the contenders ahead of own that conflict with it. Numbers can
// tie, as after a downgrade, and a tie counts as ahead.
func blockers(names []string, own string) (ahead []layout.Contender, err error) {
	if !slices.Contains(names, own) {
		return nil, errNodeGone
	}
	self, ok := layout.ParseContender(own)
	// At its limit the counter first wraps below zero, and then sticks.
	if !ok || self.Sequence < 0 || self.Sequence == math.MaxInt32 {
		return nil, ErrSequenceExhausted
	}
	for _, name := range names {
		c, ok := layout.ParseContender(name)
		if ok && name != own && c.Sequence <= self.Sequence && (!c.Marker.Shared() || !self.Marker.Shared()) {
			ahead = append(ahead, c)
		}
	}
	return ahead, nil
}

func bySequence(a, b layout.Contender) int { return cmp.Compare(a.Sequence, b.Sequence) }
