package run

import (
	"fmt"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// goroutines offers those that can run, under simgo. There only one goroutine
// of a run is ever running, so this needs no lock.
type goroutines struct {
	run       *Run
	scheduler *goroutine
	runnable  []*goroutine
	lanes     map[int]bool // the indexes in use
	sites     map[uintptr]int
	locks     locks
	acting    bool // the scheduler runs under another's tag

	mapSeed, timerSeed, randomSeed uint64
}

// A goroutine's identity comes from its parent's and its place among that
// one's children, so it is the same in runs that differ elsewhere.
type goroutine struct {
	source   *goroutines
	handle   unsafe.Pointer
	task     *Task // may be nil
	id       Digest
	lane     Lane
	children uint64
	runnable bool
	at       string // where it was interrupted, in a run that is told

	// How many of each it has had.
	yields, selects, draws, streak int
	lastMap, sameMaps              uint64

	holder
}

func newGoroutines(r *Run) *goroutines {
	gs := &goroutines{run: r, lanes: map[int]bool{}, sites: map[uintptr]int{}}
	gs.scheduler = &goroutine{source: gs}
	for _, s := range []struct {
		actor int
		seed  *uint64
		what  string
	}{
		{MapOrder, &gs.mapSeed, "maps are ranged over in another order"},
		{TimerOrder, &gs.timerSeed, "tied timers fire in another order"},
		{Randomness, &gs.randomSeed, "the global random sources give other numbers"},
	} {
		if *s.seed = uint64(r.setting(s.actor, seeds)); *s.seed != 0 {
			r.Story.Add(story.Fault, "SETUP", fmt.Sprintf("%s (seed %d)", s.what, *s.seed))
		}
	}
	return gs
}

// takeCharge makes the caller the scheduler. It and resign do nothing without simgo.
func (gs *goroutines) takeCharge() {
	if gs != nil {
		gs.acting = true
		simgo.Begin((*hooks)(gs), unsafe.Pointer(gs.scheduler), gs.mapSeed, gs.timerSeed)
	}
}

func (gs *goroutines) resign() {
	if gs != nil {
		simgo.End()
	}
}

func (gs *goroutines) current() *goroutine {
	if g := (*goroutine)(simgo.Tag()); g != nil {
		return g
	}
	return gs.scheduler
}

// actFor has the scheduler call f, so that the goroutines which f starts are the task's.
func (gs *goroutines) actFor(t *Task, f func()) {
	if t != nil {
		if t.parent == nil {
			t.parent = &goroutine{source: gs, task: t, id: Digest(t.index + 1)}
		}
		simgo.SetTag(unsafe.Pointer(t.parent))
		defer simgo.SetTag(unsafe.Pointer(gs.scheduler))
	}
	f()
}

// takeHeld moves the goroutines that the runtime has held back to the list.
func (gs *goroutines) takeHeld() {
	for handle, tag, fresh := simgo.Held(); handle != nil; handle, tag, fresh = simgo.Held() {
		g := (*goroutine)(tag)
		if fresh {
			g = gs.childOf(g)
		}
		g.handle = handle
		gs.makeRunnable(g)
	}
}

func (gs *goroutines) childOf(parent *goroutine) *goroutine {
	parent.children++
	id := parent.id.With(0).With(parent.children).With(0)
	index := int(id >> 44)
	for gs.lanes[index] && len(gs.lanes) < mostLanes {
		index = (index + 1) % mostLanes
	}
	gs.lanes[index] = true
	return &goroutine{source: gs, task: parent.task, id: id, lane: NewLane(laneGoroutine, index)}
}

func (gs *goroutines) makeRunnable(g *goroutine) {
	g.runnable, gs.runnable = true, append(gs.runnable, g)
}

func (gs *goroutines) Offer(r *Run) {
	gs.takeHeld()
	eager := 0
	for _, g := range gs.runnable {
		if !g.lane.postponed && !g.halted() {
			eager++
		}
	}
	for _, g := range gs.runnable {
		e := Event{Lane: &g.lane, Effect: g, Traits: Local}
		if g.task != nil && g.task.process != nil {
			e.Client = g.task.process.Client
		}
		switch {
		case g.halted():
			continue
		case g.lane.postponed && e.Client != nil:
			e.Traits |= Exposed // A pause or a kill can come between any two of its lines.
		case eager == 1:
			e.Traits |= Eager
		}
		if !r.Offer(e) {
			return
		}
	}
}

// halted makes way for a goroutine whose lock another process needs. Real
// processes share none, so that is the scenario's own, or a library's.
func (g *goroutine) halted() bool {
	g.until = nil
	if g.task == nil || !g.task.process.Halted() {
		return false
	}
	g.until = g.source.locks.neededElsewhere(g)
	return g.until == nil
}

func (g *goroutine) name() string {
	if g.task == nil {
		return "the scenario"
	}
	return story.Label(g.task.name)
}

func (g *goroutine) Describe() string {
	if g.at == "" {
		return "a new goroutine of " + g.name()
	}
	return "the goroutine of " + g.name() + " at " + g.at
}

func (g *goroutine) Apply(*Run) func() { return g.resume }

// resume returns once the goroutine has blocked again.
func (g *goroutine) resume() {
	gs := g.source
	g.runnable, g.streak, gs.runnable = false, 0, remove(gs.runnable, g)
	gs.acting = false
	simgo.Resume(g.handle, unsafe.Pointer(g))
	gs.acting = true
}

// park blocks the calling goroutine, which is g, until it is resumed.
func (g *goroutine) park() {
	g.handle = simgo.Self()
	simgo.Park()
}

// sleep lets time pass until some moment, or until a timer has woken a goroutine.
func (gs *goroutines) sleep(until time.Time) {
	for before := len(gs.runnable); len(gs.runnable) == before && time.Now().Before(until); {
		d := time.Until(until)
		if next := simgo.NextTimer(); next >= 0 {
			d = min(d, max(time.Duration(next), 1))
		}
		time.Sleep(d)
		synctest.Wait()
		gs.takeHeld()
	}
}

// locate notes where a goroutine is about to block, for the timeline.
func (g *goroutine) locate(pc uintptr) {
	if g.source.run.Story == nil {
		return
	}
	if stacks.SiteOf(pc) == stacks.Tested {
		g.at = stacks.PositionOf(pc)
	} else {
		g.at = stacks.Position()
	}
}
