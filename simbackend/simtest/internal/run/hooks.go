package run

import (
	"fmt"
	"runtime"

	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// hooks is what the runtime calls under simgo, on the goroutine concerned.
type hooks goroutines

// longestStreak is how often a goroutine may pass a point of interruption
// without blocking, before it has to let the others run.
const longestStreak = 10_000

// Yield comes before each operation on a channel. A context sets its error and
// closes its channel as one act, in between which even the scheduler would wait.
func (h *hooks) Yield(pc uintptr, must bool) {
	if !h.acting && stacks.SiteOf(pc) != stacks.Context {
		(*goroutines)(h).interrupt(pc, must)
	}
}

// interrupt may let the other goroutines go first, and does if it must.
func (gs *goroutines) interrupt(pc uintptr, must bool) {
	r, g, site := gs.run, gs.current(), stacks.SiteOf(pc)
	// The runtime's own calls of Gosched follow the collector, so even those are passed over.
	if site == stacks.Simulator || site == stacks.Standard || g.unbroken > 0 || g.until != nil {
		return
	}
	g.endIfLeftOver(site)
	g.locate(pc)
	if g.streak++; g.streak > longestStreak {
		must, r.Steps = true, r.Steps+longestStreak/10
	}
	if !must {
		g.yields++
		r.choices.all.Preemptions++
		if r.askNumber(Point{Anchor: Anchor{Preemption, g.lane.ID, g.yields - 1}, Site: gs.numberOf(pc), N: 2}) == 0 {
			return
		}
		r.Story.Add(story.Fault, "SWITCH", fmt.Sprintf("a goroutine of %s is interrupted at %s", g.name(), g.at))
	}
	g.lane.postponed = true
	gs.takeHeld()
	gs.makeRunnable(g)
	g.park()
	if !must {
		r.Story.Add(story.Step, g.name(), "goes on at "+g.at)
	}
}

func (gs *goroutines) numberOf(site uintptr) int {
	number, known := gs.sites[site]
	if !known {
		number = len(gs.sites)
		gs.sites[site], gs.run.choices.all.Sites = number, number+1
	}
	return number
}

// Sleep comes before a time.Sleep.
func (h *hooks) Sleep(pc uintptr) {
	if !h.acting {
		(*goroutines)(h).current().endIfLeftOver(stacks.SiteOf(pc))
	}
}

// endIfLeftOver ends the caller, which is g, if it is a service's and has
// outlasted the run. A real process would have taken it along.
func (g *goroutine) endIfLeftOver(site stacks.Site) {
	if g.source.run.verdict.evicting && site == stacks.Tested && g.task != nil && g.task.isService() {
		runtime.Goexit()
	}
}

// Panicked is given a panic that nothing has recovered, and reports whether it
// has become the run's failure. If not, it ends the test binary.
func (h *hooks) Panicked(value any) bool {
	if h.acting || (*goroutines)(h).current().unbroken > 0 {
		return false
	}
	h.run.caught(value)
	return true
}

// Select picks one of several ready cases. By default they take turns, so that
// one which is always ready starves no other.
func (h *hooks) Select(ready int) int {
	gs := (*goroutines)(h)
	if gs.acting {
		return 0
	}
	r, g := gs.run, gs.current()
	g.selects++
	value := r.askBelow(Anchor{Case, g.lane.ID, g.selects - 1}, ready)
	r.trace.add(uint64(value))
	if r.Story != nil {
		kind := story.Remark
		if value != 0 {
			kind = story.Fault
		}
		if at, inside := stacks.Caller(); value != 0 || !inside {
			r.Story.Add(kind, "SELECT", fmt.Sprintf("the select of %s at %s has %d cases ready, and takes number %d of them",
				g.name(), at, ready, (g.selects-1+value)%ready+1))
		}
	}
	return (g.selects - 1 + value) % ready
}

// Random is the global source. Each goroutine has a stream of its own, which
// stays as it is when the others' runs change.
func (h *hooks) Random() uint64 {
	g := (*goroutines)(h).current()
	g.draws++
	return uint64(g.id.With(h.randomSeed).With(uint64(g.draws)).With(0).With(0))
}

// Rotations is how many orders Go has for a small map. The first seeds give each in turn.
const Rotations = 8

// MapOrder says where a range over a map starts. It keeps no count of all
// ranges, since libraries make some only in the first run that needs them.
func (h *hooks) MapOrder(length uint64) uint64 {
	gs := (*goroutines)(h)
	switch {
	case gs.acting:
		return 0
	case gs.mapSeed <= Rotations:
		return gs.mapSeed
	}
	g := gs.current()
	if g.sameMaps++; g.lastMap != length {
		g.lastMap, g.sameMaps = length, 0
	}
	return uint64(g.id.With(gs.mapSeed).With(uint64(gs.run.World.Now())).With(length).With(g.sameMaps).With(0))
}
