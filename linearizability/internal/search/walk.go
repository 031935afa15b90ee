package search

import (
	"cmp"
	"math"
	"slices"
)

type verdict uint8

const (
	undecided verdict = iota
	legal
	illegal
)

// A walk is a depth-first search of the orders of one part, which never visits
// the same operations with the same worlds twice. Porcupine's is the same, but
// keeps a bit for every operation at every visit, and takes no shortcuts.
//
// Here an operation goes by its position in the part.
type walk[S, X any] struct {
	*Problem[S, X]
	part []int
	// quick takes the shortcuts, and tries first what returns first, so that an
	// operation is placed no sooner than it must be.
	quick bool

	done   []bool // by index in the history
	open   []int  // called, and not placed, in the order in which to try them
	called int
	path   []visit[S]
	seen   map[uint64][]place[S]

	verdict verdict
	longest []int // indices in the history
	agreed  int   // how much of longest is the start of path
}

// A place is where some orders lead.
type place[S any] struct {
	placed opSet
	worlds worlds[S]
}

// A visit is a place on the present path.
type visit[S any] struct {
	place[S]
	by, called  int // the operation that led here, and walk.called before it
	next, limit int // what is left to try of walk.open
}

// walk searches a part. If it is brief, it gives up after a number of steps
// that suits an easy part. It leaves done as it was.
func (p *Problem[S, X]) walk(g *guard, part []int, done []bool, quick, brief bool) *walk[S, X] {
	w := &walk[S, X]{Problem: p, part: part, quick: quick, done: done, seen: map[uint64][]place[S]{}}
	budget := math.MaxInt
	if brief {
		budget = 50_000 + 100*len(part)
	}
	w.enter(visit[S]{place: place[S]{worlds: p.start()}})
	for w.verdict == undecided && budget > 0 && g.failure() == nil {
		steps := len(w.path[len(w.path)-1].worlds)
		budget -= steps
		g.spend(steps)
		w.advance()
	}
	for _, i := range part {
		done[i] = false
	}
	w.path, w.seen = nil, nil
	return w
}

// advance tries one operation, or takes the last one back.
func (w *walk[S, X]) advance() {
	v := &w.path[len(w.path)-1]
	if v.next == v.limit {
		w.leave()
		return
	}
	k, at := v.next, w.open[v.next]
	v.next++
	var strands strandsFunc[S]
	if w.quick {
		if w.redundant(k) {
			return
		}
		strands = w.strands
	}
	next := w.step(v.worlds, w.part[at], strands)
	if len(next) == 0 {
		return
	}
	to := place[S]{v.placed.with(at, at+1), next}
	key := to.placed.hash()
	for i := range next {
		key += next[i].hash
	}
	if slices.ContainsFunc(w.seen[key], func(o place[S]) bool { return slices.Equal(o.placed, to.placed) && w.same(o.worlds, next) }) {
		return
	}
	w.seen[key] = append(w.seen[key], to)
	w.done[w.part[at]] = true
	w.open = slices.Delete(w.open, k, k+1)
	w.enter(visit[S]{place: to, by: at, called: w.called})
}

// enter opens what was called before the first return that is still to come.
func (w *walk[S, X]) enter(v visit[S]) {
	first := int64(math.MaxInt64)
	for _, at := range w.open {
		if first = min(first, w.returnOf(w.part[at])); w.quick {
			break
		}
	}
	for ; w.called < len(w.part) && w.callOf(w.part[w.called]) <= first; w.called++ {
		first = min(first, w.returnOf(w.part[w.called]))
		w.reopen(w.called)
	}
	v.limit = len(w.open)
	if w.quick {
		if k := slices.IndexFunc(w.open, func(at int) bool { return w.harmless(v.worlds, w.part[at]) }); k >= 0 {
			v.next, v.limit = k, k+1
		}
	}
	w.path = append(w.path, v)
	if len(w.path)-1 > len(w.longest) {
		w.longest = w.longest[:w.agreed]
		for _, v := range w.path[w.agreed+1:] {
			w.longest = append(w.longest, w.part[v.by])
		}
		w.agreed = len(w.longest)
	}
	if len(w.open) == 0 {
		w.verdict = legal
	}
}

func (w *walk[S, X]) leave() {
	last := len(w.path) - 1
	if last == 0 {
		w.verdict = illegal
		return
	}
	v := w.path[last]
	w.path, w.agreed = w.path[:last], min(w.agreed, last-1)
	w.open = slices.DeleteFunc(w.open, func(at int) bool { return at >= v.called })
	w.called, w.done[w.part[v.by]] = v.called, false
	w.reopen(v.by)
}

func (w *walk[S, X]) reopen(at int) {
	k, _ := slices.BinarySearchFunc(w.open, at, func(a, b int) int {
		if w.quick {
			return cmp.Or(cmp.Compare(w.returnOf(w.part[a]), w.returnOf(w.part[b])), a-b)
		}
		return a - b
	})
	w.open = slices.Insert(w.open, k, at)
}

// harmless reports whether placing i now rules no order out.
func (w *walk[S, X]) harmless(ws worlds[S], i int) bool {
	op := &w.ops[i]
	if op.Role != Stale && (w.shortcuts.Reads == nil || !w.shortcuts.Reads(i)) {
		return false
	}
	return !slices.ContainsFunc(ws, func(o world[S]) bool {
		if op.Role == Stale {
			return !o.done.has(i)
		}
		if !o.done.hasAll(op.After) {
			return true
		}
		next, _ := w.spec.Step(o.state, op)
		return len(next) != 1 || !w.spec.Equal(next[0], o.state)
	})
}

// redundant reports whether an open operation before the kth stands for it.
func (w *walk[S, X]) redundant(k int) bool {
	class := w.class(w.open[k])
	return class != 0 && slices.ContainsFunc(w.open[:k], func(at int) bool { return w.class(at) == class })
}

// class sets apart an operation that a stale read must follow.
func (w *walk[S, X]) class(at int) int {
	i := w.part[at]
	if w.shortcuts.Class == nil || (w.order.wakes != nil && len(w.order.wakes[i]) > 0) {
		return 0
	}
	return w.shortcuts.Class(i)
}

// A strandsFunc reports whether operation i, by leading from a world to a
// state, leaves another with no explanation.
type strandsFunc[S any] func(from world[S], i int, to S) bool

func (w *walk[S, X]) strands(from world[S], i int, to S) bool { return w.stranded(from, i, to) >= 0 }

func (w *walk[S, X]) stranded(from world[S], i int, to S) int {
	if w.shortcuts.Strands == nil {
		return -1
	}
	return w.shortcuts.Strands(i, from.state, to, func(j int) bool { return j == i || w.done[j] || from.done.has(j) })
}
