package search

import (
	"encoding/binary"
	"slices"

	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
)

// A Tape is a run as plain numbers, for rapid and the fuzzer. Any numbers are valid, and smaller
// ones give a simpler run.
type Tape struct {
	Faults []uint32
	Orders []byte
}

// DecodeTape reads a fuzzer's input.
func DecodeTape(input []byte) (t Tape) {
	if len(input) == 0 {
		return t
	}
	count, rest := int(input[0]%5), input[1:]
	for ; count > 0 && len(rest) >= 4; count, rest = count-1, rest[4:] {
		t.Faults = append(t.Faults, binary.LittleEndian.Uint32(rest))
	}
	t.Orders = rest
	return t
}

// Play plays the baseline and then the tape, and returns the one that fails, if either does.
func (t Tape) Play(p *play.Player) *run.Outcome {
	o := p.Play(play.Replay(nil))
	if o.Failure == nil {
		if failed := p.SetBaseline(o.Shape); failed != nil {
			return failed
		}
		g := NewGenerator(p, p.Kinds)
		o = p.Confirm(p.Play(func() run.Chooser { return t.plan(g) }))
	}
	if o.Failure == nil {
		return nil
	}
	return o
}

func (t Tape) plan(g *Generator) *plan {
	next := func(n int) int {
		if len(t.Orders) == 0 {
			return 0
		}
		choice := int(t.Orders[0]) % n
		t.Orders = t.Orders[1:]
		return choice
	}
	c := &plan{
		order: func(events []run.Event) int { return next(len(events)) }, detail: next, pick: next,
		preempt: func(*run.Point) int { return next(8) / 7 },
		setting: func(actor, n int) int {
			if !g.mayVary(actor) {
				return 0
			}
			return next(n)
		},
	}
	for _, number := range t.Faults[:len(t.Faults)*min(len(g.kinds), 1)] {
		// digit takes the next choice out of the number.
		digit := func(base int) int {
			value := number % uint32(max(base, 1))
			number /= uint32(max(base, 1))
			return int(value)
		}
		kind := g.kinds[digit(len(g.kinds))]
		f := plannedFault{class: run.Fault, at: digit(g.base.Faults)}
		variants := slices.Concat(g.plain[kind], g.rare[kind])
		f.Injection = run.Injection{Variant: variants[digit(len(variants))], Client: run.OwnClient}
		switch where := digit(8); {
		case where == 7:
			f.class, f.at = run.UpkeepFault, digit(g.base.Upkeep)
		case where >= 5 && !needsRequest(kind):
			f.class, f.Client, f.at, f.Phase = run.IdleFault, f.at, digit(g.base.Idles), run.Phase(digit(int(run.Phases)))
		}
		c.faults = append(c.faults, f)
	}
	return c
}
