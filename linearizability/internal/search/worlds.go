package search

import (
	"iter"
	"slices"
)

// A world is one way that things may stand after some operations.
//
// It keeps no past states for stale reads to look back at, since two orders of
// the same writes would then never meet again. It looks ahead instead: each
// read is ticked off by the first state that explains it, and at its return
// the search only asks whether that has happened.
type world[S any] struct {
	state S
	hash  uint64 // of state, once settled
	done  opSet  // operations placed so far; nil if the order is empty
	ready []int  // stale reads that wait for nothing but a fitting state

	outdone bool // only within a gathering
}

// worlds is the state of the search.
type worlds[S any] []world[S]

func (p *Problem[S, X]) start() worlds[S] {
	w := world[S]{state: p.spec.Init, ready: p.order.first}
	if p.order.after != nil {
		w.done = opSet{}
	}
	var out gathering[S]
	p.settle(&out, w, nil)
	return out.all()
}

// step leaves out the worlds for which strands, if it is not nil, holds.
func (p *Problem[S, X]) step(ws worlds[S], i int, strands strandsFunc[S]) worlds[S] {
	op := &p.ops[i]
	var out gathering[S]
	for _, w := range ws {
		if op.Role == Stale {
			if w.done.has(i) {
				out.worlds = append(out.worlds, w)
			}
			continue
		}
		if w.done != nil && !w.done.hasAll(p.order.after[i]) {
			continue
		}
		next, _ := p.spec.Step(w.state, op)
		for _, s := range next {
			if strands == nil || !strands(w, i, s) {
				p.settle(&out, p.place(w, i, s), strands)
			}
		}
		if op.Role == Maybe {
			p.settle(&out, p.place(w, i, w.state), strands)
		}
	}
	return out.all()
}

// place returns w after operation i, which led to s.
func (p *Problem[S, X]) place(w world[S], i int, s S) world[S] {
	if w.done == nil {
		return world[S]{state: s}
	}
	end := i + 1
	for end < len(p.ops) && p.ops[end].Role == Ignored { // They would leave gaps in the set.
		end++
	}
	next := world[S]{state: s, done: w.done.with(i, end)}
	for _, r := range w.ready {
		if r != i {
			next.ready = append(next.ready, r)
		}
	}
	for _, r := range p.order.wakes[i] {
		if next.done.hasAll(p.order.after[r]) {
			next.ready = append(next.ready, r)
		}
	}
	return next
}

// settle adds w to out, once it has ticked off every read that it explains.
// A read that reveals something may be about a later state, so it forks.
func (p *Problem[S, X]) settle(out *gathering[S], w world[S], strands strandsFunc[S]) {
	var forks worlds[S]
	for k := 0; k < len(w.ready); k++ {
		r := w.ready[k]
		next, _ := p.spec.Step(w.state, &p.ops[r])
		for _, s := range next {
			if p.spec.Equal(s, w.state) {
				w, forks, k = p.place(w, r, s), nil, -1
				break
			}
			if strands == nil || !strands(w, r, s) {
				forks = append(forks, p.place(w, r, s))
			}
		}
	}
	if p.spec.Hash != nil {
		w.hash = p.spec.Hash(w.state)
	}
	if out.add(w, p.spec.Equal) {
		for _, f := range forks {
			p.settle(out, f, strands)
		}
	}
}

func (p *Problem[S, X]) same(a, b worlds[S]) bool {
	if len(a) != len(b) {
		return false
	}
	other := gathering[S]{worlds: b}
	for _, w := range a {
		found := false
		for o := range other.like(w) {
			found = found || slices.Equal(o.done, w.done) && p.spec.Equal(o.state, w.state)
		}
		if !found {
			return false
		}
	}
	return true
}

// A gathering collects worlds, and of two with the same state keeps only the
// one that has explained more.
type gathering[S any] struct {
	worlds  worlds[S]
	index   map[uint64][]int // by hash; made once there are many
	indexed int
}

// like yields the worlds that may have the state of w.
func (g *gathering[S]) like(w world[S]) iter.Seq[*world[S]] {
	const few = 16
	return func(yield func(*world[S]) bool) {
		if len(g.worlds) <= few {
			for i := range g.worlds {
				if g.worlds[i].hash == w.hash && !yield(&g.worlds[i]) {
					break
				}
			}
			return
		}
		if g.index == nil {
			g.index = map[uint64][]int{}
		}
		for ; g.indexed < len(g.worlds); g.indexed++ {
			hash := g.worlds[g.indexed].hash
			g.index[hash] = append(g.index[hash], g.indexed)
		}
		for _, i := range g.index[w.hash] {
			if !yield(&g.worlds[i]) {
				return
			}
		}
	}
}

// add reports whether w is anything new.
func (g *gathering[S]) add(w world[S], equal func(a, b S) bool) bool {
	for o := range g.like(w) {
		switch {
		case o.outdone || !equal(o.state, w.state):
		case o.done.covers(w.done):
			return false
		case w.done.covers(o.done):
			o.outdone = true
		}
	}
	g.worlds = append(g.worlds, w)
	return true
}

func (g *gathering[S]) all() worlds[S] {
	return slices.DeleteFunc(g.worlds, func(w world[S]) bool { return w.outdone })
}
