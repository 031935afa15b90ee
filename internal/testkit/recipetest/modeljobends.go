package recipetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// jobEndsModel checks what becomes of the item of a job that fails, and what is told of it.
var jobEndsModel = eachOf(lastErrors, heldBackItem, backoffs, lostJobs, stoppedWhileTaking, tracedUses)

// A tracedJobs is a queue that notes the failures which its trace is told of.
type tracedJobs struct {
	*recipes.Queue
	failures []recipes.Failure
}

func traceJobs(c coord.Coordinator) *tracedJobs {
	j := &tracedJobs{}
	j.Queue = recipes.NewQueue(recipes.Traced(c, recipes.Trace{Failed: func(_ context.Context, f recipes.Failure) { j.failures = append(j.failures, f) }}), jobsPath)
	return j
}

// runFor runs a queue's jobs for so long, and returns when each began.
func (m *modelRun) runFor(ctx context.Context, d time.Duration, q *recipes.Queue, work func(*recipes.Claim) error) (began []time.Time) {
	stop := m.start(ctx, func(ctx context.Context) error {
		return q.Run(ctx, func(_ context.Context, claim *recipes.Claim) error {
			began = append(began, time.Now())
			return work(claim)
		})
	})
	time.Sleep(d + 53)
	stop()
	return began
}

// lastErrors has jobs fail for good. Their letters are listed oldest first, each with the start of its error.
func lastErrors(ctx context.Context, m *modelRun) {
	j, long := traceJobs(m.clients[1]), errors.New("x"+strings.Repeat("é", 3000))
	acts := []func() error{
		func() error { return fmt.Errorf("wrapped: %w", recipes.NoRetry(errDone)) },
		func() error { return long },
		func() error { panic("a bug") },
		func() error { runtime.Goexit(); return nil },
		func() error { return recipes.RetryAfter(nil, time.Hour) },
	}
	for i := range acts {
		m.must(j.Put(ctx, []byte{byte(i)}, len(acts)-i))
		m.runFor(ctx, slack, j.WithMaxDeliveries(1), func(*recipes.Claim) error { return acts[i]() })
	}
	m.must(j.Put(ctx, []byte{5}, 0), got(j.Take(ctx))(m).Release(ctx))
	require.ErrorIs(m, errOf(j.WithMaxDeliveries(1).TryTake(ctx)), recipes.ErrEmpty)
	letters := got(j.DeadLetters(ctx))(m)
	m.must(same("the letters and the failures", []int{len(letters), len(j.failures)}, []int{6, 6}))
	for i, want := range []string{"^wrapped: " + errDone.Error() + "$", "^xé+.$", `(?s)^panic: a bug\n.*lastErrors.*Run`, "Goexit", "^retry after 1h0m0s$", "^$"} {
		require.Regexp(m, want, letters[i].LastError)
		require.True(m, utf8.ValidString(letters[i].LastError))
		f := j.failures[i]
		m.must(same("the letter and the failure", []any{letters[i].Data, f.Path, f.Deliveries, f.Dead, f.Err == nil}, []any{[]int{i}, jobsPath, 1, true, i == 5}))
	}
	require.InDelta(m, 2048, len(letters[1].LastError), 3)
	require.ErrorIs(m, j.failures[0].Err, errDone)

	// A letter that is discarded while they are read is left out.
	c := around(m.clients[1], false, func(op coord.Op) bool { return strings.Contains(op.Path, layout.Dead+"/") }, func() {
		m.must(j.Discard(ctx, letters[0].ID))
	})
	require.Equal(m, letters[1:], got(jobsAt(c).DeadLetters(ctx))(m))
	invalid := j.WithConcurrency(0)
	m.refused(errOf(invalid.DeadLetters(ctx)), invalid.Discard(ctx, letters[1].ID), invalid.Requeue(ctx, letters[1].ID), errOf(invalid.Stats(ctx)),
		invalid.WithKey("k").Put(ctx, nil, 0), errOf(invalid.TryTake(ctx)))
}

