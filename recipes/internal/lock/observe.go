package lock

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/internal/retry"
	"github.com/paddock/paddock/recipes/internal/await"
	"github.com/paddock/paddock/recipes/internal/errs"
	"github.com/paddock/paddock/recipes/internal/znode"
)

// No candidate ever gets ahead of another, so the leader is the first that remains of
// any listing, however old. Observers therefore keep theirs. Where candidates are
// many, they also store the first few names in the election's node as a hint, so that
// no observer has to list them all.
const (
	manyCandidates = 32
	hintLength     = 4
	hintHeader     = "front\n"
	hintGrace      = 500*time.Millisecond + await.Skew // for a new leader to store the hint

	// An observer reads so many candidates that are gone before it turns to the hint,
	// and before it lists them all.
	leaderAndNext, triesPerListing = 2, 8
)

// ObserveLeader calls report with the first contender, and again whenever that
// changes, until report returns false or an error is final.
func (l *Lock) ObserveLeader(ctx context.Context, report func(Contender) bool) error {
	if l.Invalid != nil {
		return l.Invalid
	}
	var last *Contender
	ctx, stop := context.WithCancel(retry.UntilMended(ctx))
	defer stop()
	_, err := retry.OnSession(ctx, l.Client, func(s coord.Session) (struct{}, error) {
		o := &observer{dir: l.Dir} // An earlier session's listing may be from before a restore.
		for {
			watchCtx, cancel := context.WithCancel(ctx)
			leader, changed, err := o.watchLeader(watchCtx, s)
			if err != nil || (last == nil || last.Path != leader.Path || last.ID != leader.ID) && !report(leader) {
				cancel()
				return struct{}{}, err
			}
			last = &leader
			<-changed
			cancel()
		}
	})
	return err
}

// storeHint writes the first few candidates among names to the node dir. It only saves
// others work, so it ignores errors. It never overwrites data of another kind.
func storeHint(ctx context.Context, s coord.Session, dir string, names []string) {
	data, stat, err := s.Get(ctx, dir)
	unused := len(data) == 0 && stat.Mzxid == stat.Czxid
	if err != nil || (!unused && !strings.HasPrefix(string(data), hintHeader)) {
		return
	}
	candidates, hint := layout.Contenders(names), hintHeader
	for _, p := range candidates[:min(len(candidates), hintLength)] {
		hint += p.Name + "\n"
	}
	_, _ = s.Multi(ctx, znode.SetAt(dir, []byte(hint), stat.Version)...)
}

// An observer holds the candidates that it knows of on one session, first to last.
type observer struct {
	dir        string
	candidates []layout.Contender
}

// watchLeader returns the leader and a watch for the next change. While there is a
// leader it watches that node alone, so that other candidates wake no observer.
func (o *observer) watchLeader(ctx context.Context, s coord.Session) (Contender, <-chan coord.Event, error) {
	leader, watch, err := o.firstRemaining(ctx, s, leaderAndNext)
	if watch == nil && err == nil {
		leader, watch, err = o.firstHinted(ctx, s)
	}
	for watch == nil && err == nil {
		if leader, watch, err = o.firstRemaining(ctx, s, triesPerListing); watch == nil && err == nil {
			watch, err = o.list(ctx, s)
		}
	}
	return leader, watch, err
}

// firstRemaining reads and watches the first known candidate that still exists. It
// returns no watch if it has tried so many and all were gone.
func (o *observer) firstRemaining(ctx context.Context, s coord.Session, tries int) (Contender, <-chan coord.Event, error) {
	for range min(tries, len(o.candidates)) {
		node := znode.Join(o.dir, o.candidates[0].Name)
		data, stat, watch, err := s.GetW(ctx, node)
		if !errors.Is(err, coord.ErrNoNode) {
			return ContenderAt(node, data, stat), watch, err
		}
		o.candidates = o.candidates[1:]
	}
	return Contender{}, nil, nil
}

// firstHinted is firstRemaining for the stored hint. If that is out of date it waits a
// moment for the new leader to store another, which is cheaper than a listing.
func (o *observer) firstHinted(ctx context.Context, s coord.Session) (Contender, <-chan coord.Event, error) {
	watchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	until := time.Now().Add(hintGrace)
	for {
		data, stat, changed, err := s.GetW(watchCtx, o.dir)
		hint, ok := strings.CutPrefix(string(data), hintHeader)
		if !ok || stat.NumChildren < manyCandidates || strings.Contains(hint, "/") {
			return Contender{}, nil, errs.Ignore(err, coord.ErrNoNode)
		}
		o.candidates = layout.Contenders(strings.Fields(hint))
		if leader, watch, err := o.firstRemaining(ctx, s, leaderAndNext); watch != nil || err != nil {
			return leader, watch, err
		}
		branch.Reached(ctx, "an observer waits for a new hint")
		if _, fired := await.Event(changed, until); !fired {
			return Contender{}, nil, nil
		}
	}
}

// list reads the candidates anew. If there are none, it returns a watch for the first to come.
func (o *observer) list(ctx context.Context, s coord.Session) (<-chan coord.Event, error) {
	names, listed, err := s.Children(ctx, o.dir)
	var r coord.Result
	switch o.candidates = layout.Contenders(names); {
	case errors.Is(err, coord.ErrNoNode):
		if r = s.Batch(ctx, coord.ExistsOp(o.dir).Watched())[0]; r.Err == nil && !r.Exists {
			return r.Watch, nil
		}
	case err != nil:
		return nil, err
	case len(o.candidates) == 0:
		if r = s.Batch(ctx, coord.ChildrenOp(o.dir).Watched())[0]; r.Err == nil && r.Stat.Pzxid == listed.Pzxid {
			return r.Watch, nil
		}
	}
	// Short of a failure, there are candidates, or the children changed between the two reads.
	return nil, errs.Ignore(r.Err, coord.ErrNoNode)
}
