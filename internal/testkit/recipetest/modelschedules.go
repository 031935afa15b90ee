package recipetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

const recordPath = schedulePath + "/" + layout.LastRun

// schedulesModel has something befall a schedule between its times, or during a run.
var schedulesModel = eachOf(longRun, overlappingRuns, lostRun, lostTurn, stoppedTurn, lostReport, changedTimetable, spoiledRecord, rivalFeed)

// A scheduleLog records the runs of some processes, by the seconds from its start to their nominal times.
type scheduleLog struct {
	*modelRun
	epoch time.Time

	mu      sync.Mutex
	seconds []int
}

func newScheduleLog(m *modelRun) *scheduleLog { return &scheduleLog{modelRun: m, epoch: time.Now()} }

// times returns a timetable of so many seconds from the start, with a last time that never comes.
func (l *scheduleLog) times(seconds ...int) (times listed) {
	for _, n := range append(seconds, 1_000_000) {
		times = append(times, l.epoch.Add(time.Duration(n)*time.Second))
	}
	return times
}

func (l *scheduleLog) sleepUntil(second int) {
	time.Sleep(time.Until(l.times(second)[0]) + time.Second/2)
}

// process starts one, whose work is told the second of its time.
func (l *scheduleLog) process(ctx context.Context, s *recipes.Schedule, work func(second int, lease *recipes.Lease) error) (stop func()) {
	defer settleBriefly()
	return l.start(ctx, func(ctx context.Context) error {
		return s.Run(ctx, "a", func(_ context.Context, at time.Time, lease *recipes.Lease) error {
			second := int(at.Sub(l.epoch).Seconds())
			l.mu.Lock()
			l.seconds = append(l.seconds, second)
			l.mu.Unlock()
			return work(second, lease)
		})
	})
}

func (l *scheduleLog) hasRun(seconds ...int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.must(same("the times that have run", l.seconds, seconds))
}

// longRun has times pass during a run, while another process waits for its turn. Under CatchUpNone
// the latest is run only if it is then at most a minute old.
func longRun(ctx context.Context, m *modelRun) {
	l, lasts := newScheduleLog(m), pick(m, 63, 62)
	for _, c := range m.clients {
		s := recipes.NewSchedule(c, schedulePath, l.times(1, 2, 3, 66)).WithCatchUp(recipes.CatchUpNone)
		defer l.process(ctx, s, func(second int, _ *recipes.Lease) error {
			if second == 1 {
				l.sleepUntil(lasts)
			}
			return nil
		})()
	}
	if l.sleepUntil(66); lasts > 62 {
		l.hasRun(1, 66)
	} else {
		l.hasRun(1, 3, 66)
	}
}

// overlappingRuns has a run end after a later one. The status is that of the latest to begin, with the start of its error.
func overlappingRuns(ctx context.Context, m *modelRun) {
	l := newScheduleLog(m)
	s := recipes.NewSchedule(m.clients[0], schedulePath, l.times(1, 2)).WithOverlap(2)
	require.Zero(m, got(s.Status(ctx))(m))
	defer l.process(ctx, s, func(second int, _ *recipes.Lease) error {
		l.sleepUntil(7 - 2*second)
		return errors.New(strings.Repeat(fmt.Sprint(second), 5000))
	})()
	want := recipes.ScheduleStatus{Last: l.times(2)[0].UTC(), Next: l.times()[0].UTC(), By: "a"}
	l.sleepUntil(2)
	m.must(same("the status", got(s.Status(ctx))(m), want))
	l.sleepUntil(6)
	want.Ended, want.Error = l.times(3)[0].Add(time.Second/2).UTC(), strings.Repeat("2", 1000)
	m.must(same("the status", got(s.Status(ctx))(m), want))
}

// lostRun has a run lose its lease, and another end while the database is full. Neither is repeated, and the end of each is stored.
func lostRun(ctx context.Context, m *modelRun) {
	l := newScheduleLog(m)
	s := recipes.NewSchedule(m.clients[1], schedulePath, l.times(1, 4, 10))
	defer l.process(ctx, s, func(second int, lease *recipes.Lease) error {
		switch second {
		case 1:
			m.evict(ctx, lease.Guard().Path)
			<-lease.Context().Done()
		case 4:
			m.must(m.Inject(ctx, fault.ExceedQuota("b").For(3*time.Second)))
		}
		return fmt.Errorf("%d", second)
	})()
	for _, at := range [][2]int{{3, 1}, {9, 4}, {10, 10}} {
		l.sleepUntil(at[0])
		m.must(same("the last error", got(s.Status(ctx))(m).Error, at[1]))
	}
	l.hasRun(1, 4, 10)
}

// lostTurn has a process lose its lease, or the schedule its record, just as it takes a time. It runs that
// time once if the record is there, and otherwise begins afresh.
func lostTurn(ctx context.Context, m *modelRun) {
	for _, each := range []struct {
		lost string
		ran  []int
	}{{schedulePath + "/" + layout.Locks + "/", []int{1, 2}}, {recordPath, []int{2}}} {
		l, due := newScheduleLog(m), time.Now().Add(time.Second)
		takesATime := func(op coord.Op) bool { return strings.HasPrefix(op.Path, recordPath+"/") && time.Now().After(due) }
		c, _ := unaware(m.clients[1])
		c = around(c, false, takesATime, func() { m.evict(ctx, m.below(each.lost)[0]) })
		s := recipes.NewSchedule(c, schedulePath, l.times(-1, 1, 2)).WithCatchUp(recipes.CatchUpAll)
		stop := l.process(ctx, s, func(_ int, lease *recipes.Lease) error {
			m.must(same("that it has its lease", m.exists(lease.Guard().Path), true))
			return nil
		})
		l.sleepUntil(2)
		stop()
		l.hasRun(each.ran...)
	}
}