// heldBackItem has a job fail. Its item keeps its age, its key and its count of deliveries while it is held back, and once it is in line again.
func heldBackItem(ctx context.Context, m *modelRun) {
	j, since := traceJobs(m.clients[1]), time.Now()
	q := j.WithKey("k")
	expect := func(want [4]int) {
		stats := got(q.Stats(ctx))(m)
		m.must(same("the queue", countsOf(stats), want))
		require.WithinDuration(m, since, stats.Oldest, time.Second)
	}
	m.must(q.Put(ctx, []byte("old"), 1), j.PutAt(ctx, nil, 0, since.Add(time.Hour)))
	for delivery := 1; delivery <= 2; delivery++ {
		time.Sleep(3 * time.Second)
		expect([4]int{1, 0, 1})
		m.runFor(ctx, slack, q, func(*recipes.Claim) error { return recipes.RetryAfter(errDone, 2*time.Second) })
		m.must(q.Put(ctx, nil, 0), same("the failure", j.failures[delivery-1], recipes.Failure{Path: jobsPath, Deliveries: delivery, Err: errDone}))
		expect([4]int{0, 0, 2})
	}
	time.Sleep(3 * time.Second)
	m.must(j.Put(ctx, []byte("new"), 1))
	newer := got(q.Take(ctx))(m) // The old one is moved behind it.
	m.must(q.Put(ctx, nil, 0), same("the item", string(newer.Data()), "new"))
	expect([4]int{1, 1, 1})
	claim := got(q.Take(ctx))(m)
	m.must(same("the deliveries", claim.Deliveries(), 3), q.Put(ctx, nil, 0)) // Its job may have begun too early for this put.
	expect([4]int{1, 2, 1})
	m.must(claim.Ack(ctx), newer.Ack(ctx), q.Put(ctx, nil, 0), same("the length", got(q.Len(ctx))(m), 2))
}

// backoffs has a job fail again and again. The delays double up to the longest, with jitter even there.
func backoffs(ctx context.Context, m *modelRun) {
	q := recipes.NewQueue(m.clients[1], jobsPath)
	for _, each := range []struct {
		q              *recipes.Queue
		first, longest time.Duration
		retries        int
	}{
		{q, time.Second, 5 * time.Minute, 2},
		{q.WithBackoff(time.Second/4, time.Second), time.Second / 4, time.Second, 6},
		{q.WithBackoff(time.Second, math.MaxInt64), time.Second, time.Hour, 2},
	} {
		m.must(q.Put(ctx, nil, 0))
		began := m.runFor(ctx, 6*time.Second, each.q.WithMaxDeliveries(each.retries+1), func(*recipes.Claim) error { return errDone })
		require.Len(m, began, each.retries+1)
		jittered := 0
		for i := range each.retries {
			delay, least := began[i+1].Sub(began[i]), min(each.first<<i, each.longest*2/3)
			require.InDelta(m, 1.25, float64(delay)/float64(least), 0.26, "the delay %d, over the least", i)
			if delay > least+2*time.Millisecond && delay < each.longest {
				jittered++
			}
		}
		require.GreaterOrEqual(m, jittered, each.retries*2/3)
	}
	m.must(q.Put(ctx, nil, 0))
	began := m.runFor(ctx, slack, q.WithMaxDeliveries(2), func(*recipes.Claim) error { return recipes.RetryAfter(nil, math.MinInt64) })
	require.Len(m, began, 2, "a delay in the past is none")
}

