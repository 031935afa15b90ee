package recipes

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// Nobody gets ahead of a candidate, so the leader is the first that is left of any
// listing, however old. Observers therefore keep theirs. And where there is a crowd,
// candidates store the front of one in the election's node, so that no observer
// has to list them all.
const (
	crowd       = 32
	frontLength = 4
	frontHeader = "front\n"
	// publishGrace is how long an observer waits for a new leader to store the front.
	publishGrace = 500*time.Millisecond + offBeat

	// An observer reads so many candidates that are gone before it turns to the stored
	// front, and before it lists them all.
	leaderAndNext, triesPerListing = 2, 8
)

// publishFront only saves others work, so it gives up at the first difficulty. It
// never overwrites what somebody else keeps in the node.
func publishFront(ctx context.Context, s coord.Session, dir string, names []string) {
	data, stat, err := s.Get(ctx, dir)
	unused := len(data) == 0 && stat.Mzxid == stat.Czxid
	if err != nil || (!unused && !strings.HasPrefix(string(data), frontHeader)) {
		return
	}
	places, front := placesOf(names), frontHeader
	for _, p := range places[:min(len(places), frontLength)] {
		front += p.name + "\n"
	}
	_, _ = s.Multi(ctx, setAt(dir, []byte(front), stat.Version)...)
}

// A lineFront is what an observer knows of the candidates, first to last.
type lineFront struct {
	dir    string
	places []place
}

// watchLeader watches only the leader's node while there is one, so that other
// candidates' coming and going wakes no observer.
func (f *lineFront) watchLeader(ctx context.Context, s coord.Session) (Contender, <-chan coord.Event, error) {
	leader, watch, err := f.firstLeft(ctx, s, leaderAndNext)
	if watch == nil && err == nil {
		leader, watch, err = f.firstPublished(ctx, s)
	}
	for watch == nil && err == nil {
		if leader, watch, err = f.firstLeft(ctx, s, triesPerListing); watch == nil && err == nil {
			watch, err = f.list(ctx, s)
		}
	}
	return leader, watch, err
}

// firstLeft returns no watch if so many of the known candidates are all gone.
func (f *lineFront) firstLeft(ctx context.Context, s coord.Session, tries int) (Contender, <-chan coord.Event, error) {
	for range min(tries, len(f.places)) {
		node := join(f.dir, f.places[0].name)
		data, stat, watch, err := s.GetW(ctx, node)
		if !errors.Is(err, coord.ErrNoNode) {
			return contenderAt(node, data, stat), watch, err
		}
		f.places = f.places[1:]
	}
	return Contender{}, nil, nil
}

// firstPublished is firstLeft for the stored front. If that is out of date, the new
// leader is about to store another, which is cheaper than a listing by every observer.
func (f *lineFront) firstPublished(ctx context.Context, s coord.Session) (Contender, <-chan coord.Event, error) {
	watchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	until := time.Now().Add(publishGrace)
	for {
		data, stat, changed, err := s.GetW(watchCtx, f.dir)
		front, ok := strings.CutPrefix(string(data), frontHeader)
		if !ok || stat.NumChildren < crowd || strings.Contains(front, "/") {
			return Contender{}, nil, ignore(err, coord.ErrNoNode)
		}
		f.places = placesOf(strings.Fields(front))
		if leader, watch, err := f.firstLeft(ctx, s, leaderAndNext); watch != nil || err != nil {
			return leader, watch, err
		}
		branch.Reached(ctx, "an observer waits for a new front")
		if _, fired := nextEvent(changed, until); !fired {
			return Contender{}, nil, nil
		}
	}
}

// list returns a watch only if there are no candidates.
func (f *lineFront) list(ctx context.Context, s coord.Session) (<-chan coord.Event, error) {
	names, listed, err := s.Children(ctx, f.dir)
	var r coord.Result
	switch f.places = placesOf(names); {
	case errors.Is(err, coord.ErrNoNode):
		if r = s.Batch(ctx, coord.ExistsOp(f.dir).Watched())[0]; r.Err == nil && !r.Exists {
			return r.Watch, nil
		}
	case err != nil:
		return nil, err
	case len(f.places) == 0:
		if r = s.Batch(ctx, coord.ChildrenOp(f.dir).Watched())[0]; r.Err == nil && r.Stat.Pzxid == listed.Pzxid {
			return r.Watch, nil
		}
	}
	// Short of a failure, there are candidates, or the line changed between the two reads.
	return nil, ignore(r.Err, coord.ErrNoNode)
}