// stoppedTurn has a process stopped just after it has taken a time. It hands that back before it
// returns, and under CatchUpNone the next process runs it even if it is nearly a minute old.
func stoppedTurn(ctx context.Context, m *modelRun) {
	l := newScheduleLog(m)
	on := func(c coord.Coordinator) *recipes.Schedule {
		return recipes.NewSchedule(c, schedulePath, l.times(1)).WithCatchUp(recipes.CatchUpNone)
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	takesATime := writesTo(coord.OpCheck, layout.Locks)
	require.ErrorIs(m, on(around(distant(m.clients[1], rivalTrip), true, takesATime, stop)).Run(running, "a", nil), context.Canceled)
	require.Zero(m, got(on(m.clients[0]).Status(ctx))(m).Last)
	time.Sleep(time.Until(l.times(60)[0]))
	l.process(ctx, on(m.clients[0]), func(int, *recipes.Lease) error { return nil })()
	l.hasRun(1)
}

// lostReport has a session expire while the end of a run is on its way. That is stored all the same.
func lostReport(ctx context.Context, m *modelRun) {
	lost := false
	c := coord.Intercept(m.clients[1], func(sending context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if lost || !slices.ContainsFunc(ops[0].Ops, func(part coord.Op) bool { return strings.Contains(string(part.Data), "ended") }) {
			return next(sending, ops...)
		}
		lost = true
		m.must(m.Inject(ctx, fault.Expire("b")))
		return []coord.Result{{Err: coord.ErrUnknownOutcome}}
	})
	s := recipes.NewSchedule(c, schedulePath, newScheduleLog(m).times(1)[:1])
	m.must(s.Run(ctx, "a", func(context.Context, time.Time, *recipes.Lease) error { return errDone }))
	m.must(same("the last error", got(s.Status(ctx))(m).Error, errDone))
}

// changedTimetable starts a process with another timetable. It corrects the next time once, and then both wait quietly.
func changedTimetable(ctx context.Context, m *modelRun) {
	var t meter
	l, east := newScheduleLog(m), time.FixedZone("east", 3600)
	for i, second := range []int{500, 300} {
		s := recipes.NewSchedule(t.on(m.clients[i]), schedulePath, l.times(second)).In(east)
		defer l.process(ctx, s, nil)()
		m.must(same("the next time", got(s.Status(ctx))(m).Next, l.times(second)[0].In(east)))
	}
	require.Zero(m, t.during(func() { l.sleepUntil(65) }).requests)
	require.NotContains(m, string(m.nodeAt(recordPath).Data), "+01:00", "the times are stored in UTC")
	s := recipes.NewSchedule(t.on(m.clients[0]), schedulePath, l.times(300))
	require.Zero(m, t.during(func() { l.process(ctx, s, nil)() }).writes, "a restart has written")
}

// spoiledRecord has somebody overwrite a schedule's record while it waits, or just as it takes a time. It says so, and leaves that alone.
func spoiledRecord(ctx context.Context, m *modelRun) {
	for _, moment := range []func(coord.Op) bool{
		func(op coord.Op) bool { return op.Watch },
		func(op coord.Op) bool { return op.Kind == coord.OpCreate && strings.Contains(op.Path, layout.Locks) },
	} {
		data := pick(m, `{"cursor":7}`, `{"cursor":"2000-01-01T00:00:00Z","last":7}`)
		c := around(m.clients[1], true, moment, func() { m.must(m.Preload(map[string][]byte{recordPath: []byte(data)}), m.clients[1].Sync(ctx)) })
		err := recipes.NewSchedule(c, schedulePath, recipes.Every(time.Second)).Run(ctx, "a", nil)
		require.ErrorIs(m, err, recipes.ErrMalformed)
		require.ErrorContains(m, err, "nmarshal", "it should say what is wrong")
		m.must(same("the record", string(m.nodeAt(recordPath).Data), data), recipes.DeleteAll(ctx, m.clients[0], schedulePath))
	}
}

// rivalFeed has a Feed lose a time to a rival, or its record to an operator. It goes on. It returns an error that is its own, whatever that looks like.
func rivalFeed(ctx context.Context, m *modelRun) {
	feed := func(c coord.Coordinator, times listed, item func(time.Time) ([]byte, error)) error {
		return recipes.NewSchedule(c, schedulePath, times).Feed(ctx, jobsAt(c), 0, item)
	}
	for fed, meanwhile := range []func(listed){
		func(listed) { m.must(recipes.DeleteAll(ctx, m.clients[0], schedulePath)) },
		func(times listed) { m.must(feed(m.clients[0], times[:1], time.Time.MarshalText)) },
	} {
		times := newScheduleLog(m).times(1, 2)[:2]
		m.must(feed(m.clients[1], times, func(at time.Time) ([]byte, error) {
			if at.Equal(times[0]) {
				meanwhile(times)
			}
			return nil, nil
		}))
		status := got(recipes.NewSchedule(m.clients[0], schedulePath, nil).Status(ctx))(m)
		m.must(same("the items and the status", []any{got(jobsAt(m.clients[0]).Len(ctx))(m), status.Last.Equal(times[1]), status.Ended.IsZero()}, []any{fed + 1, true, false}))
		m.must(recipes.DeleteAll(ctx, m.clients[0], "/app"))
	}
	for _, refusal := range []error{coord.ErrNoNode, coord.ErrBadVersion} {
		require.ErrorIs(m, feed(m.clients[1], newScheduleLog(m).times(1), func(time.Time) ([]byte, error) { return nil, refusal }), refusal)
	}
}
