package search

import (
	"bytes"
	"html"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// pageTimeout bounds the search behind a page, which otherwise shows no order.
const pageTimeout = 10 * time.Second

// WriteHTML writes Porcupine's page under heading. Unless decided, the
// specification is known to be slow or broken, and no order is looked for.
func (p *Problem[S, X]) WriteHTML(w io.Writer, heading string, decided bool) error {
	orders := p.orders(decided)
	var page bytes.Buffer
	var err error
	broken := guarded(func(g *guard) {
		model := p.replay(g, orders)
		// The page shows operations and annotations as text, but states as HTML.
		model.DescribeOperation = func(input, _ any) string { return p.describe(input.(int)) }
		model.DescribeState = func(state any) string {
			return html.EscapeString(strings.Join(p.states(state.(replayed[S]).worlds, nil), ", or "))
		}
		lanes := p.lanes()
		var ops []porcupine.Operation // An input is an index into p.ops.
		for i := range p.ops {
			if call, ret := p.ops[i].span(true); p.ops[i].Role != Ignored {
				ops = append(ops, porcupine.Operation{ClientId: lanes[i], Input: i, Call: call, Return: ret})
			}
		}
		_, info := porcupine.CheckOperationsVerbose(model, ops, pageTimeout)
		info.AddAnnotations(p.annotations(lanes))
		err = porcupine.Visualize(model, info, &page)
	})
	if broken != nil {
		return broken
	}
	if err != nil {
		return err
	}
	const canvas = `<div id="canvas">`
	// The verdict stays in view while a long timeline scrolls sideways.
	const style = `<style>body{width:max-content}#verdict{position:sticky;left:18px;width:max-content;margin:50px 10px 0;font-size:14px}</style>`
	verdict := style + `<pre id="verdict">` + html.EscapeString(heading) + "</pre>"
	_, err = w.Write(bytes.Replace(page.Bytes(), []byte(canvas), []byte(verdict+canvas), 1))
	return err
}

// A turn is the place of an operation in the longest order of its part. The
// number counts from 1, and is 0 if the order ends without it.
type turn struct{ part, number int }

// orders returns the turn of each operation, or nil if there is no order to show.
func (p *Problem[S, X]) orders(decided bool) []turn {
	turns := make([]turn, len(p.ops))
	if !decided || within(pageTimeout, func(g *guard) {
		done := make([]bool, len(p.ops))
		for n, part := range p.parts() {
			w := p.stuck
			if w != nil && w.part[0] == part[0] {
				w = p.retrace(g, w)
			} else {
				w = p.walk(g, part, done, true, p.stuck != nil)
			}
			for _, i := range part {
				turns[i].part = n
			}
			for k, i := range w.longest {
				turns[i].number = k + 1
			}
		}
	}) != nil {
		return nil
	}
	return turns
}

type replayed[S any] struct {
	worlds worlds[S]
	steps  int
}

// replay is a model that leads Porcupine along orders that are known.
func (p *Problem[S, X]) replay(g *guard, turns []turn) porcupine.Model {
	if turns == nil {
		return porcupine.Model{Init: func() any { return nil }, Step: func(_, _, _ any) (bool, any) { return false, nil }}
	}
	return porcupine.Model{
		Init: func() any {
			var first replayed[S]
			g.run(func() { first.worlds = p.start() })
			return first
		},
		Step: func(state, input, _ any) (bool, any) {
			from, i := state.(replayed[S]), input.(int)
			to := replayed[S]{steps: from.steps + 1}
			if turns[i].number == to.steps {
				g.run(func() { to.worlds = p.step(from.worlds, i, nil) })
			}
			return len(to.worlds) > 0, to
		},
		Equal: func(a, b any) bool { return a.(replayed[S]).steps == b.(replayed[S]).steps },
		Partition: func(all []porcupine.Operation) (parts [][]porcupine.Operation) {
			for _, op := range all {
				n := turns[op.Input.(int)].part
				if n == len(parts) { // They are numbered in order of appearance.
					parts = append(parts, nil)
				}
				parts[n] = append(parts[n], op)
			}
			return parts
		},
	}
}

// lanes gives each client as many rows as it has operations at once.
func (p *Problem[S, X]) lanes() []int {
	lanes := make([]int, len(p.ops))
	busy := map[string][]int64{}
	for i := range p.ops {
		call, ret := p.ops[i].span(true)
		rows := busy[p.ops[i].Client]
		lanes[i] = slices.IndexFunc(rows, func(until int64) bool { return until < call })
		if lanes[i] < 0 {
			lanes[i], rows = len(rows), append(rows, 0)
		}
		rows[lanes[i]] = ret
		busy[p.ops[i].Client] = rows
	}
	first, n := map[string]int{}, 0
	for _, client := range slices.Sorted(maps.Keys(busy)) {
		first[client], n = n, n+len(busy[client])
	}
	for i := range lanes {
		lanes[i] += first[p.ops[i].Client]
	}
	return lanes
}

func (p *Problem[S, X]) annotations(lanes []int) []porcupine.Annotation {
	var all []porcupine.Annotation
	for i := range p.ops {
		if p.ops[i].Role == Ignored {
			call, ret := p.ops[i].span(true)
			all = append(all, porcupine.Annotation{
				ClientId: lanes[i], Start: call, End: ret, BackgroundColor: "#e8e8e8",
				Description: p.describe(i), Details: "This operation proves nothing, and is not checked.",
			})
		}
	}
	for _, n := range p.notes {
		all = append(all, porcupine.Annotation{
			Tag: "faults", Start: n.At, End: n.At + 1, BackgroundColor: "#ffd9a0",
			Description: Line(n.Label), Details: n.Label,
		})
	}
	return all
}
