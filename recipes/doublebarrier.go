package recipes

import (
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
	p.lease.end(errReleased)
	b := p.barrier
	if awaitWithGrace(ctx, p.lease.removed, cleanUpGrace) {
		verdict := p.lease.Release(ctx)
		if ignore(verdict, ErrLeaseLost) != nil {
			return verdict
		}
		_, err := onSession(ctx, b.client, func(s coord.Session) (struct{}, error) { return struct{}{}, p.awaitOthers(ctx, s) })
		if err == nil {
			return verdict
		}
		return failed("leave barrier", b.path, withoutDoubt(ctx, err))
	}
	return failed("leave barrier", b.path, contextError(ctx, b.client.Session))
}

// A seat is the holding of a [Participant].
type seat struct {
	*ownNode
	round round
}

// free keeps the round's lowest name until the others have gone. Curator's leave
// returns when it finds one node left, because it takes that to be the lowest.
func (s seat) free(ctx context.Context, reason error) error {
	if !errors.Is(reason, errReleased) {
		return s.ownNode.free(ctx, reason)
	}
	names, _, err := s.session.Children(ctx, s.dir)
	names = slices.DeleteFunc(names, func(name string) bool { return !s.round.includes(name) })
	if err != nil || len(names) == 0 || names[0] != s.name {
		return s.ownNode.free(ctx, reason)
	}
	for _, name := range slices.Backward(names[1:]) {
		for gone := false; !gone && err == nil; {
			gone, err = awaitChange(ctx, s.session, s.dir, name)
		}
	}
	if err := s.ownNode.free(ctx, reason); s.session.Err() == nil {
		return err
	}
	return nil // The listing has shown that it kept its place until it left.
}

// awaitOthers waits for the first name that is left, which goes last.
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