// lostJobs has a job lose its claim, or its queue's guard fail. That is no failure of the job, so its item goes back at once.
func lostJobs(ctx context.Context, m *modelRun) {
	const guard = "/app/guard"
	c, _ := unaware(m.clients[1])
	j := traceJobs(c)
	for _, result := range []error{nil, errDone, recipes.NoRetry(errDone)} {
		for _, loss := range []func(){func() { m.freeItem(ctx) }, func() { m.must(m.Inject(ctx, fault.Expire("b"))) }} {
			m.must(j.Put(ctx, nil, 0))
			began := m.runFor(ctx, 2*time.Second, j.WithBackoff(time.Hour, time.Hour), func(claim *recipes.Claim) error {
				if claim.Deliveries() > 1 {
					return nil
				}
				loss()
				return result
			})
			m.must(same("the deliveries, failures and items", []any{len(began), j.failures, got(j.Stats(ctx))(m)}, []any{2, []int{}, recipes.QueueStats{}}))
		}
	}
	m.must(m.Preload(map[string][]byte{guard: nil}), j.Put(ctx, nil, 0))
	require.ErrorIs(m, j.WithGuard(coord.CheckOp(guard, coord.AnyVersion)).Run(ctx, func(context.Context, *recipes.Claim) error {
		m.evict(ctx, guard)
		return nil
	}), recipes.ErrLeaseLost)
	m.must(same("the failures and the queue", []any{j.failures, countsOf(got(j.Stats(ctx))(m))}, []any{[]int{}, [4]int{1}}))
}

// runInAnOutage has a Run begin while the database is full. It tries about once a second, until there is room.
func runInAnOutage(ctx context.Context, m *modelRun) {
	var t meter
	q := jobsAt(t.on(m.clients[1]))
	m.must(q.Put(ctx, nil, 0), m.Inject(ctx, fault.ExceedQuota("b").For(3500*time.Millisecond)))
	spent := t.during(func() { require.Len(m, m.runFor(ctx, 5*time.Second, q, func(*recipes.Claim) error { return nil }), 1) })
	require.Less(m, spent.writes, 15)

}

// stoppedWhileTaking has a Run stopped just as it gets an item, for what would be its last delivery. It
// begins no job and uses up no delivery, so the item still stands for its key.
func stoppedWhileTaking(ctx context.Context, m *modelRun) {
	q := jobsAt(m.clients[0]).WithKey("k")
	running, stop := context.WithCancel(ctx)
	defer stop()
	m.must(q.Put(ctx, nil, 0), got(q.Take(ctx))(m).Release(ctx))
	require.ErrorIs(m, jobsAt(around(m.clients[1], true, countsADelivery, stop)).Run(running, nil), context.Canceled)
	m.must(q.Put(ctx, nil, 0), same("the length", got(q.Len(ctx))(m), 1))
	claim := got(q.Take(ctx))(m)
	m.must(same("the deliveries", claim.Deliveries(), maxDeliveries), claim.Ack(ctx))
}

// tracedUses has a trace told of each put, take and Run of a valid queue. Its other functions may be nil.
func tracedUses(ctx context.Context, m *modelRun) {
	var told []string
	note := func(what string) { told = append(told, what) }
	q := recipes.NewQueue(recipes.Traced(m.clients[1], recipes.Trace{
		Used:    func(path string, _ *recipes.Queue) { note(path) },
		Running: func(string, *recipes.Queue) func() { note("running"); return func() { note("ended") } },
		Waited: func(_ context.Context, w recipes.Wait) {
			note(fmt.Sprint(w.Recipe, errors.Is(w.Err, recipes.ErrEmpty)))
		},
	}), jobsPath)
	require.ErrorIs(m, errOf(q.TryTake(ctx)), recipes.ErrEmpty)
	m.must(q.Put(ctx, nil, 0), q.PutWith(ctx, nil, 0), got(q.Take(ctx))(m).Ack(ctx))
	m.refused(q.WithConcurrency(0).Put(ctx, nil, 0), q.WithConcurrency(0).Run(ctx, nil))
	m.must(same("what the trace is told", told, slices.Concat([]string{jobsPath, "Queuetrue"}, slices.Repeat([]string{jobsPath}, 3), []string{"Queuefalse"})))
	m.runFor(ctx, slack, q, func(*recipes.Claim) error { return recipes.NoRetry(errDone) })
	m.must(same("the dead letters", len(got(q.DeadLetters(ctx))(m)), 1))
}
