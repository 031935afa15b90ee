package model

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sort"

	"github.com/paddock/paddock/linearizability/internal/search"
)

// A stint is when an operation may take effect.
type stint struct {
	call, ret int64
	op        int
	// Of the stints that ended, in order: the latest call so far, and the earliest still to come.
	lastCall, nextCall int64
}

// stints are operations that ended, by return, and those in doubt, by call.
type stints struct{ ended, doubted []stint }

func (s stints) with(t stint, answered bool) stints {
	if answered {
		s.ended = append(s.ended, t)
	} else {
		s.doubted = append(s.doubted, t)
	}
	return s
}

func (s stints) index() {
	slices.SortFunc(s.ended, func(a, b stint) int { return cmp.Compare(a.ret, b.ret) })
	last, next := int64(0), int64(math.MaxInt64)
	for k := range s.ended {
		front, back := &s.ended[k], &s.ended[len(s.ended)-1-k]
		last, next = max(last, front.call), min(next, back.call)
		front.lastCall, back.nextCall = last, next
	}
}

func (s stints) endedBy(t int64) int {
	return sort.Search(len(s.ended), func(k int) bool { return s.ended[k].ret > t })
}

// during yields the operations that may take effect between two moments.
func (s stints) during(from, to int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, t := range s.ended[s.endedBy(from):] {
			if t.nextCall > to {
				break
			}
			if t.call < to && !yield(t.op) {
				return
			}
		}
		for _, t := range s.doubted {
			if t.call > to || !yield(t.op) {
				return
			}
		}
	}
}

// pending counts those of them that are not done.
func (s stints) pending(from, to int64, done func(int) bool) (n int) {
	for i := range s.during(from, to) {
		if !done(i) {
			n++
		}
	}
	return n
}

// A registerFuture knows which versions and values later operations need. So
// the search sees at once that a write came too early, and not only after it
// has tried every order of the writes around it.
type registerFuture[V comparable] struct {
	ops              []search.Op[RegisterOp[V]]
	versions         needs
	deadline         []int64 // by operation: when the state that it needs had come about
	readers, writers map[V]stints
	writes           stints
	wild             stints     // updates in doubt, which may write anything
	matters          map[V]bool // some operation may depend on the value
}

func registerShortcuts[V comparable](ops []search.Op[RegisterOp[V]], initial V) search.Shortcuts[Cell[V]] {
	f := &registerFuture[V]{ops: ops, readers: map[V]stints{}, writers: map[V]stints{}, matters: map[V]bool{}}
	for i := range ops {
		if ops[i].Role != search.Ignored && !f.refused(i) {
			f.add(i)
		}
	}
	f.versions.sort()
	f.setDeadlines()
	f.writes.index()
	for i := range ops {
		if ops[i].Body.Kind == Update && ops[i].Answered() {
			f.traceUpdate(i, initial)
		}
	}
	for _, byValue := range []map[V]stints{f.readers, f.writers} {
		for _, s := range byValue {
			s.index()
		}
	}
	classes := f.classes()
	return search.Shortcuts[Cell[V]]{
		Reads:   func(i int) bool { return ops[i].Body.Kind == Get || f.refused(i) },
		Class:   func(i int) int { return classes[i] },
		Strands: f.strands,
	}
}

func (f *registerFuture[V]) refused(i int) bool { return f.ops[i].Answered() && f.ops[i].Body.Refused }

func (f *registerFuture[V]) add(i int) {
	op := &f.ops[i]
	b, t := &op.Body, stint{call: op.Call, ret: op.Return, op: i}
	if op.Answered() && (b.Kind == Get || b.Kind == CompareAndSet) {
		f.versions = append(f.versions, need{b.Version, i})
	}
	switch {
	case b.Kind == Get:
		f.readers[b.Value], f.matters[b.Value] = f.readers[b.Value].with(t, true), true
	case b.Kind == Update && !op.Answered():
		f.wild = f.wild.with(t, false)
	default:
		f.writers[b.Value], f.writes = f.writers[b.Value].with(t, op.Answered()), f.writes.with(t, op.Answered())
	}
}

// setDeadlines uses that a version came about before anyone was told of it, or of a higher one.
func (f *registerFuture[V]) setDeadlines() {
	f.deadline = make([]int64, len(f.ops))
	for i := range f.ops {
		f.deadline[i] = f.ops[i].Return
	}
	by := int64(math.MaxInt64)
	for _, n := range slices.Backward(f.versions) {
		by = min(by, f.ops[n.op].Return)
		f.deadline[n.op] = by
	}
}

// traceUpdate makes an update a reader of the value that it must have met, if
// only one fits.
func (f *registerFuture[V]) traceUpdate(i int, initial V) {
	op := &f.ops[i]
	var met []V
	try := func(v V) {
		if !slices.Contains(met, v) && op.Body.Fn(v) == op.Body.Value {
			met, f.matters[v] = append(met, v), true
		}
	}
	var since int64 // What ended before this was overwritten before the update began.
	if k := f.writes.endedBy(op.Call); k > 0 {
		since = f.writes.ended[k-1].lastCall
	} else {
		try(initial)
	}
	for j := range f.writes.during(since, op.Return) {
		if j != i {
			try(f.ops[j].Body.Value)
		}
	}
	if len(met) == 1 && f.wild.pending(0, op.Return, func(int) bool { return false }) == 0 {
		f.readers[met[0]] = f.readers[met[0]].with(stint{call: op.Call, ret: op.Return, op: i}, true)
	}
}

// classes puts together the sets of one value, and those of values that do not matter.
func (f *registerFuture[V]) classes() []int {
	type class struct {
		value   V
		matters bool
		role    search.Role
	}
	classes, numbers := make([]int, len(f.ops)), map[class]int{}
	for i := range f.ops {
		op := &f.ops[i]
		if op.Body.Kind != Set || op.Role == search.Ignored {
			continue
		}
		c := class{role: op.Role}
		if f.matters[op.Body.Value] || len(f.wild.doubted) > 0 {
			c.value, c.matters = op.Body.Value, true
		}
		classes[i] = cmp.Or(numbers[c], i+1)
		numbers[c] = classes[i]
	}
	return classes
}

func (f *registerFuture[V]) strands(i int, from, to Cell[V], done func(int) bool) int {
	if j := f.versions.missed(from.passed, to.passed, done); j >= 0 || from.value == to.value {
		return j
	}
	now := f.ops[i].Call // Whatever is not done returns after this.
	// Each version at which the value is still to be read needs a write of its own.
	const lookAhead = 4
	var versions []int64
	for reader := range f.readers[from.value].during(now, math.MaxInt64) {
		b := &f.ops[reader].Body
		if done(reader) || (b.Kind == Get && slices.Contains(versions, b.Version)) {
			continue
		}
		needed, by := 1, f.deadline[reader]
		if b.Kind == Get {
			for _, v := range versions {
				if v < b.Version {
					needed++
				}
			}
			versions = append(versions, b.Version)
		}
		if f.writers[from.value].pending(now, by, done)+f.wild.pending(0, by, done) < needed {
			return reader
		}
		if len(versions) == lookAhead || f.ops[reader].Call > f.horizon(i) {
			break
		}
	}
	return -1
}

// horizon bounds how far ahead of operation i it pays to look.
func (f *registerFuture[V]) horizon(i int) int64 { return f.ops[min(i+256, len(f.ops)-1)].Call }

// passed reports whether the register can never be at version again.
func (c Cell[V]) passed(version int64) bool {
	return version < c.version || (version == c.version && !c.known)
}
