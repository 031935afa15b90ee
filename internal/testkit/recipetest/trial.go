package recipetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A trial is one call that meets one obstacle.
type trial struct {
	*modelRun
	ctx            context.Context // for the admin, and for preparing
	admin, c, bare coord.Coordinator
	path           string
	// badPath, unless it is empty, is what target returns.
	badPath       string
	targeted      bool
	cancel        func()
	armed         atomic.Bool
	obstacle      obstacle
	struck, wrote atomic.Bool
	others        sync.WaitGroup
	cleanUps      []func()

	// effect, if prepare sets it, reports whether the call has had its effect.
	effect func() bool
	// These are set by prepare too. A call that outlasts is not stopped by a full database,
	// and one that writes bare may fail after a lost message.
	outlasts, writesBare bool
	// writes says that it may end in doubt although it has no effect to check.
	writes bool
	// strict says that it needs each of its requests, so a refusal must fail it.
	strict bool
	// rival is what another client does once, before or after one of the requests: see rivals.
	rival    func()
	rivalled atomic.Bool
}

// target returns the path for the recipe that is called.
func (tr *trial) target() string {
	if tr.targeted = true; tr.badPath != "" {
		return tr.badPath
	}
	return tr.path
}

// later has the admin do something once the call has had time to begin waiting.
func (tr *trial) later(f func()) {
	tr.others.Go(func() {
		time.Sleep(2*time.Second + 41)
		f()
	})
}

func (tr *trial) afterwards(f func()) { tr.cleanUps = append(tr.cleanUps, f) }

func (tr *trial) inject(f func(client string) fault.Fault) { tr.must(tr.Inject(tr.ctx, f("caller"))) }

// owned returns the nodes of the caller's client.
func (tr *trial) owned() (paths []string) {
	sessions := tr.Sessions()
	for _, n := range tr.Nodes() {
		if slices.ContainsFunc(sessions, func(s simbackend.Session) bool { return s.Client == "caller" && s.ID == n.Stat.EphemeralOwner }) {
			paths = append(paths, n.Path)
		}
	}
	return paths
}

func (tr *trial) evictAll() {
	for _, path := range tr.owned() {
		tr.must(except(tr.admin.Delete(tr.ctx, path, coord.AnyVersion), coord.ErrNoNode))
	}
	_ = tr.bare.Sync(tr.ctx) // It only brings the client's server up to date.
}

// against returns the scenario in which the call meets one of the obstacles, or is given one of the bad paths.
func (each call) against(obstacles []obstacle, badPaths ...string) simtest.Scenario {
	return func(s *simtest.Sim) {
		timeout := coord.WithSessionTimeout(40 * time.Second)
		tr := &trial{admin: s.Client("admin", timeout), bare: s.Client("caller", timeout), path: "/app/recipe"}
		tr.modelRun, tr.c = &modelRun{s, []coord.Coordinator{tr.admin, tr.bare}}, coord.Intercept(tr.bare, tr.intercept)
		if i := s.Choose(len(obstacles) + len(badPaths)); i < len(obstacles) {
			tr.obstacle = obstacles[i]
		} else {
			tr.badPath = badPaths[i-len(obstacles)]
		}
		s.Go("the trial", func(ctx context.Context) {
			tr.ctx = ctx
			tr.try(each.prepare(tr))
		})
	}
}

