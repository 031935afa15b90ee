package search

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"time"
)

// A guard stands between the search and a user's functions, where a panic would
// end the process and a t.FailNow would hang the check. It also ends a search
// that runs out of time or memory.
type guard struct {
	once   sync.Once
	broken chan struct{}
	err    error

	work int    // since the heap was last looked at
	heap uint64 // at the first look
}

// Try runs a user's function, and returns its panic as an error.
func Try(f func()) error { return guarded(func(*guard) { f() }) }

// guarded runs f and returns the first mishap in it or in any call of run.
func guarded(f func(*guard)) error { return within(0, f) }

// within is guarded with a time limit, unless that is 0.
func within(timeout time.Duration, f func(*guard)) error {
	g := &guard{broken: make(chan struct{})}
	if timeout > 0 {
		defer time.AfterFunc(timeout, func() { g.fail(fmt.Errorf("%w after %v", ErrTimeout, timeout)) }).Stop()
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		g.run(func() { f(g) })
	}()
	select {
	case <-g.broken:
	case <-done:
	}
	return g.failure()
}

func (g *guard) failure() error {
	select {
	case <-g.broken:
		return g.err
	default:
		return nil
	}
}

// run does nothing after a mishap, so that the search winds down.
func (g *guard) run(f func()) {
	if g.failure() != nil {
		return
	}
	returned := false
	defer func() {
		if v := recover(); v != nil {
			g.fail(fmt.Errorf("the model panicked%s: %s", panicSite(), Line(fmt.Sprint(v))))
		} else if !returned {
			g.fail(errors.New("the model ended its goroutine: it must not call t.FailNow or require"))
		}
	}()
	f()
	returned = true
}

// memoryLimit is by how much the live heap may grow during a search. The states
// are the user's, so only the collector knows their size.
var memoryLimit uint64 = 512 << 20

// spend counts steps of the search, and now and then looks at the heap.
func (g *guard) spend(steps int) {
	if g.work += steps; g.work < 256 {
		return
	}
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(sample[0].Value.Uint64(), 1)
	if g.work, g.heap = 0, min(cmp.Or(g.heap, live), live); live-g.heap > memoryLimit {
		g.fail(fmt.Errorf("%w of %d MiB", ErrMemory, memoryLimit>>20))
	}
}

func (g *guard) fail(err error) {
	g.once.Do(func() {
		g.err = err
		close(g.broken)
	})
}

// panicSite, called by a deferred function, names the line that panicked.
func panicSite() string {
	pcs := make([]uintptr, 32)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(3, pcs)])
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if !strings.HasPrefix(f.Function, "runtime.") && !strings.HasPrefix(f.Function, "internal/") {
			return fmt.Sprintf(" at %s:%d", f.File, f.Line)
		}
	}
	return ""
}
