package recipes

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
)

// ErrSequenceExhausted means that a path has had 2^31 children, after which
// ZooKeeper's sequence numbers no longer give their order.
var ErrSequenceExhausted = errors.New("sequence numbers have run out: delete the parent node once it is empty, which restarts them")

// A Contender holds or waits for a lock or for leadership.
type Contender struct {
	// ID is what the contender calls itself, which need not be unique.
	ID string
	// Path is that of its node, which no other attempt shares.
	Path string
	// SessionID is the session that owns the node.
	SessionID int64
	// Since is when it joined the line, by a server's clock.
	Since time.Time
}

func contenderAt(path string, data []byte, stat coord.Stat) Contender {
	return Contender{ID: string(data), Path: path, SessionID: stat.EphemeralOwner, Since: stat.Ctime}
}

// A marker is what comes before the sequence number in a contender's name.
type marker struct {
	text   string
	shared bool // it does not conflict with others that are shared
}

var (
	lockMarker   = marker{text: "lock-"}
	latchMarker  = marker{text: "latch-"}
	permitMarker = marker{text: "lease-"}
	writeMarker  = marker{text: "__WRIT__"}
	readMarker   = marker{text: "__READ__", shared: true}

	// Every line honours all of these, kazoo's included: where two kinds of lock
	// meet on a path, waiting is safer than taking the other for a stranger.
	markers = []marker{
		lockMarker, latchMarker, permitMarker, writeMarker, readMarker,
		{text: "__lock__"}, {text: "__rlock__", shared: true},
	}
)

// A place is a contender's position in a line.
type place struct {
	name     string
	sequence int64
	shared   bool
}

// placeOf reports false for a child that is no contender.
func placeOf(name string) (place, bool) {
	for _, m := range markers {
		at := strings.LastIndex(name, m.text)
		// "block-0000000001" is not a lock's node.
		if at < 0 || (at > 0 && m.text[0] != '_' && name[at-1] != '-') {
			continue
		}
		if digits := name[at+len(m.text):]; len(digits) >= 10 && digits[0] != '+' {
			if sequence, err := strconv.ParseInt(digits, 10, 32); err == nil {
				return place{name, sequence, m.shared}, true
			}
		}
	}
	return place{}, false
}

// placesOf returns the contenders among names, first to last.
func placesOf(names []string) []place {
	var places []place
	for _, name := range names {
		if p, ok := placeOf(name); ok {
			places = append(places, p)
		}
	}
	slices.SortStableFunc(places, func(a, b place) int { return cmp.Compare(a.sequence, b.sequence) })
	return places
}

// blockers counts the contenders ahead of own that conflict with it, and names
// the nearest. Numbers can tie, as when Curator downgrades a write lock, and a
// tie counts as ahead.
func blockers(names []string, own string) (count int, nearest string, err error) {
	self, ok := placeOf(own)
	// At its limit the counter first wraps below zero, and then sticks.
	if !ok || self.sequence < 0 || self.sequence == math.MaxInt32 {
		return 0, "", ErrSequenceExhausted
	}
	highest := int64(math.MinInt64)
	for _, name := range names {
		p, ok := placeOf(name)
		if !ok || name == own || p.sequence > self.sequence || (p.shared && self.shared) {
			continue
		}
		count++
		if p.sequence > highest {
			highest, nearest = p.sequence, name
		}
	}
	return count, nearest, nil
}

// contenders reads up to most of the line's contenders, first to last.
func (l *line) contenders(ctx context.Context, call string, most int) ([]Contender, error) {
	if l.invalid != nil {
		return nil, failed(call, l.path, l.invalid)
	}
	found, err := onSession(ctx, l.c, func(s coord.Session) ([]Contender, error) {
		// The sync keeps a lagging server from naming a holder that has long gone.
		list := s.Batch(ctx, coord.SyncOp(), coord.ChildrenOp(l.dir))[1]
		if list.Err != nil {
			return nil, ignore(list.Err, coord.ErrNoNode)
		}
		return l.describe(ctx, s, placesOf(list.Children), most)
	})
	return found, failed(call, l.path, err)
}

// describe reads the first most of places that are still there.
func (l *line) describe(ctx context.Context, s coord.Session, places []place, most int) ([]Contender, error) {
	var found []Contender
	for len(places) > 0 && len(found) < most {
		reads := make([]coord.Op, min(len(places), most-len(found)))
		for i := range reads {
			reads[i] = coord.GetOp(join(l.dir, places[i].name))
		}
		places = places[len(reads):]
		for i, r := range s.Batch(ctx, reads...) {
			if r.Err == nil {
				found = append(found, contenderAt(reads[i].Path, r.Data, r.Stat))
			} else if !errors.Is(r.Err, coord.ErrNoNode) {
				return nil, r.Err
			}
		}
	}
	return found, nil
}
