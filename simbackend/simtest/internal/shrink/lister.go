package shrink

import (
	"slices"

	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
)

// A lister makes the default choices, and lists the moves that it passes by.
type lister struct {
	variants []int
	reorders bool
	moves    []run.Move
}

func (c *lister) Choose(p *run.Point) int {
	var values []int
	switch {
	case p.Armed:
		values = play.Strikes(p, c.variants)
	case c.reorders && p.Class == run.Order:
		for i := 1; i < len(p.Events); i++ {
			values = append(values, run.OrderValue(p.Events, i))
		}
	case c.reorders && p.IsReordering():
		values = []int{1}
	}
	for _, value := range values {
		c.moves = append(c.moves, run.Move{Anchor: p.Anchor, Value: value})
	}
	return 0
}

// plainestFirst returns as many of the moves as are worth trying.
func (c *lister) plainestFirst() []run.Move {
	const most = 300
	rank := func(m run.Move) int {
		switch m.Class {
		case run.Fault:
			return run.StrikeOf(m.Value).Variant
		case run.IdleFault:
			return len(run.Variants)
		case run.UpkeepFault:
			return len(run.Variants) + 1
		}
		return -1
	}
	slices.SortStableFunc(c.moves, func(a, b run.Move) int { return rank(a) - rank(b) })
	return c.moves[:min(len(c.moves), most)]
}
