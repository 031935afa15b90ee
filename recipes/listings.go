package recipes

import (
	"slices"
	"sync"
)

// listings are what a [Queue] remembers from one take to the next.
type listings struct {
	mu sync.Mutex
	// lanes holds, by lane, the items that were last listed there and are not
	// known to be gone, oldest first. Whatever was put since comes after them.
	lanes map[string][]string
	// delayed holds the delayed items, soonest first, as of the zxid delayedAt.
	delayed   []string
	delayedAt int64
}

func (l *listings) remember(lane string, items []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lanes[lane] = items
}

func (l *listings) count(lane string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.lanes[lane])
}

// oldest returns up to n known items that match.
func (l *listings) oldest(lane string, n int, match func(string) bool) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var items []string
	for _, item := range l.lanes[lane] {
		if len(items) == n {
			break
		}
		if match(item) {
			items = append(items, item)
		}
	}
	return items
}

// forget closes the gaps from the front, where items are taken, so that its
// cost does not grow with the backlog.
func (l *listings) forget(lane string, items ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, item := range items {
		known := l.lanes[lane]
		if i := slices.Index(known, item); i >= 0 {
			copy(known[1:i+1], known[:i])
			known[0], l.lanes[lane] = "", known[1:]
		}
	}
}

func (l *listings) delayedAsOf(zxid int64) ([]string, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.delayed, l.delayedAt == zxid
}

func (l *listings) rememberDelayed(items []string, zxid int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.delayed, l.delayedAt = items, zxid
}
