package recipetest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/coordtest"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/branch"
	"github.com/paddock/paddock/linearizability"
)

// CheckOnSimulator has rapid play the scenario under faults, in virtual time.
// -rapid.checks sets the number of cases.
func (s Scenario) CheckOnSimulator(t *testing.T) {
	defaultChecks(40)
	rapid.Check(t, func(t *rapid.T) {
		var history linearizability.History
		rapid.SyncTest(t, func(t *rapid.T) { history = playDrawn(t, newWorld(t, simulator(t)), s.play) })
		require.NoError(t, verdict(history))
	})
}

// Check is CheckOnSimulator on three real servers, with fewer cases. It breaks
// servers, so nothing else may use the cluster meanwhile.
func (s Scenario) Check(t *testing.T, cluster coordtest.Cluster) {
	defaultChecks(3)
	rapid.Check(t, func(rt *rapid.T) {
		w := newWorld(loggedCase{rt, t}, cluster)
		defer w.heal()
		require.NoError(w.t, verdict(playDrawn(rt, w, s.play)))
	})
}

// A loggedCase copies its failures to the test's log. rapid prints only those
// that it can repeat, and on real servers many cannot be.
type loggedCase struct {
	*rapid.T
	test *testing.T
}

func (c loggedCase) Errorf(format string, args ...any) {
	c.test.Logf(format, args...)
	c.T.Errorf(format, args...)
}

// givenFlags are those on the command line, which win over this package's defaults.
var givenFlags = sync.OnceValue(func() map[string]bool {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	return given
})

func defaultChecks(n int) {
	for name, value := range map[string]string{"rapid.checks": strconv.Itoa(n), "rapid.seed": "1", "rapid.nofailfile": "true"} {
		if !givenFlags()[name] {
			if err := flag.Set(name, value); err != nil {
				panic(err)
			}
		}
	}
}

// playDrawn plays one case, whose workload and faults rapid draws.
func playDrawn(t *rapid.T, w *world, play scenario) linearizability.History {
	clients := map[string]coord.Coordinator{"a": w.client("a"), "b": w.client("b"), "c": w.client("c")}
	plan := drawFaults(t, "a", "b", "c")
	var (
		workers []func() error
		spawned sync.WaitGroup
	)
	evicted := &eviction{}
	ctx, cancel := context.WithCancel(branch.WithObserver(w.ctx, evicted.observe))
	defer spawned.Wait()
	defer cancel()
	work := func(name string, r role) {
		workers = append(workers, func() error { return r(ctx, clients[name]) })
	}
	history := play(&stage{
		TestingT:    w.t,
		evicted:     evicted,
		foreseeable: !slices.ContainsFunc(plan, func(p plannedFault) bool { return p.fault.Kind == fault.KindExpire }),
		choose:      func(label string, n int) int { return rapid.IntRange(0, n-1).Draw(t, label) },
		client:      func(name string) coord.Coordinator { return clients[name] },
		work:        work,
		risk:        work,
		spawn:       func(f func(context.Context)) { spawned.Go(func() { f(ctx) }) },
		finish: func() (context.Context, coord.Coordinator) {
			w.underFaults(plan, workers...)
			return ctx, w.admin
		},
	})
	w.awaitNoEphemerals()
	return history
}

func verdict(history linearizability.History) error {
	if history == nil {
		return nil
	}
	return history.Check(time.Minute).Err()
}

// A plannedFault strikes some time after the one before it.
type plannedFault struct {
	after time.Duration
	fault fault.Fault
}

func (p plannedFault) GoString() string { return fmt.Sprintf("after %v: %v", p.after, p.fault) }

func drawMillis(t *rapid.T, label string, least, most int) time.Duration {
	return time.Duration(rapid.IntRange(least, most).Draw(t, label)) * time.Millisecond
}

// drawFaults plans faults for the first fifth of a second or so. Each heals by
// itself, and none closes a client. They include [fault.Expire].
func drawFaults(t *rapid.T, clients ...string) []plannedFault {
	one := rapid.Custom(func(t *rapid.T) plannedFault {
		client := rapid.SampledFrom(clients).Draw(t, "client")
		server := rapid.SampledFrom([]int{fault.Leader, 1, 2, 3}).Draw(t, "server")
		nth := rapid.IntRange(1, 6).Draw(t, "nth")
		brief := drawMillis(t, "duration", 10, 300)
		f := rapid.SampledFrom([]fault.Fault{
			fault.LoseReply(client).At(0, "", nth),
			fault.LoseRequest(client).At(0, "", nth),
			fault.Expire(client),
			fault.DropConnection(client),
			fault.Delay(client, brief),
			fault.Refuse(client).For(brief),
			fault.Partition(client).For(brief),
			fault.Lag(server, brief),
			fault.Freeze(server).For(brief),
			fault.Isolate(server).For(brief),
			fault.CrashServer(server).For(brief),
			fault.Partition(client).For(sessionTimeout + 2*tick),
		}).Draw(t, "fault")
		return plannedFault{drawMillis(t, "after", 0, 50), f}
	})
	return rapid.SliceOfN(one, 2, 6).Draw(t, "faults")
}

// underFaults runs the workers side by side while the plan strikes, waits for
// them, and heals the cluster. A worker reports a failure by returning it.
func (w *world) underFaults(plan []plannedFault, workers ...func() error) {
	errs := make([]error, len(workers)+1)
	var wg sync.WaitGroup
	for i, work := range workers {
		wg.Go(func() { errs[i] = work() })
	}
	for _, p := range plan {
		time.Sleep(p.after)
		if err := w.inject(p.fault); err != nil {
			errs[len(workers)] = err
			break
		}
	}
	wg.Wait()
	w.heal()
	require.NoError(w.t, errors.Join(errs...))
}
