package recipetest

import (
	"context"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/simbackend/simtest"
)

// Each precaution of a hand-over without a listing is undone in turn, by changing the real recipe's requests.
func TestSearchNeedsEachPrecautionOfAHandOver(t *testing.T) {
	for _, bug := range []struct {
		name, recipe string
		plant        coord.Interceptor
		report       string
	}{
		{"a writer that can downgrade is trusted", "HandOver", posingAsFixed(layout.Write), "was granted while|read/write lock"},
		{"a contender that lists late is trusted", "HandOver", posingAsFixed(layout.Lock), "read/write lock"},
		{"a node stays that is not the last", "HandOver", seemsLast, "read/write lock"},
		{"a node is exchanged behind nobody", "HandOver", exchangesUnchecked, "was granted while|read/write lock"},
		{"the nearest is taken for the only one", "Eviction", seesOnlyTheNearest, "fenced lock"},
		{"a waiter does not watch its own node", "Eviction", missesItsOwnDeletion, "granted after it was deleted"},
	} {
		for backend, opts := range map[string][]simtest.Option{"zookeeper": nil, "store": {simtest.WithStore()}} {
			t.Run(bug.name+"/"+backend, func(t *testing.T) {
				found := simtest.Find(t, simulated(planted(Of(bug.recipe).play, bug.plant, "abc"), true), append(opts, simtest.WithFaults(), simtest.WithRuns(3000))...)
				require.NotNil(t, found.Failure, found)
				t.Log("found in", found.Runs, "runs")
				require.Regexp(t, bug.report, found.Failure.Check+"\n"+found.Failure.Message)
			})
		}
	}
}

// posingAsFixed shows a fixed contender every ordinary one with a marker as fixed too.
func posingAsFixed(marker layout.Marker) coord.Interceptor {
	const ordinary, fixed, posing = "-0000-0", "-f1ed-", "-f1ed-x" // where an id's fourth group is
	return func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		ops = slices.Clone(ops)
		for i := range ops {
			ops[i].Path = strings.Replace(ops[i].Path, posing, ordinary, 1)
		}
		results := next(ctx, ops...)
		if len(ops) > 1 && strings.Contains(ops[0].Path, fixed) {
			names := results[len(ops)-1].Children
			for i, name := range names {
				if c, _ := layout.ParseContender(name); c.Marker == marker && !c.IsFixed() {
					at := len("_c_") + strings.Index(layout.Fixed(name[len("_c_"):]), fixed)
					names[i] = name[:at] + posing + name[at+len(posing):]
				}
			}
		}
		return results
	}
}

// seemsLast lists apart from the create, as after a lost reply, and hides that other nodes came in between.
func seemsLast(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	if len(ops) != 2 || ops[0].Kind != coord.OpCreate {
		return next(ctx, ops...)
	}
	made, list := next(ctx, ops[0])[0], next(ctx, ops[1])[0]
	if own, ok := layout.ParseContender(path.Base(made.Path)); ok {
		list.Stat.ChildVersion = 2*int32(own.Sequence+1) - list.Stat.NumChildren
	}
	return []coord.Result{made, list}
}

// exchangesUnchecked leaves out the check that an ordinary node is still ahead.
func exchangesUnchecked(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	if len(ops) == 1 && len(ops[0].Ops) == 3 && ops[0].Ops[1].Kind == coord.OpDelete {
		return next(ctx, coord.MultiOp(ops[0].Ops[1:]...))
	}
	return next(ctx, ops...)
}

// isNextInLine reports whether ops watch a waiter's own node and the nearest, and list.
func isNextInLine(ops []coord.Op) bool { return len(ops) == 3 && ops[2].Kind == coord.OpChildren }

func seesOnlyTheNearest(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	results := next(ctx, ops...)
	if isNextInLine(ops) {
		results[2].Children = slices.DeleteFunc(results[2].Children, func(name string) bool {
			return name != path.Base(ops[0].Path) && name != path.Base(ops[1].Path)
		})
	}
	return results
}

func missesItsOwnDeletion(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	results := next(ctx, ops...)
	if isNextInLine(ops) {
		results[0].Watch = nil
	}
	return results
}
