package recipetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A model is a workload whose every result can be foretold. It takes drawn steps one at a time, on
// recipes that it keeps throughout, and its faults only break connections. So no call has an excuse to fail.
type model func(ctx context.Context, m *modelRun)

// A namedModel is a model and the length of its searches.
type namedModel struct {
	name string
	play model
	// runs are those on ZooKeeper, and storeRuns is 0 if it needs what a store lacks.
	runs, storeRuns int
}

// ExploreModels searches each model, on ZooKeeper and on a store.
func ExploreModels(t *testing.T) {
	faults := simtest.WithFaults(fault.KindLoseReply, fault.KindLoseRequest, fault.KindDropConnection)
	steps := simtest.WithStepLimit(20_000) // A call that spins then fails soon.
	for _, each := range slices.Concat(lockModels, queueModels, memberModels) {
		scenario := each.play.scenario
		t.Run(each.name, func(t *testing.T) {
			t.Run("zk", func(t *testing.T) { simtest.Explore(t, scenario, faults, steps, simtest.WithRuns(each.runs)) })
			if each.storeRuns > 0 {
				t.Run("store", func(t *testing.T) {
					simtest.Explore(t, scenario, faults, steps, simtest.WithRuns(each.storeRuns), simtest.WithStore())
				})
			}
		})
	}
}

// scenario plays the model once.
func (play model) scenario(s *simtest.Sim) {
	timeout := coord.WithSessionTimeout(40 * time.Second)
	m := &modelRun{s, []coord.Coordinator{s.Client("a", timeout), s.Client("b", timeout)}}
	s.Go("the model", func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		play(ctx, m)
	})
	s.Audit()
}

// A modelRun is one run of a model.
type modelRun struct {
	*simtest.Sim
	clients []coord.Coordinator
}

func pick[T any](m *modelRun, from ...T) T { return from[m.Choose(len(from))] }

// settle lets everything happen that needs no more than a few reconnects.
func settle() { time.Sleep(time.Second + 37) }

func (m *modelRun) must(errs ...error) { require.NoError(m, errors.Join(errs...)) }

// refused fails unless each error is one for a bad argument.
func (m *modelRun) refused(errs ...error) {
	for i, err := range errs {
		require.ErrorIs(m, err, coord.ErrInvalid, "call %d", i)
	}
}

func errOf[T any](_ T, err error) error { return err }

// apply makes requests that are safe to repeat, one by one.
func (m *modelRun) apply(ctx context.Context, ops ...coord.Op) {
	for _, op := range ops {
		err := coord.ErrUnknownOutcome
		for errors.Is(err, coord.ErrUnknownOutcome) {
			err = m.clients[0].Batch(ctx, op)[0].Err
		}
		m.must(except(err, coord.ErrNodeExists, coord.ErrNoNode))
	}
	m.must(m.clients[1].Sync(ctx))
}

func (m *modelRun) exists(path string) bool {
	_, ok := m.Node(path)
	return ok
}

// below returns the paths of the nodes that start with prefix.
func (m *modelRun) below(prefix string) (paths []string) {
	for _, n := range m.Nodes() {
		if strings.HasPrefix(n.Path, prefix) {
			paths = append(paths, n.Path)
		}
	}
	return paths
}

// got returns what a call has returned, and fails the run on its error.
func got[T any](value T, err error) func(require.TestingT) T {
	return func(t require.TestingT) T {
		require.NoError(t, err)
		return value
	}
}

// A future is the result of a call that goes on meanwhile.
type future[T any] struct {
	done  chan struct{}
	value T
	err   error
}

func begin[T any](ctx context.Context, call func(context.Context) (T, error)) *future[T] {
	f := &future[T]{done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.value, f.err = call(ctx)
	}()
	settle()
	return f
}

func (f *future[T]) returned() bool {
	select {
	case <-f.done:
		return true
	default:
		return false
	}
}

// result fails unless the call returns once things have settled.
func (f *future[T]) result() (value T, err error) {
	if settle(); !f.returned() {
		return value, errors.New("a call has not returned")
	}
	return f.value, f.err
}

// evict deletes a node as an operator would.
func (m *modelRun) evict(ctx context.Context, path string) {
	node, _ := m.Node(path)
	for now := node; now.Path != "" && now.Stat.Czxid == node.Stat.Czxid; now, _ = m.Node(path) {
		m.must(except(m.clients[0].Delete(ctx, path, coord.AnyVersion), coord.ErrUnknownOutcome))
		m.must(m.clients[0].Sync(ctx))
	}
}

// start runs f in a goroutine. stop ends its context, and fails unless f then returns for that reason.
func (m *modelRun) start(ctx context.Context, f func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() { result <- f(ctx) }()
	return func() {
		require.Empty(m, result, "it has returned by itself")
		cancel()
		require.ErrorIs(m, <-result, context.Canceled)
	}
}
