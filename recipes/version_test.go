package recipes_test

import (
	"context"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// wrapping are the versions around which a check could go wrong.
var wrapping = []int32{math.MaxInt32, -2, -1}

// beforeWrite intercepts a client, and runs meanwhile before its first write that matches.
func beforeWrite(c coord.Coordinator, matches func(coord.Op) bool, meanwhile func()) coord.Coordinator {
	var once sync.Once
	return coord.Intercept(c, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if ops[0].Kind.IsWrite() && (matches(ops[0]) || slices.ContainsFunc(ops[0].Ops, matches)) {
			once.Do(meanwhile)
		}
		return next(ctx, ops...)
	})
}

func isKind(kind coord.OpKind) func(coord.Op) bool {
	return func(op coord.Op) bool { return op.Kind == kind }
}

func TestQueueKeepsItsOrderWhenVersionsWrap(t *testing.T) {
	for node, priority := range map[string]int{"revision": 2, "priority-001": 1} {
		for _, version := range wrapping {
			onSim(t, func(t *testing.T, w *world) {
				w.put(1, "held")
				w.put(5, "later")
				w.take(recipes.NewQueue(w.admin, "/q"), "held")
				require.NoError(t, w.sim.PresetVersion("/"+w.name+"/q/"+node, version))
				c := beforeWrite(w.admin, isKind(coord.OpCheck), func() { w.put(priority, "urgent") })
				w.finish(recipes.NewQueue(c, "/q"), "urgent")

				require.NoError(t, w.sim.PresetVersion("/"+w.name+"/q/"+node, version))
				w.finish(recipes.NewQueue(w.admin, "/q"), "later")
			})
		}
	}
}

func TestDoubleBarrierStartsOneRoundAtATimeWhenItsVersionWraps(t *testing.T) {
	for _, version := range wrapping {
		onSim(t, func(t *testing.T, w *world) {
			w.write("/round", "")
			require.NoError(t, w.sim.PresetVersion("/"+w.name+"/round", version))
			for range 3 {
				w.leaveTogether(w.enter(w.admin, 2), w.enter(w.admin, 2))
			}
			require.Equal(t, version+3, w.statAt("/round").Version)
		})
	}
}
