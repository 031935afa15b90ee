package recipes_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

func TestTraceIsToldOfWaitsHoldsAndLosses(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		told := make(chan string, 10)
		c := recipes.Traced(w.client("a"), recipes.Trace{
			Waited: func(_ context.Context, e recipes.Wait) {
				told <- fmt.Sprint(e.Recipe, " ", e.Path, " waited ", time.Since(e.Start).Truncate(time.Second), ": ", e.Err)
			},
			Held: func(_ context.Context, e recipes.Hold) {
				told <- fmt.Sprint(e.Recipe, " ", e.Path, " held ", time.Since(e.Start).Truncate(time.Second), ": ", e.Lost)
			},
		})
		c = coord.Intercept(c, new(callLog).intercept)
		expect := func(want ...string) {
			t.Helper()
			for _, line := range want {
				require.Regexp(t, "^"+line+"$", <-told)
			}
		}
		m := recipes.NewSemaphore(c, "/s", 1)
		first := start(w, m.Acquire).must()
		w.requireLocked(m.TryAcquire)
		second := start(w, m.Acquire)
		time.Sleep(2100 * time.Millisecond)
		w.release(first)
		require.NoError(t, w.admin.Delete(w.ctx, nodeOf(second.must()), coord.AnyVersion))
		expect("Semaphore /s waited 0s: <nil>", "Semaphore /s waited 0s: held or awaited by another", "Semaphore /s held 2s: ",
			"Semaphore /s waited 2s: <nil>", "Semaphore /s held 0s: deleted")

		start(w, recipes.NewHeartbeatLatch(c, "/h", "", time.Second/2).Campaign).must()
		expect("HeartbeatLatch /h waited 0s: <nil>", "HeartbeatLatch /h held 0s: no beat")
		for _, loss := range []struct {
			name  string
			cause func()
		}{
			{"expired", func() { w.inject(fault.Expire("a")) }},
			{"in doubt", func() { w.inject(fault.Partition("a").For(2 * sessionTimeout)) }},
			{"closed", func() { c.Close() }},
		} {
			start(w, recipes.NewElection(c, "/e", "").Campaign).must()
			loss.cause()
			expect("Election /e waited .*: <nil>", "Election /e held .*: "+loss.name)
		}
	})
}

func TestHealthyRecipesMeetOnlyExpectedErrors(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		var (
			mu                   sync.Mutex
			expected, unexpected []error
			held                 int
		)
		count := func(n int) {
			mu.Lock()
			defer mu.Unlock()
			held += n
		}
		c := recipes.Traced(coord.Intercept(w.admin, func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
			results := next(ctx, ops...)
			mu.Lock()
			defer mu.Unlock()
			for _, r := range results {
				if recipes.Expected(ctx, r.Err) {
					expected = append(expected, r.Err)
				} else if r.Err != nil && ctx.Err() == nil {
					unexpected = append(unexpected, r.Err)
				}
			}
			return results
		}), recipes.Trace{
			Waited: func(_ context.Context, e recipes.Wait) { count(map[bool]int{true: 1}[e.Err == nil]) },
			Held:   func(context.Context, recipes.Hold) { count(-1) },
		})
		for i, each := range recipeCalls {
			ctx, cancel := context.WithTimeout(w.ctx, time.Second)
			require.NoError(t, except(each.call(ctx, c, fmt.Sprint("/", i, "/x")), context.DeadlineExceeded))
			cancel()
		}
		require.NotEmpty(t, expected)
		require.Empty(t, unexpected)
		require.Zero(t, held)

		require.NoError(t, recipes.NewMutex(c, "/l").Run(w.ctx, func(ctx context.Context, _ *recipes.Lease) error {
			_, _, err := c.Get(ctx, "/missing")
			assert.Equal(t, []error{err}, unexpected, "the holder's own request")
			return nil
		}))
	})
}
