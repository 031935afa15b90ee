package recipes

import (
	"context"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

const (
	// idleName is the directory in which waiting consumers line up.
	idleName = "idle"

	// A consumer gives those ahead of it a few round trips to claim an item,
	// within these bounds.
	leastHeadStart = 100 * time.Millisecond
	mostHeadStart  = 500 * time.Millisecond
)

// An idler is a consumer that has found nothing to take. So that one item does
// not set them all reading, they line up, and only the first looks at every
// change. The rest follow the queue through a persistent watch, which costs no
// request, and look only if an item stays unclaimed: the further back, the later.
// So the line only saves work. Nobody waits for a dead consumer's session to end.
type idler struct {
	queue   *Queue
	session coord.Session
	node    *ownNode // nil until it has lined up
	ahead   map[string]bool

	events    <-chan coord.Event
	stop      func() // ends events
	headStart time.Duration

	free     map[string]time.Time // the items that look unclaimed, and since when
	finished map[string]bool      // items whose deletion came before their claim's
	delayed  []string
	moving   time.Time // when another last seemed to be moving those that are due
}

func (i *idler) isFirst() bool { return len(i.ahead) == 0 }

// wait returns when it is worth looking again. changed is the watch of the last
// look, if the idler was first then, and delayed is what that look saw.
func (i *idler) wait(ctx context.Context, changed <-chan coord.Event, delayed []string) error {
	if i.node == nil {
		if err := i.lineUp(ctx); err != nil || !i.isFirst() {
			return err // The last look came before the persistent watch.
		}
	}
	i.free, i.finished, i.delayed = map[string]time.Time{}, map[string]bool{}, slices.Clone(delayed)
	i.moving = time.Now()
	if i.isFirst() {
		nextEvent(changed, i.nextLook())
		return nil
	}
	for !i.isFirst() {
		e, fired := nextEvent(i.events, i.nextLook())
		switch {
		case !fired:
			branch.Reached(ctx, "an idle consumer looks out of turn")
			return nil
		case e == coord.Event{}:
			clear(i.ahead) // The watch has ended.
		case e.Type == coord.EventRecheck:
			branch.Reached(ctx, "an idle consumer has missed events")
			return i.recount(ctx)
		default:
			i.note(e)
		}
	}
	i.stop()
	return nil
}

// lineUp leaves the idler first if the servers refuse it a node or a watch.
func (i *idler) lineUp(ctx context.Context) (err error) {
	if i.node, err = newOwnNode(ctx, i.session, i.queue.child(idleName), lockMarker.text); err != nil {
		return err
	}
	names, _, err := i.node.create(ctx, nil)
	if err != nil || len(i.before(names)) == 0 {
		return nil // The next look meets any error that matters.
	}
	watchCtx, stop := context.WithCancel(ctx)
	began := time.Now()
	r := i.session.Batch(watchCtx, coord.WatchTreeOp(i.queue.path))[0]
	i.events, i.stop = r.Watch, stop
	i.headStart = min(max(16*time.Since(began), leastHeadStart), mostHeadStart)
	if r.Err != nil {
		return nil
	}
	return i.recount(ctx)
}

func (i *idler) recount(ctx context.Context) error {
	names, _, err := i.session.Children(ctx, i.node.dir)
	if i.ahead = i.before(names); i.isFirst() {
		i.stop()
	}
	return ignore(err, coord.ErrNoNode)
}

func (i *idler) before(names []string) map[string]bool {
	ahead := map[string]bool{}
	for _, p := range placesOf(names) {
		if p.name == i.node.name {
			return ahead
		}
		ahead[p.name] = true
	}
	return nil
}

// note takes in what an event says of the line and of the items.
func (i *idler) note(e coord.Event) {
	q, dir, name := i.queue, parentOf(e.Path), baseOf(e.Path)
	item, isClaim := strings.CutPrefix(name, takenPrefix)
	isClaim = isClaim && dir == q.path
	isItem := parentOf(dir) == q.path && isLane(baseOf(dir)) && len(itemsAmong([]string{name})) == 1
	_, isFree := i.free[item]
	switch created := e.Type == coord.EventCreated; {
	case e.Type == coord.EventDataChanged:
	case dir == i.node.dir:
		delete(i.ahead, name)
	case dir == q.child(delayedName) && delayedItem.MatchString(name):
		if at, found := slices.BinarySearch(i.delayed, name); created && !found {
			i.delayed = slices.Insert(i.delayed, at, name)
		} else if !created && found {
			i.delayed, i.moving = slices.Delete(i.delayed, at, at+1), time.Now()
		}
	case isClaim && !created && i.finished[item]:
		delete(i.finished, item)
	case isItem && created, isClaim && !created:
		i.free[item] = time.Now()
	case isItem && !isFree:
		i.finished[item] = true
	case isItem, isClaim:
		delete(i.free, item)
	}
}

// nextLook returns when to look, or the zero time if there is nothing to look for.
// Each doubling of the line waits one head start more, so a long one that is all
// dead is still passed quickly.
func (i *idler) nextLook() (at time.Time) {
	rank := len(i.ahead)
	if len(i.free) > rank {
		return time.Now() // There is one for each of those ahead, too.
	}
	if len(i.delayed) > 0 {
		if at = dueOf(i.delayed[0]); at.Before(i.moving) {
			at = i.moving
		}
	}
	for _, since := range i.free {
		if at.IsZero() || since.Before(at) {
			at = since
		}
	}
	if at.IsZero() {
		return at
	}
	return at.Add(time.Duration(bits.Len(uint(rank)))*i.headStart + time.Duration(rank+1)*offBeat)
}

func (i *idler) leave(ctx context.Context) {
	if i.stop != nil {
		i.stop()
	}
	if i.node != nil {
		_ = leave(ctx, i.node, nil) // If this fails, the node goes with its session.
	}
}
