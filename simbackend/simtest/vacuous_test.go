package simtest_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/simtest"
)

func TestSearchThatProvesNothingIsRefused(t *testing.T) {
	syncs := func(s *simtest.Sim) {
		c := s.Client("a")
		s.Go("a", func(ctx context.Context) { _ = c.Sync(ctx) })
	}
	refusal := func(scenario simtest.Scenario, opts ...simtest.Option) string {
		if f := simtest.Find(t, scenario, append(opts, simtest.WithRuns(100))...).Failure; f != nil {
			return f.Message
		}
		return ""
	}
	assert.Contains(t, refusal(syncs, simtest.WithTime(time.Nanosecond)), "the time was up")
	assert.Contains(t, refusal(syncs, simtest.WithFaults(fault.KindCrashClient)), "found anything to strike")
	assert.Contains(t, refusal(func(s *simtest.Sim) {
		s.Service("a", func(context.Context, *simtest.Host) { time.Sleep(time.Second) })
	}), "returned before a had started")
	assert.Contains(t, refusal(func(s *simtest.Sim) {
		s.Service("a", func(ctx context.Context, _ *simtest.Host) { <-ctx.Done() })
		s.Stop()
	}), "a starts before the scenario stops it")
	for _, pause := range []time.Duration{0, time.Second} {
		assert.Contains(t, refusal(func(s *simtest.Sim) {
			mutex := recipes.NewMutex(s.Client("a"), "/lock")
			go func() {
				time.Sleep(pause)
				_, _ = mutex.Lock(s.Context())
			}()
		}, simtest.WithEnsemble(simbackend.WithLatency(time.Millisecond))), "a goroutine used its client afterwards")
	}

	assert.Empty(t, refusal(syncs, simtest.WithFaults()))
	assert.Empty(t, refusal(func(*simtest.Sim) { time.Sleep(time.Second) }), "it has nothing to strike")
	assert.Empty(t, refusal(func(s *simtest.Sim) {
		l, err := s.Host("a").Listen("tcp", ":0")
		require.NoError(s, err)
		require.NoError(s, l.Close())
	}), "nor has a socket that carries nothing")
	assert.Contains(t, refusal(func(s *simtest.Sim) {
		_ = s.Client("a").Sync(s.Context())
		s.Go("late", func(context.Context) {})
	}), "found anything to strike", "its work is done before faults begin")
}

