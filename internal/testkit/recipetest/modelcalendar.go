package recipetest

import (
	"context"
	"fmt"
	"slices"
	"strings"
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
	m.storeCursor(cursor)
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

// A relative timetable counts from whatever it is asked about.
type relative time.Duration

func (r relative) Next(t time.Time) time.Time { return t.Add(time.Duration(r)) }

// A zoned timetable has a time zone of its own.
type zoned struct{ daily }

func (z zoned) Next(t time.Time) time.Time { return z.daily.Next(t.UTC()) }

// A sundays timetable has the times of a daily one on Sundays alone.
type sundays struct{ daily }

func (s sundays) Next(t time.Time) time.Time {
	for t = s.daily.Next(t); t.Weekday() != time.Sunday; {
		t = s.daily.Next(t)
	}
	return t
}

// A counted timetable has a time each second, and counts how often it is asked.
type counted struct{ calls int }

func (c *counted) Next(t time.Time) time.Time {
	c.calls++
	return recipes.Every(time.Second).Next(t)
}

// offsetsModel asks a schedule for its next times around rare changes of offset, and for its latest after a day's outage.
func offsetsModel(ctx context.Context, m *modelRun) {
	m.Heal()
	const newYork, saoPaulo, lordHowe = "America/New_York", "America/Sao_Paulo", "Australia/Lord_Howe"
	at := func(hour, minute int) daily { return daily{[]int{hour}, minute} }
	for _, each := range []struct {
		name             string
		timetable        recipes.Timetable
		zone, from, want string
	}{
		{"a gap", at(2, 30), newYork, "2026-03-07 12:00", "08 03:00-0400, 09 02:30-0400"},
		{"in a gap and just after", daily{[]int{2, 3}, 0}, newYork, "2026-03-07 12:00", "08 03:00-0400, 09 02:00-0400"},
		{"a repeat", at(1, 30), newYork, "2026-10-31 12:00", "01 01:30-0400, 02 01:30-0500"},
		{"just after a repeat", at(2, 0), newYork, "2026-10-31 12:00", "01 02:00-0500"},
		{"a gap at midnight", at(0, 0), saoPaulo, "2018-11-03 12:00", "04 01:00-0200, 05 00:00-0200"},
		{"a repeat before midnight", at(23, 30), saoPaulo, "2019-02-16 12:00", "16 23:30-0200, 17 23:30-0300"},
		{"a gap of half an hour", at(2, 15), lordHowe, "2026-10-03 12:00", "04 02:30+1100, 05 02:15+1100"},
		{"a repeat of half an hour", at(1, 45), lordHowe, "2026-04-04 12:00", "05 01:45+1100, 06 01:45+1030"},
		{"a gap of a day", at(10, 0), "Pacific/Apia", "2011-12-29 12:00", "31 00:00+1400, 31 10:00+1400"},
		{"the end of a leap year", at(10, 0), "Europe/Berlin", "2040-12-30 12:00", "31 10:00+0100, 01 10:00+0100"},
		{"hourly through a gap", daily{nil, 30}, newYork, "2026-03-08 01:00", "08 01:30-0500, 08 03:30-0400"},
		{"hourly through a repeat", daily{nil, 30}, newYork, "2026-11-01 01:00", "01 01:30-0400, 01 01:30-0500"},
		{"hourly for one day", sundays{daily{nil, 30}}, newYork, "2026-11-01 01:00", "01 01:30-0400, 01 01:30-0500"},
		{"an interval through a gap", relative(90 * time.Minute), newYork, "2026-03-08 01:00", "08 03:30-0400"},
		{"an interval and a repeat", relative(50 * time.Minute), newYork, "2026-11-01 00:45", "01 01:35-0400, 01 01:25-0500, 01 02:15-0500"},
		{"a timetable's own zone", zoned{at(7, 30)}, newYork, "2026-03-07 12:00", "08 03:30-0400"},
		{"the last year that can be stored", at(0, 0), "UTC", "9999-03-07 12:00", "08 00:00+0000"},
	} {
		zone := got(time.LoadLocation(each.zone))(m)
		s := recipes.NewSchedule(m.clients[0], schedulePath, each.timetable).In(zone)
		cursor := got(time.ParseInLocation("2006-01-02 15:04", each.from, zone))(m)
		for want := range strings.SplitSeq(each.want, ", ") {
			m.storeCursor(cursor)
			stop := m.start(ctx, func(ctx context.Context) error { return s.Run(ctx, "a", nil) })
			settleBriefly()
			stop()
			cursor = got(s.Status(ctx))(m).Next
			m.must(same(each.name, cursor.Format("02 15:04-0700"), want))
		}
	}

	var seconds counted
	now := time.Now().Truncate(time.Second).UTC()
	m.must(same("the times", m.catchUp(ctx, recipes.NewSchedule(m.clients[0], schedulePath, &seconds), now.AddDate(0, 0, -1), now), []time.Time{now}))
	require.Less(m, seconds.calls, 5000, "it has gone through every time of the outage")
}

func (m *modelRun) storeCursor(cursor time.Time) {
	m.must(m.Preload(map[string][]byte{recordPath: fmt.Appendf(nil, `{"cursor":%q}`, cursor.Format(time.RFC3339))}))
}
