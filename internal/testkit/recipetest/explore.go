package recipetest

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/branch"
	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/simbackend/simtest"
)

// These keep CI quick. PADDOCK_RUNS overrides them.
const exploredRuns, storeRuns = 200, 30

// Explore has the model checker play the scenario with every kind of fault, on ZooKeeper
// and on a store. One with leases is played again without the one fault that no lease can
// foresee, so that they must also never overlap. A last search has a full database and failed
// logins, with few other faults so that those strike often.
func (s Scenario) Explore(t *testing.T) {
	t.Helper()
	search := func(t *testing.T, opts ...simtest.Option) {
		// A restore from a backup loses writes that the scenarios rightly count on.
		t.Run("fenced", func(t *testing.T) { exploreWith(t, s.play, kindsBut(fault.KindRestore), opts...) })
		if s.leases {
			t.Run("exclusive", func(t *testing.T) { exploreWith(t, s.play, kindsBut(fault.KindRestore, fault.KindExpire), opts...) })
		}
	}
	search(t)
	t.Run("store", func(t *testing.T) { search(t, simtest.WithStore(), simtest.WithRuns(storeRuns)) })
	t.Run("outages", func(t *testing.T) {
		play := func(st *stage) linearizability.History {
			st.outages = true
			return s.play(st)
		}
		exploreWith(t, play, []fault.Kind{fault.KindThrottle, fault.KindLoseReply, fault.KindPartition}, simtest.WithOutages())
	})
}

func kindsBut(except ...fault.Kind) []fault.Kind {
	return slices.DeleteFunc(fault.Kinds(), func(k fault.Kind) bool { return slices.Contains(except, k) })
}

func exploreWith(t *testing.T, play scenario, kinds []fault.Kind, opts ...simtest.Option) {
	t.Helper()
	opts = append([]simtest.Option{simtest.WithFaults(kinds...), simtest.WithRuns(exploredRuns)}, opts...)
	simtest.Explore(t, simulated(play, !slices.Contains(kinds, fault.KindExpire)), opts...)
}

// expect fails a search that never reaches one of the branches. It returns what
// makes a context report them, and tell e of a delete that is sent again.
func expect(s *simtest.Sim, branches []string, e *eviction) func(context.Context) context.Context {
	for _, name := range branches {
		s.Sometimes(name, false)
	}
	return func(ctx context.Context) context.Context {
		return branch.WithObserver(ctx, func(name string) {
			e.observe(name)
			if slices.Contains(branches, name) {
				s.Sometimes(name, true)
			}
		})
	}
}

// simulated puts a scenario on the model checker's stage.
func simulated(play scenario, foreseeable bool, branches ...string) simtest.Scenario {
	return func(s *simtest.Sim) {
		evicted := &eviction{}
		observed := expect(s, branches, evicted)
		timeout := coord.WithSessionTimeout(sessionTimeout)
		clients := map[string]coord.Coordinator{}
		client := func(name string) coord.Coordinator {
			if clients[name] == nil {
				clients[name] = s.Client(name, timeout)
			}
			return clients[name]
		}
		perform := func(ctx context.Context, c coord.Coordinator, r role) {
			if err := r(observed(ctx), c); err != nil {
				s.Errorf("%v", err)
			}
		}
		if s.Choose(4) < 3 { // Making parents takes many steps, so most runs skip some.
			require.NoError(s, s.Preload(map[string][]byte{"/app": {}}))
		}
		history := play(&stage{
			TestingT: s, brief: true, foreseeable: foreseeable, sim: s, evicted: evicted, client: client,
			choose: func(_ string, n int) int { return s.Choose(n) },
			work: func(name string, r role) {
				c := client(name)
				s.Go(name, func(ctx context.Context) { perform(ctx, c, r) })
			},
			risk: func(name string, r role) {
				s.Process(name, func(ctx context.Context, c coord.Coordinator) { perform(ctx, c, r) }, timeout)
			},
			spawn: func(f func(context.Context)) { go f(observed(s.Context())) },
			finish: func() (context.Context, coord.Coordinator) {
				s.Wait()
				return s.Context(), client("admin")
			},
		})
		if history != nil {
			s.Check(history)
		}
		s.Audit()
	}
}
