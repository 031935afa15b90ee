package recipes

import (
	"errors"
	"fmt"
	"slices"

	"github.com/paddock/paddock/coord"
)

// A guardSet holds the checks that go with each of a recipe's writes. A nil one
// is empty.
type guardSet struct{ checks []coord.Op }

func (g *guardSet) ops() []coord.Op {
	if g == nil {
		return nil
	}
	return g.checks
}

func (g *guardSet) with(more []coord.Op) *guardSet { return &guardSet{slices.Concat(g.ops(), more)} }

func (g *guardSet) validate() error {
	for _, op := range g.ops() {
		if op.Kind != coord.OpCheck {
			return fmt.Errorf("%w: the guard is of kind %v, and must be a check", coord.ErrInvalid, op.Kind)
		}
	}
	return nil
}

// explain is uncover for a transaction whose first riders are g's.
func (g *guardSet) explain(err error) error {
	var rider *riderError
	if errors.As(err, &rider) && rider.index < len(g.ops()) &&
		(errors.Is(rider.err, coord.ErrNoNode) || errors.Is(rider.err, coord.ErrBadVersion)) {
		return leaseLost(rider.err)
	}
	return uncover(err)
}
