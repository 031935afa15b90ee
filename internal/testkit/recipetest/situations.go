package recipetest

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A situation is a model with few cases, each of which matters. So every one is played,
// and there are no faults but those that it injects.
type situation struct {
	name string
	play func(ctx context.Context, m *situationRun)
}

var situations = slices.Concat(
	cacheSituations, treeSituations, groupSituations, leaderSituations, barrierSituations, shardSituations, leaseSituations, traceSituations,
	mutexSituations,
)

// A situationRun is one run of one case. The case's number has a digit for each call of nextCase.
type situationRun struct {
	*modelRun
	number, cases int
}

// nextCase is Choose for a number from 0 to n-1 that the case decides.
func (m *situationRun) nextCase(n int) int {
	digit := m.number / m.cases % n
	m.cases *= n
	return digit
}

func vary[T any](m *situationRun, among ...T) T { return among[m.nextCase(len(among))] }

// explore searches each case in a few orders. Its runs tell how many cases there are.
func (each situation) explore(t *testing.T) {
	var more atomic.Bool
	more.Store(true)
	for number := 0; more.Swap(false); number++ {
		scenario := func(s *simtest.Sim) {
			s.Logf("this is case %d", number)
			m := &situationRun{modelRun: &modelRun{Sim: s}, number: number, cases: 1}
			m.clients = []coord.Coordinator{m.patientClient("a"), m.patientClient("b")}
			s.Go("the situation", func(ctx context.Context) {
				each.play(ctx, m)
				more.Store(number+1 < m.cases)
			})
			s.Audit()
		}
		simtest.Explore(t, scenario, simtest.WithFaults(), simtest.WithRuns(2), simtest.WithStepLimit(10_000))
	}
}

// patientClient returns a client whose session outlasts the partitions of a situation.
func (m *modelRun) patientClient(name string, opts ...coord.Option) coord.Coordinator {
	return m.Client(name, append(opts, coord.WithSessionTimeout(40*time.Second))...)
}

func (m *modelRun) nodeAt(path string) simbackend.Node {
	node, _ := m.Node(path)
	return node
}

func watchesOf(c coord.Coordinator) []string { return c.(interface{ Watches() []string }).Watches() }

// secretACL is an access list that lets none of the clients read.
var secretACL = coord.DigestACL(coord.PermAll, "user", "password")

func removeOp(path string) coord.Op { return coord.DeleteOp(path, coord.AnyVersion) }

func overwriteOp(path, data string) coord.Op {
	return coord.SetOp(path, []byte(data), coord.AnyVersion)
}

// beginCall is begin for a call that returns only an error.
func beginCall(ctx context.Context, call func(context.Context) error) *future[struct{}] {
	return begin(ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, call(ctx) })
}

// callWithin makes a call that has only so much time.
func callWithin(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return call(ctx)
}

// transcribe runs an observer. news lets things settle, and returns what it has yielded since the last call.
func transcribe[T any](ctx context.Context, m *situationRun, observer func(context.Context) iter.Seq2[T, error], describe func(T) any) (news func() []any, stop func()) {
	yielded := make(chan any, 100)
	stop = m.start(ctx, func(ctx context.Context) error {
		return sees(observer(ctx), func(state T) any { yielded <- describe(state); return false }, true)
	})
	return func() (states []any) {
		for settle(); len(yielded) > 0; {
			states = append(states, <-yielded)
		}
		return states
	}, stop
}
