package recipetest

import (
	"context"
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // The machine may have no time zones.

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/recipes"
)

// A daily timetable has one minute of some hours of each day, as a line of a crontab has.
type daily struct {
	hours  []int // all, if nil
	minute int
}

func (d daily) has(t time.Time) bool {
	return t.Minute() == d.minute && (d.hours == nil || slices.Contains(d.hours, t.Hour()))
}

const quarter = 15 * time.Minute

func (d daily) Next(t time.Time) time.Time {
	next := t.Truncate(time.Minute).Add(time.Duration(d.minute-t.Minute()) * time.Minute)
	for !next.After(t) || !d.has(next) {
		next = next.Add(time.Hour)
	}
	return next
}

// timesIn goes through the quarters of an hour from one time to another. A time of day is due when the
// clocks first reach or pass it. One that comes in every hour is due whenever they show it.
func (d daily) timesIn(from, to time.Time) (due []time.Time) {
	onTheClock := func(t time.Time) time.Time {
		_, offset := t.Zone()
		return t.UTC().Add(time.Duration(offset) * time.Second)
	}
	reached := onTheClock(from)
	for t := from.Add(quarter); !t.After(to); t = t.Add(quarter) {
		if d.hours == nil && d.has(t) || d.hours != nil && !d.Next(reached).After(onTheClock(t)) {
			due = append(due, t)
		}
		if onTheClock(t).After(reached) {
			reached = onTheClock(t)
		}
	}
	return due
}

// catchUp runs a schedule whose cursor is in the past, until it has had a time from end on. It returns the times.
func (m *modelRun) catchUp(ctx context.Context, s *recipes.Schedule, cursor, end time.Time) (ran []time.Time) {
	m.must(m.Preload(map[string][]byte{schedulePath + "/last-run": fmt.Appendf(nil, `{"cursor":%q}`, cursor.Format(time.RFC3339))}))
	ctx, stop := context.WithTimeout(ctx, 20*time.Second)
	defer stop()
	require.Error(m, s.Run(ctx, "a", func(_ context.Context, at time.Time, _ *recipes.Lease) error {
		if ran = append(ran, at); !at.Before(end) {
			stop()
		}
		return nil
	}))
	return ran
}

// calendarModel has a schedule catch up on the hours around a change of its zone's offset.
func calendarModel(ctx context.Context, m *modelRun) {
	zone := got(time.LoadLocation(pick(m, "America/New_York", "Europe/London", "Australia/Lord_Howe")))(m)
	_, change := time.Date(1999, pick(m, time.February, time.July), 1, 0, 0, 0, 0, zone).ZoneBounds()
	from, to := change.Add(-pick(m, 3*time.Hour, 27*time.Hour)), change.Add(27*time.Hour)
	d := daily{pick(m, []int{1}, []int{2}, []int{1, 2, 3}, []int{0, 12}, nil), pick(m, 0, 30, 45)}
	if d.hours == nil {
		from, to = change.Add(-2*time.Hour), change.Add(3*time.Hour)
	}
	var timetable recipes.Timetable = d
	want := d.timesIn(from, to)
	if m.Choose(5) == 4 {
		interval := pick(m, 45*time.Minute, 2*time.Hour)
		timetable, from, want = recipes.Every(interval), change.Add(-3*time.Hour), nil
		for t := from.Truncate(interval).Add(interval); len(want) < 6; t = t.Add(interval) {
			want = append(want, t)
		}
	}
	s := recipes.NewSchedule(m.clients[0], schedulePath, timetable).In(zone).WithCatchUp(recipes.CatchUpAll)
	m.must(same("the times", m.catchUp(ctx, s, from, want[len(want)-1]), want))
}

// outageModel has a schedule that has not run for a long time. It runs its latest time alone.
func outageModel(ctx context.Context, m *modelRun) {
	interval := pick(m, time.Minute, time.Hour)
	time.Sleep(pick(m, 0, 25*time.Second))
	latest := time.Now().Truncate(interval).UTC()
	s := recipes.NewSchedule(m.clients[0], schedulePath, recipes.Every(interval))
	m.must(same("the times", m.catchUp(ctx, s, latest.Add(-interval*pick[time.Duration](m, 3, 1500, 1_000_000)), latest), []time.Time{latest}))

	m.must(recipes.DeleteAll(ctx, m.clients[0], schedulePath))
	m.refused(recipes.NewSchedule(m.clients[0], schedulePath, listed{}).Run(ctx, "a", nil), recipes.NewSchedule(m.clients[0], schedulePath, nil).Run(ctx, "a", nil))

	// A time that JSON cannot hold is as good as never.
	far := recipes.NewSchedule(m.clients[0], schedulePath, listed{time.Date(10_000, 1, 1, 0, 0, 0, 0, time.UTC)})
	stop := m.start(ctx, func(ctx context.Context) error { return far.Run(ctx, "a", nil) })
	settle()
	stop()
	require.True(m, got(far.Status(ctx))(m).Next.IsZero())

	failing := recipes.NewSchedule(m.clients[0], schedulePath+"2", recipes.Every(time.Second))
	require.ErrorIs(m, failing.Feed(ctx, jobsAt(m.clients[0]), 0, func(time.Time) ([]byte, error) { return nil, errDone }), errDone)
}
