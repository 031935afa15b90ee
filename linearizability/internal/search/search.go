// Package search looks for an order of a history's operations that a typed
// specification allows, given unknown outcomes, stale reads and order between a
// client's operations. It is also the one adapter to Porcupine, which draws the page.
package search

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"
)

// Tick is the distance between stamps, which leaves room for moments just
// before and after each.
const Tick = 4

// A Role says how the search places an operation.
type Role uint8

const (
	// Maybe takes effect at some point after its call, or never.
	Maybe Role = iota
	// Atomic takes effect once, between its call and its return.
	Atomic
	// Stale sees a state from before its return, no older than what its client
	// had seen or written by its call. Where Step changes the state for it, the
	// change is something that the read reveals, not something that it does.
	Stale
	// Mark is stepped at its call, for a specification that keeps the doubt
	// about it in its own state, which is cheaper than searching.
	Mark
	// Ignored is only shown.
	Ignored
)

// An Op is one recorded operation.
type Op[X any] struct {
	Client string
	// Return is 0 if the operation never ended.
	Call, Return int64
	// Err is what it ended with.
	Err  error
	Role Role
	// Deadline, if set, is when a Maybe has happened or never will.
	Deadline int64
	// After holds the indices of operations that it must follow.
	After []int
	Body  X
}

// Answered reports whether the operation has a result to be explained.
func (op *Op[X]) Answered() bool { return op.Role == Atomic || op.Role == Stale }

// A Note is a label at a moment of the history.
type Note struct {
	At    int64
	Label string
}

// A Spec is a sequential specification. Its functions must not modify states.
type Spec[S, X any] struct {
	Init S
	// Step returns the states that can follow op, or none and the reason.
	Step  func(S, *Op[X]) ([]S, string)
	Equal func(a, b S) bool
	// Hash, if set, is the same for equal states.
	Hash func(S) uint64
	// Shortcuts, if set, is called once before the search. It may call a user's functions.
	Shortcuts func() Shortcuts[S]
	// Later, if set, returns the operations still to come that rule op out.
	Later func(S, *Op[X]) []int
	// Why, if set, gives the reason instead, where that is costly to put in words.
	Why func(S, *Op[X]) string
	// Key, if set, splits the history into independent parts. It cannot be
	// combined with Stale or After.
	Key func(*Op[X]) string
	// State describes a state, as far as it concerns op unless that is nil.
	State func(S, *Op[X]) string
	// Op describes a request and, if it was answered, the answer.
	Op func(*Op[X]) (request, answer string)
}

// Shortcuts spare the search orders that cannot change the verdict. Each may be
// nil. Operations go by their index.
type Shortcuts[S any] struct {
	// Reads reports whether an answered operation changes nothing in any state,
	// but for what it reveals. Such a one is placed as soon as it fits.
	Reads func(op int) bool
	// Class is the same, and not 0, for operations that can trade places. Of
	// those, only the first to return is tried.
	Class func(op int) int
	// Strands returns an operation that is not done, and that nothing can explain
	// once op has led from one state to the next; or -1.
	Strands func(op int, from, to S, done func(int) bool) int
}

// The ways in which a check does not pass.
var (
	ErrIllegal = errors.New("history is not linearizable")
	ErrTimeout = errors.New("check timed out")
	ErrMemory  = errors.New("check reached its memory limit")
	ErrEmpty   = errors.New("history is empty: no operation succeeded")
)

// A Problem is a history with its specification.
type Problem[S, X any] struct {
	spec      Spec[S, X]
	ops       []Op[X]
	notes     []Note
	order     order
	shortcuts Shortcuts[S]
	// stuck is how far Check got in the part that it found illegal.
	stuck *walk[S, X]
}

// New takes ownership of ops, which are in the order of their calls.
func New[S, X any](spec Spec[S, X], ops []Op[X], notes []Note) *Problem[S, X] {
	return &Problem[S, X]{spec: spec, ops: ops, notes: notes, order: newOrder(ops)}
}

// Answered counts the operations that have a result to be explained.
func (p *Problem[S, X]) Answered() int {
	n := 0
	for i := range p.ops {
		if p.ops[i].Answered() {
			n++
		}
	}
	return n
}

// Check returns nil, one of this package's errors, or how the specification broke.
func (p *Problem[S, X]) Check(timeout time.Duration) error {
	if p.Answered() == 0 {
		return ErrEmpty
	}
	if timeout < 0 {
		return ErrTimeout
	}
	var stuck *walk[S, X]
	err := within(timeout, func(g *guard) {
		if p.spec.Shortcuts != nil {
			p.shortcuts = p.spec.Shortcuts()
		}
		stuck = p.firstIllegal(g)
	})
	if err != nil || stuck == nil {
		return err
	}
	p.stuck = stuck
	return ErrIllegal
}

// firstIllegal gives every part a short try first, so that a hard one hides no
// fault in the next, and a wrong guess does not hold up an easy one.
func (p *Problem[S, X]) firstIllegal(g *guard) *walk[S, X] {
	parts, prompt, done := p.parts(), p.prompt(), make([]bool, len(p.ops))
	for _, brief := range []bool{len(parts) > 1 || prompt != nil, false} {
		var hard [][]int
		for _, part := range parts {
			if prompt != nil && prompt.walk(g, part, done, true, brief).verdict == legal {
				continue
			}
			switch w := p.walk(g, part, done, true, brief); w.verdict {
			case illegal:
				return w
			case undecided:
				hard = append(hard, part)
			}
		}
		parts = hard
	}
	return nil
}

// parts returns the operations to be ordered, in independent parts, each by call.
func (p *Problem[S, X]) parts() (parts [][]int) {
	index := map[string]int{}
	for i := range p.ops {
		if p.ops[i].Role == Ignored {
			continue
		}
		var key string
		if p.spec.Key != nil {
			key = p.spec.Key(&p.ops[i])
		}
		if _, ok := index[key]; !ok {
			index[key] = len(parts)
			parts = append(parts, nil)
		}
		parts[index[key]] = append(parts[index[key]], i)
	}
	for _, part := range parts {
		slices.SortStableFunc(part, func(a, b int) int { return cmp.Compare(p.callOf(a), p.callOf(b)) })
	}
	return parts
}

func (p *Problem[S, X]) callOf(i int) int64 {
	call, _ := p.ops[i].span(false)
	return call
}

func (p *Problem[S, X]) returnOf(i int) int64 {
	_, ret := p.ops[i].span(false)
	return ret
}

func (op *Op[X]) span(forPage bool) (call, ret int64) {
	switch {
	case op.Role == Maybe && op.Deadline != 0:
		return op.Call, op.Deadline
	case op.Role == Maybe, op.Role == Ignored && op.Return == 0:
		return op.Call, math.MaxInt64
	case op.Role == Mark:
		return op.Call, op.Call + 1
	case op.Role == Stale && !forPage:
		// All that counts is whether it was explained by its return. As a
		// point it spares the search every order of overlapping reads.
		return op.Return - 1, op.Return
	}
	return op.Call, op.Return
}
