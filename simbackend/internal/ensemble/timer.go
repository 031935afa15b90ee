package ensemble

import (
	"container/heap"
	"math"
	"time"
)

// Never is later than any time.
const Never = time.Duration(math.MaxInt64)

// A Timer calls a function at a time on the world's clock.
type Timer struct {
	world *World
	fire  func()
	at    time.Duration
	id    int // breaks ties, whatever the order in which they were set
	index int // in the heap, or -1

	routine func() bool
}

// NewTimer returns a stopped timer.
func (w *World) NewTimer(fire func()) *Timer {
	w.serial++
	return &Timer{world: w, fire: fire, id: w.serial, index: -1}
}

// Set starts the timer or moves it.
func (t *Timer) Set(at time.Duration) {
	t.at = at
	if t.index < 0 {
		heap.Push(&t.world.timers, t)
	} else {
		heap.Fix(&t.world.timers, t.index)
	}
}

// Stop stops the timer if it is running.
func (t *Timer) Stop() {
	if t.index >= 0 {
		heap.Remove(&t.world.timers, t.index)
	}
}

// setBy makes sure that the timer fires no later than at.
func (t *Timer) setBy(at time.Duration) {
	if t.index < 0 || at < t.at {
		t.Set(at)
	}
}

// NextTimer returns when the next timer is due, or [Never].
func (w *World) NextTimer() time.Duration {
	if len(w.timers) == 0 {
		return Never
	}
	return w.timers[0].at
}

// Advance moves the clock forward to t. It fires nothing.
func (w *World) Advance(t time.Duration) { w.now = max(w.now, t) }

// FireTimer fires one timer, and reports whether one was due.
func (w *World) FireTimer() bool {
	if w.NextTimer() > w.now {
		return false
	}
	w.timers[0].Fire()
	return true
}

type timerHeap []*Timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	return h[i].at < h[j].at || (h[i].at == h[j].at && h[i].id < h[j].id)
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	t := x.(*Timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.index = nil, (*h)[:last], -1
	return t
}
