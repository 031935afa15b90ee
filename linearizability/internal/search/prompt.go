package search

import "slices"

// prompt returns the problem under a guess that nearly always holds: a client's
// writes in doubt took effect, if ever, in the order of their calls and before its
// next answer. Otherwise each is tried again at every later dead end, in every
// combination.
//
// The guess only rules orders out, so an order that fits it proves the history
// legal, and its failing proves nothing. It is nil if it would change nothing.
func (p *Problem[S, X]) prompt() *Problem[S, X] {
	if !slices.ContainsFunc(p.ops, func(op Op[X]) bool { return op.Role == Maybe }) {
		return nil
	}
	guess := *p
	guess.ops = slices.Clone(p.ops)
	waiting, changed := map[string][]int{}, false
	for i := range guess.ops {
		op := &guess.ops[i]
		switch before := waiting[op.Client]; {
		case op.Role == Maybe && op.Return != 0:
			// Keeping an order costs more than it saves, unless there is one already.
			if len(before) > 0 && p.order.after != nil {
				op.After, changed = append(slices.Clip(op.After), before[len(before)-1]), true
			}
			waiting[op.Client] = append(before, i)
		case op.Answered():
			waiting[op.Client] = slices.DeleteFunc(before, func(j int) bool {
				w := &guess.ops[j]
				if w.Return < op.Call && w.Deadline == 0 {
					w.Deadline, changed = op.Return-2, true
				}
				return w.Return < op.Call
			})
		}
	}
	if !changed {
		return nil
	}
	guess.order = newOrder(guess.ops)
	return &guess
}
