package search

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/paddock/paddock/coord"
)

// Explain says what cannot be explained in a history that Check, given the
// same timeout, found illegal.
func (p *Problem[S, X]) Explain(timeout time.Duration) string {
	var text string
	if err := within(4*timeout, func(g *guard) { text = p.retrace(g, p.stuck).explain() }); err != nil {
		return "\n  no explanation: " + err.Error()
	}
	return text
}

// retrace searches an illegal part again with no shortcuts, if that is easy.
// Shortcuts stop before the operation at fault, where the states say less.
func (p *Problem[S, X]) retrace(g *guard, quick *walk[S, X]) *walk[S, X] {
	done := make([]bool, len(p.ops))
	if w := p.walk(g, quick.part, done, false, true); w.verdict == illegal {
		return w
	}
	return &walk[S, X]{Problem: p, part: quick.part, quick: true, done: done, longest: quick.longest}
}

// blame returns the operation that ends the longest order, which leads to ws.
func (w *walk[S, X]) blame(ws worlds[S]) (stuck int, why string) {
	// Of what is left, the first to return is the one that could not wait.
	stuck = -1
	for _, i := range w.part {
		if !w.done[i] && (stuck < 0 || w.returnOf(i) < w.returnOf(stuck)) {
			stuck = i
		}
	}
	for _, i := range w.part {
		if !w.quick || w.callOf(i) > w.returnOf(stuck) {
			break
		}
		if w.done[i] || w.ops[i].Role != Atomic {
			continue
		}
		next, _ := w.spec.Step(ws[0].state, &w.ops[i])
		for _, s := range next {
			// One that overlaps this point could have been explained instead of i.
			if j := w.stranded(ws[0], i, s); j >= 0 && w.callOf(j) > w.returnOf(stuck) {
				return j, "no state can fit it after " + w.describe(i)
			}
		}
	}
	return stuck, w.why(ws, stuck)
}

func (w *walk[S, X]) explain() string {
	p, legal, ws := w.Problem, w.longest, w.start()
	for _, i := range legal {
		ws, w.done[i] = p.step(ws, i, nil), true
	}
	stuck, why := w.blame(ws)

	var b strings.Builder
	row := func(label, text string) { fmt.Fprintf(&b, "\n  %-15s %s", label, text) }
	row("cannot explain:", p.describe(stuck))
	if why != "" {
		row("because:", Line(why))
	}
	row("state:", strings.Join(p.states(ws, &p.ops[stuck]), ", or "))
	const shown = 4
	label := "after:"
	if hidden := len(legal) - shown; hidden > 0 {
		row(label, fmt.Sprintf("(%d earlier)", hidden))
		label, legal = "", legal[hidden:]
	}
	for _, i := range legal {
		row(label, p.describe(i))
		label = ""
	}
	if p.spec.Later != nil {
		label = "later:"
		later := p.spec.Later(ws[0].state, &p.ops[stuck])
		for _, i := range later[:min(shown, len(later))] {
			row(label, p.describe(i))
			label = ""
		}
	}
	return b.String()
}

func (p *Problem[S, X]) why(ws worlds[S], i int) string {
	_, why := p.spec.Step(ws[0].state, &p.ops[i])
	if p.spec.Why != nil {
		why = p.spec.Why(ws[0].state, &p.ops[i])
	}
	switch {
	case p.ops[i].Role == Stale && why != "":
		return why + ", and no earlier state that this client could still see fits"
	case ws[0].done != nil && !ws[0].done.hasAll(p.order.after[i]):
		return "it would have to overtake an earlier request of this client"
	}
	return why
}

// states describes the first few of the possible states.
func (p *Problem[S, X]) states(ws worlds[S], about *Op[X]) []string {
	const shown = 4
	var texts []string
	for _, w := range ws {
		if text := Line(p.spec.State(w.state, about)); !slices.Contains(texts, text) {
			if len(texts) == shown {
				return append(texts, "others")
			}
			texts = append(texts, text)
		}
	}
	return texts
}

func (p *Problem[S, X]) describe(i int) string {
	op := &p.ops[i]
	request, answer := p.spec.Op(op)
	switch {
	case op.Answered():
	case op.Return == 0:
		answer = "no answer"
	case errors.Is(op.Err, coord.ErrUnknownOutcome):
		answer = "outcome unknown"
	case op.Err != nil:
		answer = "failed: " + op.Err.Error()
	}
	return Line(op.Client) + ": " + Line(request) + " → " + Line(cmp.Or(answer, "ok"))
}

// Line makes a user's text one short line that cannot steer a terminal.
func Line(s string) string {
	const longest = 300
	var b strings.Builder
	for i, r := range s {
		switch {
		case i >= longest:
			return b.String() + "…"
		case unicode.IsPrint(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
