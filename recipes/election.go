package recipes

import (
	"context"
	"errors"
	"iter"
	"math"

	"github.com/paddock/paddock/coord"
)

// ErrNoLeader means that an election has no candidates.
var ErrNoLeader = errors.New("no leader")

// An Election chooses one leader among its candidates, in order of arrival.
//
// It can share a path with Curator's LeaderLatch.
type Election struct{ line line }

// NewElection returns the election at path. Others see id when this client
// leads, so an address makes a good one. A mere observer can leave it empty.
func NewElection(c coord.Coordinator, path, id string) *Election {
	return &Election{newLine(c, "Election", path, latchMarker, id)}
}

// Campaign stands for election and waits, until ctx ends, to win. Release the
// lease to resign. Most programs want Run.
func (e *Election) Campaign(ctx context.Context) (*Lease, error) {
	return e.line.acquire(ctx, "campaign", waitInLine)
}

// Run campaigns, and calls lead each time that it wins. The context that lead
// gets ends when leadership is lost or ctx ends, and lead must then return.
//
// After a loss Run drops lead's error and stands again. Otherwise it resigns,
// as it also does on a panic, and returns lead's error, or failing that ctx's.
func (e *Election) Run(ctx context.Context, lead func(context.Context, *Lease) error) error {
	return run(ctx, e.Campaign, lead)
}

// Leader returns the first candidate, or [ErrNoLeader]. That is a hint for
// finding the leader, which may have changed: only a [Lease] gives the right
// to act as one.
func (e *Election) Leader(ctx context.Context) (Contender, error) {
	first, err := e.line.contenders(ctx, "read leader", 1)
	if err != nil {
		return Contender{}, err
	}
	if len(first) == 0 {
		return Contender{}, failed("read leader", e.line.path, ErrNoLeader)
	}
	return first[0], nil
}

// Contenders returns the leader and then the other candidates, in order.
func (e *Election) Contenders(ctx context.Context) ([]Contender, error) {
	return e.line.contenders(ctx, "list contenders", math.MaxInt)
}

// Observe yields the leader, and again whenever it changes, with the zero
// Contender while there is none. It can skip a short term. It goes on across
// sessions, and ends with an error, such as ctx's.
func (e *Election) Observe(ctx context.Context) iter.Seq2[Contender, error] {
	return func(yield func(Contender, error) bool) {
		var last *Contender
		front, err := &lineFront{dir: e.line.dir}, e.line.invalid
		for more := true; more && err == nil; {
			more, err = onSession(ctx, e.line.c, func(s coord.Session) (bool, error) {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				leader, changed, err := front.watchLeader(ctx, s)
				if err != nil {
					return false, err
				}
				if (last == nil || last.Path != leader.Path || last.ID != leader.ID) && !yield(leader, nil) {
					return false, nil
				}
				last = &leader
				<-changed
				return true, nil
			})
		}
		if err != nil {
			yield(Contender{}, failed("observe leader", e.line.path, err))
		}
	}
}
