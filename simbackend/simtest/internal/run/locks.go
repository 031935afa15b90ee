package run

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
)

// locks knows, under simgo, which goroutine of the run holds which mutex. A
// goroutine waits here until none does, which lets time pass. The mutex itself
// is then only ever contended from outside the run.
type locks struct {
	held    []claim
	waiting []*goroutine
}

// A claim is a hold on a lock, or a wait for one.
type claim struct {
	lock   unsafe.Pointer
	g      *goroutine
	shared bool
	site   stacks.Site
	at     string // in a run that is told
}

// holder is a goroutine's part in this.
type holder struct {
	wants *claim
	// unbroken counts its holds on the simulator's and the driver's locks, which the scheduler needs.
	unbroken int
	// until is a lock at whose release it must stop, since it runs only for that.
	until unsafe.Pointer
}

// lockedOut is the panic of an invariant that needs a lock which is held.
type lockedOut struct{}

// blocker returns a claim that c must wait for. As in Go, a writer that waits keeps new readers out.
func (ls *locks) blocker(c *claim) *claim {
	for i := range ls.held {
		if h := &ls.held[i]; h.lock == c.lock && (!h.shared || !c.shared) {
			return h
		}
	}
	for _, g := range ls.waiting {
		if w := g.wants; c.shared && w.lock == c.lock && !w.shared {
			return w
		}
	}
	return nil
}

// Lock comes before a lock is taken, or after a try has taken it.
func (h *hooks) Lock(lock unsafe.Pointer, pc uintptr, shared, taken bool) {
	gs, ls := (*goroutines)(h), &h.locks
	c := claim{lock: lock, shared: shared}
	if gs.acting {
		if !taken && len(ls.held) > 0 {
			gs.free(&c, 0)
		}
		return
	}
	if !taken {
		gs.interrupt(pc, false)
	}
	g := gs.current()
	if c.g, c.site = g, stacks.SiteOf(pc); c.site == stacks.Tested {
		g.locate(pc)
		c.at = g.at
	}
	for !taken && ls.blocker(&c) != nil {
		if gs.run.verdict.evicting && c.site == stacks.Tested {
			runtime.Goexit() // It has deadlocked, and would stay for good.
		}
		wants := c
		g.locate(pc)
		wants.at = g.at
		g.wants, ls.waiting = &wants, append(ls.waiting, g)
		g.park()
	}
	if ls.held = append(ls.held, c); c.site >= stacks.Driver {
		g.unbroken++
	}
}

// Unlock follows a release, which may be of another goroutine's hold.
func (h *hooks) Unlock(lock unsafe.Pointer, shared bool) {
	gs, ls := (*goroutines)(h), &h.locks
	if gs.acting {
		return
	}
	g, found := gs.current(), -1
	for i := range ls.held {
		if c := &ls.held[i]; c.lock == lock && c.shared == shared && (found < 0 || c.g == g) {
			found = i
		}
	}
	if found < 0 {
		return
	}
	if c := ls.held[found]; c.site >= stacks.Driver {
		c.g.unbroken--
	}
	if ls.held = slices.Delete(ls.held, found, found+1); len(ls.waiting) > 0 {
		gs.release(func(c *claim) bool { return c.lock == lock })
	}
	if g.until == lock {
		g.until = nil
		gs.makeRunnable(g)
		g.park()
	}
}

// release lets the goroutines whose claims match try again.
func (gs *goroutines) release(match func(*claim) bool) {
	gs.locks.waiting = slices.DeleteFunc(gs.locks.waiting, func(g *goroutine) bool {
		if !match(g.wants) {
			return false
		}
		g.wants = nil
		gs.makeRunnable(g)
		return true
	})
}

func (gs *goroutines) evict() {
	if gs != nil {
		gs.release(func(*claim) bool { return true })
	}
}

// free gets a lock for the scheduler, which cannot wait. It runs the holder, who
// was interrupted in a library, as far as the release.
func (gs *goroutines) free(c *claim, depth int) {
	for h := gs.locks.blocker(c); h != nil; h = gs.locks.blocker(c) {
		g := h.g
		gs.takeHeld()
		switch {
		case gs.run.verdict.checking && depth == 0 && h.site == stacks.Tested, depth > len(gs.locks.held), !g.runnable && g.wants == nil:
			panic(lockedOut{})
		case g.wants != nil:
			gs.free(g.wants, depth+1)
		default:
			g.until = c.lock
			g.resume()
		}
	}
}

// neededElsewhere returns a lock of g's for which a goroutine of another process waits.
func (ls *locks) neededElsewhere(g *goroutine) unsafe.Pointer {
	for _, w := range ls.waiting {
		if h := ls.blocker(w.wants); h != nil && h.g == g && (w.task == nil || w.task.process != g.task.process) {
			return h.lock
		}
	}
	return nil
}

// deadlock describes goroutines that wait for each other's locks, or returns "".
// One that waits for its own counts only at the end: another may yet release it.
func (gs *goroutines) deadlock(atEnd bool) string {
	if gs == nil {
		return ""
	}
	ls := &gs.locks
	for _, first := range ls.waiting {
		var cycle []*goroutine
		for g := first; g.wants != nil && !slices.Contains(cycle, g) && !g.task.dead(); {
			cycle = append(cycle, g)
			h := ls.blocker(g.wants)
			if h == nil {
				break
			}
			if g = h.g; g == first && (len(cycle) > 1 || atEnd) {
				return "goroutines wait for each other's locks:\n" + strings.Join(ls.describe(cycle), "\n")
			}
		}
	}
	return ""
}

func (gs *goroutines) describeWaits() []string {
	if gs == nil {
		return nil
	}
	return gs.locks.describe(gs.locks.waiting)
}

func (ls *locks) describe(waiting []*goroutine) (lines []string) {
	for _, g := range waiting {
		line := fmt.Sprintf("  a goroutine of %s waits at %s for a lock", g.name(), g.wants.at)
		switch h := ls.blocker(g.wants); {
		case h == nil:
		case h == h.g.wants:
			line += fmt.Sprintf(", behind a writer of %s that waits at %s", h.g.name(), h.at)
		case h.at == "":
			line += fmt.Sprintf(", which a goroutine of %s holds inside a library", h.g.name())
		default:
			line += fmt.Sprintf(", which a goroutine of %s took at %s", h.g.name(), h.at)
		}
		lines = append(lines, line)
	}
	return lines
}
