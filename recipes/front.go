package recipes

import (
	"context"
	"errors"
	"strings"

	"github.com/paddock/paddock/coord"
)

// Nobody gets ahead of a candidate, so the leader is the first that is left of any
// listing, however old. Observers therefore keep theirs. And where there is a crowd,
// candidates store the front of one in the election's node, so that no observer
// has to list them all.
const (
	crowd       = 32
	frontLength = 8
	frontHeader = "front\n"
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
	for published := true; ; published = false {
		leader, watch, err := f.firstLeft(ctx, s)
		if watch != nil || err != nil {
			return leader, watch, err
		}
		if published {
			err = f.readPublished(ctx, s)
		} else {
			watch, err = f.list(ctx, s)
		}
		if watch != nil || err != nil {
			return Contender{}, watch, err
		}
	}
}

// firstLeft returns no watch if a listing would be quicker than to go on trying.
func (f *lineFront) firstLeft(ctx context.Context, s coord.Session) (Contender, <-chan coord.Event, error) {
	for tries := 0; tries < frontLength && len(f.places) > 0; tries++ {
		node := join(f.dir, f.places[0].name)
		data, stat, watch, err := s.GetW(ctx, node)
		if !errors.Is(err, coord.ErrNoNode) {
			return contenderAt(node, data, stat), watch, err
		}
		f.places = f.places[1:]
	}
	f.places = nil
	return Contender{}, nil, nil
}

func (f *lineFront) readPublished(ctx context.Context, s coord.Session) error {
	data, stat, err := s.Get(ctx, f.dir)
	if front, ok := strings.CutPrefix(string(data), frontHeader); ok && stat.NumChildren >= crowd {
		if f.places = placesOf(strings.Fields(front)); strings.Contains(front, "/") {
			f.places = nil
		}
	}
	return ignore(err, coord.ErrNoNode)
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