// intercept has the search choose the request that the obstacle strikes.
func (tr *trial) intercept(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
	// Taking an id is a step of the search, so goroutines that come together choose one by one.
	if session, err := tr.admin.Session(ctx); err == nil {
		_, _ = session.NewID(ctx) // If ctx has ended, the request says so.
	}
	o, at, send := tr.obstacle, -1, next
	next = func(ctx context.Context, ops ...coord.Op) []coord.Result {
		if tr.armed.Load() && slices.ContainsFunc(ops, func(op coord.Op) bool { return op.Kind.IsWrite() }) {
			tr.wrote.Store(true)
		}
		return send(ctx, ops...)
	}
	if !tr.armed.Load() || o.strike == nil || (tr.struck.Load() && o.aftermath == nil) {
		return next(ctx, ops...)
	}
	if !tr.struck.Load() {
		if at = tr.Choose(len(ops)+1) - 1; at < 0 {
			return next(ctx, ops...)
		}
	}
	tr.struck.Store(true)
	results, unknown := make([]coord.Result, len(ops)), false
	for i, op := range ops {
		send := func() coord.Result { return next(ctx, op)[0] }
		switch {
		case unknown:
			results[i].Err = coord.ErrAborted
		case i == at:
			results[i] = o.strike(tr, op, send)
		case i > at && o.aftermath != nil:
			results[i] = o.aftermath(tr, op, send)
		default:
			results[i] = send()
		}
		unknown = unknown || errors.Is(results[i].Err, coord.ErrUnknownOutcome)
	}
	return results
}

// try makes the call, and checks what it returns and what it leaves.
func (tr *trial) try(run func(context.Context) error) {
	const limit = 9 * time.Second // Long enough that what the call leaves still shows.
	o := tr.obstacle
	ctx, cancel := context.WithTimeout(tr.ctx, limit+59)
	defer cancel()
	tr.cancel = cancel
	tr.armed.Store(true)
	began := time.Now()
	err := run(ctx)
	tr.armed.Store(false)
	what := fmt.Sprintf("after %s, the call has returned: %v", o.name, err)
	require.Less(tr, time.Since(began), limit+2500*time.Millisecond, what)
	tr.judge(err, what)

	tr.inject(fault.HealClient)
	tr.others.Wait()
	settle()
	if unknown := errors.Is(err, coord.ErrUnknownOutcome); tr.effect != nil && !unknown {
		require.Equal(tr, err == nil, tr.effect(), "whether it has had its effect %s", what)
	}
	for _, f := range slices.Backward(tr.cleanUps) {
		f()
	}
	time.Sleep(2 * time.Second)                  // Spare tickets and watches linger for a moment.
	if !slices.Contains(o.excuses, errRefused) { // That may have kept it from cleaning up.
		require.Empty(tr, tr.owned(), "the nodes that are left %s", what)
	}
	require.Empty(tr, watchesOf(tr.bare), "the watches that are left %s", what)
}

// mayHideErrors reports whether the obstacle can keep a job from ending as it should, which Run does not tell.
func (tr *trial) mayHideErrors() bool {
	return tr.struck.Load() && slices.ContainsFunc(tr.obstacle.excuses, func(err error) bool {
		return errors.Is(err, errRefused) || errors.Is(err, context.DeadlineExceeded)
	})
}

// judge fails unless the obstacle excuses the call's error.
func (tr *trial) judge(err error, what string) {
	excuses := tr.obstacle.excuses
	if refused := slices.Contains(excuses, errRefused); (tr.effect == nil && !tr.writes) || (refused && !tr.wrote.Load()) {
		require.NotErrorIs(tr, err, coord.ErrUnknownOutcome, what)
	}
	switch {
	case tr.badPath != "" && tr.targeted:
		require.ErrorIs(tr, err, coord.ErrInvalid, what)
		return
	case !tr.struck.Load(), tr.outlasts && slices.Contains(excuses, coord.ErrQuotaExceeded):
		require.NoError(tr, err, what)
	case tr.strict && tr.obstacle.name == "a refusal":
		require.ErrorIs(tr, err, errRefused, what)
	case tr.writesBare:
		excuses = append([]error{coord.ErrUnknownOutcome}, excuses...)
	case errors.Is(err, context.DeadlineExceeded) && !tr.outlasts:
		require.Contains(tr, err.Error(), "the last connection", what)
	}
	require.NoError(tr, except(err, excuses...), what)
}

// gives returns err, or else whether got is what was wanted.
func gives(got, want any, err error) error {
	if err != nil {
		return err
	}
	return same("the result", got, want)
}
