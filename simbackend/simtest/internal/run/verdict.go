package run

import (
	"fmt"
	"time"

	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

// The checks that the checker itself tells apart.
const (
	CheckProgress   = "every task finishes"
	CheckTimePasses = "time passes"
	CheckGoroutines = "no goroutine is left"
	CheckDeadlock   = "no deadlock"
)

// A Failure is a broken check. Two with the same check count as the same bug.
type Failure struct {
	Check, Message string
	History        linearizability.History // the one at fault, if any
	// Final means that the run cannot usefully be played again.
	Final bool
}

// verdict holds a run's checks, and what has come of them.
type verdict struct {
	failure    *Failure
	invariants []invariant
	histories  []linearizability.History
	conditions map[string]bool // whether each has held
	closers    []func()

	earlyAudit bool // Audit was called before any task began
	checking   bool // an invariant is running
	over       bool // the rest is cleaning up
	evicting   bool // any call ends its goroutine
}

type invariant struct {
	name  string
	check func() error
}

func (r *Run) failLocked(check, message string) {
	if v := &r.verdict; v.failure == nil && !v.over {
		v.failure = &Failure{Check: check, Message: message}
		r.Story.End()
	}
}

// Fail records the first failure.
func (r *Run) Fail(check, message string) { r.Do(func() { r.failLocked(check, message) }) }

// FailAfter fails the run once d has passed, unless stop is called first.
func (r *Run) FailAfter(d time.Duration, check, message string) (stop func()) {
	var timer *ensemble.Timer
	r.Do(func() {
		timer = r.World.NewTimer(func() { r.failLocked(check, message) })
		timer.Set(r.World.Now() + min(d, ensemble.Never-r.World.Now()))
	})
	return func() { r.Do(timer.Stop) }
}

// Assert fails the run, unless the caller belongs to a process that has died: a
// dead process asserts nothing.
func (r *Run) Assert(check, message string) {
	r.Do(func() {
		if !r.current().dead() {
			r.failLocked(check, message)
		}
	})
}

// Silenced reports whether the caller belongs to a process that has died.
func (r *Run) Silenced() (dead bool) {
	r.Do(func() { dead = r.current().dead() })
	return dead
}

// AddInvariant has check called after every step.
func (r *Run) AddInvariant(name string, check func() error) {
	r.Do(func() { r.verdict.invariants = append(r.verdict.invariants, invariant{name, check}) })
}

// AddHistory has a history judged once the run has ended.
func (r *Run) AddHistory(h linearizability.History) {
	r.Do(func() { r.verdict.histories = append(r.verdict.histories, h) })
}

// Observe notes a condition that some run of the search must meet.
func (r *Run) Observe(name string, held bool) {
	r.Do(func() {
		v := &r.verdict
		if v.conditions == nil {
			v.conditions = map[string]bool{}
		}
		// What happens as the run is cleaned up, or in a dead process, has not happened.
		if !v.over {
			v.conditions[name] = v.conditions[name] || (held && !r.current().dead())
		}
	})
}

// BeginAudit notes an audit, which is a mistake if a first task follows it.
func (r *Run) BeginAudit() { r.Do(func() { r.verdict.earlyAudit = len(r.tasks.all) == 1 }) }

func (r *Run) annotate(text string) {
	for _, h := range r.verdict.histories {
		h.Annotate(text)
	}
}

func (r *Run) checkInvariants() {
	v := &r.verdict
	r.host.Lock()
	invariants := v.invariants
	v.checking = len(invariants) > 0 && !v.over
	checking := v.checking
	r.host.Unlock()
	if !checking {
		return
	}
	defer func() {
		r.host.Lock()
		defer r.host.Unlock()
		v.checking = false
	}()
	for _, inv := range invariants {
		if err := inv.try(); err != nil {
			r.Fail(fmt.Sprintf("the invariant %q", inv.name), err.Error())
		}
	}
}

// try skips an invariant that needs a mutex which a goroutine holds: what that
// guards is not fit to be seen until a later step.
func (inv invariant) try() error {
	defer func() {
		if value := recover(); value != nil && value != (lockedOut{}) {
			panic(value)
		}
	}()
	return inv.check()
}
