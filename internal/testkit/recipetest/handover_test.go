package recipetest

import (
	"context"
	"math"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/handover"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/simbackend/simtest"
)

// Each precaution of a hand-over without a listing is undone in turn, by changing the real recipe's requests.
func TestSearchNeedsEachPrecautionOfAHandOver(t *testing.T) {
	in := func(recipe string, plant coord.Interceptor) simtest.Scenario {
		return simulated(planted(Of(recipe).play, plant, "abc"), true)
	}
	inPlaces := func(plant coord.Interceptor) simtest.Scenario {
		return model(func(ctx context.Context, m *modelRun) {
			m.clients = []coord.Coordinator{coord.Intercept(m.clients[0], plant), coord.Intercept(m.clients[1], plant)}
			placesModel(ctx, m)
		}).scenario
	}
	for _, bug := range []struct {
		name     string
		scenario simtest.Scenario
		report   string
	}{
		{"a writer that can downgrade is trusted", in("HandOver", posingAsEarly(layout.Write)), "was granted while|read/write lock"},
		{"a contender that lists late is trusted", in("HandOver", posingAsEarly(layout.Lock)), "read/write lock"},
		{"a winner does not write its node", inPlaces(skipsItsWrite), "does not rise"},
		{"the predecessor's write does not count", inPlaces(ignoresTheMzxid), "does not rise"},
		{"a watch is restored after a reconnect", inPlaces(restoresItsWatches), "does not rise"},
		{"the nearest is taken for the only one", in("Eviction", seesOnlyTheNearest), "fenced lock"},
		{"a waiter does not watch its own node", in("Eviction", missesItsOwnDeletion), "granted after it was deleted"},
	} {
		t.Run(bug.name, func(t *testing.T) {
			found := simtest.Find(t, bug.scenario, simtest.WithFaults(), simtest.WithRuns(3000))
			require.NotNil(t, found.Failure, found)
			t.Log("found in", found.Runs, "runs")
			require.Regexp(t, bug.report, found.Failure.Check+"\n"+found.Failure.Message)
		})
	}
}

// posingAsEarly shows a mutex's contender every other one with a marker as early too.
func posingAsEarly(marker layout.Marker) coord.Interceptor {
	const ordinary, early, posing = "-0000-0", "-ea71-", "-ea71-x" // where an id's fourth group is
	return func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		ops = slices.Clone(ops)
		for i := range ops {
			ops[i].Path = strings.Replace(ops[i].Path, posing, ordinary, 1)
		}
		results := next(ctx, ops...)
		if len(ops) > 1 && strings.Contains(ops[0].Path+ops[len(ops)-1].Path, early) {
			names := results[1].Children
			for i, name := range names {
				if c, _ := layout.ParseContender(name); c.Marker == marker && !layout.IsEarly(name) {
					at := len("_c_") + strings.Index(layout.Early(name[len("_c_"):]), early)
					names[i] = name[:at] + posing + name[at+len(posing):]
				}
			}
		}
		return results
	}
}

// skipsItsWrite sends a read in place of each write of a node, and says that it was the latest write.
func skipsItsWrite(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	at := slices.IndexFunc(ops, func(op coord.Op) bool { return op.Kind == coord.OpSet })
	if at < 0 {
		return next(ctx, ops...)
	}
	results := next(ctx, slices.Concat(ops[:at], []coord.Op{coord.GetOp(ops[at].Path)}, ops[at+1:])...)
	results[at].Stat.Mzxid = math.MaxInt64
	return results
}

// listsEarly reports whether ops watch the nearest node, list, and watch the waiter's own.
func listsEarly(ops []coord.Op) bool { return len(ops) >= 3 && ops[1].Kind == coord.OpChildren }

func ignoresTheMzxid(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	results := next(ctx, ops...)
	if listsEarly(ops) {
		results[0].Stat.Mzxid = 0
	}
	return results
}

// restoresItsWatches agrees in the client's place, and hides the question from it.
func restoresItsWatches(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	handover.EndAtReconnect.Agree(ctx)
	return next(context.WithValue(ctx, handover.EndAtReconnect, nil), ops...)
}

func seesOnlyTheNearest(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	results := next(ctx, ops...)
	if listsEarly(ops) {
		results[1].Children = slices.DeleteFunc(results[1].Children, func(name string) bool {
			return name != path.Base(ops[0].Path) && name != path.Base(ops[len(ops)-1].Path)
		})
	}
	return results
}

func missesItsOwnDeletion(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	results := next(ctx, ops...)
	if listsEarly(ops) {
		results[len(ops)-1].Watch = nil
	}
	return results
}