func TestFaultsShowInAGoroutineThatNobodyWaitsFor(t *testing.T) {
	createsBlindly := func(s *simtest.Sim, c coord.Coordinator) {
		for err := coord.ErrUnknownOutcome; errors.Is(err, coord.ErrUnknownOutcome); {
			_, err = c.Create(s.Context(), "/job-", nil, coord.Sequential)
		}
		if _, twice := s.Node("/job-0000000001"); twice {
			s.Errorf("created twice")
		}
	}
	for name, scenario := range map[string]simtest.Scenario{
		"the scenario's": func(s *simtest.Sim) { go createsBlindly(s, s.Client("a")) },
		"a task's": func(s *simtest.Sim) {
			c := s.Client("a")
			s.Go("a", func(context.Context) { go createsBlindly(s, c) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Contains(t, find(t, scenario, simtest.WithRuns(200)).Message, "created twice")
		})
	}
}

func TestNoFailedRunIsPassedOver(t *testing.T) {
	var failed atomic.Bool
	result := simtest.Find(t, func(s *simtest.Sim) {
		if s.Choose(2) == 1 {
			failed.Store(true)
			s.Errorf("the other workload")
		}
	}, simtest.WithRuns(1))
	assert.Equal(t, failed.Load(), result.Failure != nil)
}

func TestInvariantThatCannotLookIsRefused(t *testing.T) {
	simtest.SkipWithoutSimgo(t)
	f := find(t, func(s *simtest.Sim) {
		var inner, outer sync.Mutex
		s.Invariant("locked out", func() error { outer.Lock(); defer outer.Unlock(); return nil })
		inner.Lock()
		defer inner.Unlock()
		s.Go("a", func(context.Context) { outer.Lock(); defer outer.Unlock(); inner.Lock(); defer inner.Unlock() })
		time.Sleep(time.Second)
	})
	assert.Equal(t, `the invariant "locked out" can look`, f.Check)
}

func TestInvariantLooksWhileTheHolderOfItsMutexWaits(t *testing.T) {
	simtest.SkipWithoutSimgo(t)
	scenario := func(broken bool, holds, needs func(*sync.RWMutex) sync.Locker) simtest.Scenario {
		return func(s *simtest.Sim) {
			var (
				mu    sync.RWMutex
				wrong bool
			)
			s.Invariant("right", func() error {
				needs(&mu).Lock()
				defer needs(&mu).Unlock()
				return map[bool]error{true: errors.New("wrong")}[wrong]
			})
			c := s.Client("a")
			s.Go("a", func(ctx context.Context) {
				holds(&mu).Lock()
				defer holds(&mu).Unlock()
				_, err := c.Create(ctx, "/n", nil)
				wrong = true // Nobody sees this, since no wait follows.
				s.Logf("between two lines")
				wrong = broken && err != nil
				_ = c.Sync(ctx)
				wrong = false
				assert.False(s, mu.TryLock(), "the lock has been given back")
			})
		}
	}
	writer, reader := func(mu *sync.RWMutex) sync.Locker { return mu }, (*sync.RWMutex).RLocker
	for _, locks := range [][2]func(*sync.RWMutex) sync.Locker{{writer, writer}, {writer, reader}, {reader, writer}} {
		simtest.Explore(t, scenario(false, locks[0], locks[1]), simtest.WithRuns(200))
		assert.Contains(t, find(t, scenario(true, locks[0], locks[1])).Message, "wrong\nIt looked past a lock that a goroutine of a holds")
	}
}

func TestShortTimelineKeepsWhatWasLoggedAsAnError(t *testing.T) {
	f := find(t, func(s *simtest.Sim) {
		for i := range 200 {
			if s.Logf("tick"); i == 50 {
				s.Host("a").Logger().Error("gave up", "cause", errors.New("no luck"))
			}
		}
		s.FailNow()
	})
	require.Less(t, len(f.Timeline), 40)
	assert.Contains(t, strings.Join(f.Timeline, "\n"), "gave up")
}

func TestSearchKeepsToItsTimeWhenTheScenarioLivelocks(t *testing.T) {
	f := find(t, func(s *simtest.Sim) {
		s.Process("a", func(ctx context.Context, c coord.Coordinator) {
			for ctx.Err() == nil {
				_ = c.Sync(ctx)
			}
		})
	}, simtest.WithStepLimit(1<<30), simtest.WithTime(100*time.Millisecond))
	assert.Contains(t, f.Message, "the search's time was up")
}

func TestRunThatUsesUpTheTimeAfterAFaultIsReported(t *testing.T) {
	f := find(t, func(s *simtest.Sim) {
		s.Process("a", func(ctx context.Context, c coord.Coordinator) {
			_, err := c.Create(ctx, "/n", nil)
			for err != nil && ctx.Err() == nil {
				_ = c.Sync(ctx)
			}
		})
	}, simtest.WithStepLimit(1<<30), simtest.WithTime(3*time.Second), simtest.WithRuns(1<<30), simtest.WithFaults(fault.KindLoseReply))
	assert.Contains(t, f.Message, "the search's time was up")
}

func TestLoopOnAnEndedContextDoesNotFloodTheReport(t *testing.T) {
	withoutSimgo(t)
	f := find(t, func(s *simtest.Sim) {
		c := s.Client("a")
		ended, cancel := context.WithCancel(s.Context())
		cancel()
		for c.Sync(ended) != nil {
			continue
		}
	}, simtest.WithStepLimit(10_000))
	assert.Contains(t, f.Message, "has its context ended?")
	assert.Contains(t, strings.Join(f.Timeline, "\n"), "with a context that has ended")
	assert.Less(t, len(f.FullTimeline), 2000)
}

func TestServiceThatNeedsSimgoIsNotBlamed(t *testing.T) {
	withoutSimgo(t)
	f := find(t, func(s *simtest.Sim) {
		s.Service("api", func(ctx context.Context, _ *simtest.Host) {
			go func() { <-make(chan int) }()
			<-ctx.Done()
		})
		time.Sleep(time.Second)
		s.Stop()
	})
	assert.Equal(t, "the service api can run without simgo", f.Check)
}

func TestServiceThatNeverEndsIsNamedByItsFunction(t *testing.T) {
	withoutSimgo(t)
	f := find(t, func(s *simtest.Sim) {
		s.Service("api", neverEnds)
		time.Sleep(time.Second)
	})
	assert.Contains(t, f.Message, "neverEnds, started at its call of")
}

func neverEnds(context.Context, *simtest.Host) { select {} }
