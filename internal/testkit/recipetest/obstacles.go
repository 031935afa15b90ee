package recipetest

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend/simtest"
)

// ExploreObstacles puts each obstacle at each request of each call. The call must
// succeed with the right result, or fail with the obstacle's error and have no effect.
// It also plays the situations, in which the obstacles are other clients and operators.
func ExploreObstacles(t *testing.T) {
	badPaths := []string{"no slash", "/a/../b", "/app/recipe/"}
	for _, each := range slices.Concat(lockCalls, dataCalls, memberCalls, queueCalls) {
		playEveryChoice(t, each.name, each.against(obstacles, badPaths...))
	}
	for _, each := range slices.Concat(barrierCalls, groupCalls) {
		playEveryChoice(t, each.name, each.against(slices.Concat(obstacles, doubleObstacles), badPaths...))
	}
	playEveryChoice(t, "Rivals", func(s *simtest.Sim) {
		each := rivalledCalls[s.Choose(len(rivalledCalls))]
		s.Logf("the call is %s", each.name)
		each.against(each.obstacles)(s)
	})
	for _, each := range situations {
		t.Run("Situations/"+each.name, each.explore)
	}
}

// playEveryChoice runs a subtest that plays a scenario once for each combination of its choices, with no faults.
func playEveryChoice(t *testing.T, name string, scenario simtest.Scenario) {
	t.Run(name, func(t *testing.T) {
		simtest.Explore(t, scenario, simtest.WithFaults(), simtest.WithExhaustive(0, 0), simtest.WithStepLimit(5000))
	})
}

// A call is one use of a recipe. prepare sets up for it, and returns it. That must compare what it gets
// with what it should, and add what it holds to the trial's clean-up.
type call struct {
	name    string
	prepare func(tr *trial) (run func(context.Context) error)
}

// oneOf returns a call that is made in any of several ways. One search of all costs less than one of each.
func oneOf(name string, ways ...func(*trial) func(context.Context) error) call {
	return call{name, func(tr *trial) func(context.Context) error { return pick(tr.modelRun, ways...)(tr) }}
}

// An obstacle is something that befalls a call at one of its requests.
type obstacle struct {
	name string
	// strike answers the request, and aftermath, unless it is nil, all later ones.
	strike, aftermath strikeFunc
	// excuses are the errors with which the call may fail.
	excuses []error
}

// A strikeFunc answers a request, which it may send.
type strikeFunc func(tr *trial, op coord.Op, send func() coord.Result) coord.Result

var errRefused = errors.New("refused for no known reason")

func refusing(err error) strikeFunc {
	return func(_ *trial, op coord.Op, _ func() coord.Result) coord.Result {
		return coord.Result{Err: &coord.Error{Op: op.Kind, Path: op.Path, Err: err}}
	}
}

// before returns a strike that does something, and then lets the request go.
func before(f func(*trial)) strikeFunc {
	return func(tr *trial, _ coord.Op, send func() coord.Result) coord.Result {
		f(tr)
		return send()
	}
}

// losing returns a strike that leaves a write's outcome unknown, and then does something.
func losing(applies bool, then func(*trial)) strikeFunc {
	return func(tr *trial, op coord.Op, send func() coord.Result) (r coord.Result) {
		if applies || !op.Kind.IsWrite() {
			r = send()
		}
		if then(tr); op.Kind.IsWrite() {
			return coord.Result{Err: &coord.Error{Op: op.Kind, Path: op.Path, Err: coord.ErrUnknownOutcome}}
		}
		return r
	}
}

var obstacles = []obstacle{
	{"a refusal", refusing(errRefused), nil, []error{errRefused}},
	{"lasting refusals", refusing(errRefused), refusing(errRefused), []error{errRefused}},
	{"a full database", refusing(coord.ErrQuotaExceeded), nil, []error{coord.ErrQuotaExceeded}},
	{"throttling", refusing(coord.ErrThrottled), nil, nil},
	{"a lost request", losing(false, func(*trial) {}), nil, nil},
	{"a lost reply", losing(true, func(*trial) {}), nil, nil},
	{"a cancellation", before(func(tr *trial) { tr.cancel() }), nil, []error{context.Canceled}},
	{"a lost reply and a cancellation", losing(true, func(tr *trial) { tr.cancel() }), nil, []error{context.Canceled}},
	{"a lost reply and an eviction", losing(true, (*trial).evictAll), nil, []error{recipes.ErrLeaseLost, coord.ErrUnknownOutcome}},
	{"a lost request and an eviction", losing(false, (*trial).evictAll), nil, []error{recipes.ErrLeaseLost, coord.ErrUnknownOutcome}},
	{"an eviction", before((*trial).evictAll), nil, []error{recipes.ErrLeaseLost}},
	{"a Close", before(func(tr *trial) { tr.must(tr.bare.Close()) }), nil, []error{coord.ErrClosed}},
	{"an expiry", before(func(tr *trial) { tr.inject(fault.Expire) }), nil, []error{coord.ErrSessionExpired}},
	{"being cut off", before(func(tr *trial) { tr.inject(fault.Refuse) }), nil, []error{context.DeadlineExceeded}},
}

// doubleObstacles keep a call from finding out what has become of a write.
var doubleObstacles = []obstacle{
	{"a lost reply and lasting refusals", losing(true, func(*trial) {}), refusing(errRefused), []error{errRefused}},
	{"a lost reply and being cut off", ofWrites(losing(true, func(tr *trial) { tr.inject(fault.Refuse) })), nil, []error{context.DeadlineExceeded}},
	{"a lost reply and a Close", ofWrites(losing(true, func(tr *trial) { tr.must(tr.bare.Close()) })), nil, []error{coord.ErrClosed}},
}
