package schedule

import (
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// daily is a timetable of times of day, in minutes and in order.
type daily []int

func (d daily) Next(t time.Time) time.Time {
	for day := t.Day(); ; day++ {
		for _, minute := range d {
			if at := time.Date(t.Year(), t.Month(), day, 0, minute, 0, 0, t.Location()); at.After(t) {
				return at
			}
		}
	}
}

func zone(t require.TestingT, name string) *time.Location {
	loc, err := time.LoadLocation(name)
	require.NoError(t, err)
	return loc
}

// The model watches a wall clock minute by minute, and fires when that first reaches or passes a time.
func TestFixedTimesComeWhenTheWallClockFirstReachesThem(t *testing.T) {
	zones := []string{"America/New_York", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Europe/Dublin", "Antarctica/Troll", "Asia/Beirut"}
	rapid.Check(t, func(t *rapid.T) {
		loc := zone(t, rapid.SampledFrom(zones).Draw(t, "zone"))
		_, change := time.Date(rapid.IntRange(2015, 2030).Draw(t, "year"), time.Month(rapid.IntRange(1, 12).Draw(t, "month")), 1, 0, 0, 0, 0, loc).ZoneBounds()
		times := rapid.SliceOfN(rapid.Map(rapid.IntRange(-8, 16), func(q int) int { return (q*15 + 1440) % 1440 }), 1, 4).Draw(t, "times")
		slices.Sort(times)
		wall := func(at time.Time) int64 { return at.Add(offsetAt(at)).Unix() / 60 }
		var fired []time.Time
		from := change.Add(-26 * time.Hour)
		for at, reached := from, wall(from); len(fired) == 0 || fired[len(fired)-1].Sub(change) < 3*time.Hour; at = at.Add(time.Minute) {
			fires := false
			for reached < wall(at) {
				reached++
				fires = fires || slices.Contains(times, int(reached%1440))
			}
			if fires {
				fired = append(fired, at)
			}
		}
		for at := from; len(fired) > 0; at = at.Add(15 * time.Minute) {
			if fired = slices.DeleteFunc(fired, func(f time.Time) bool { return !f.After(at) }); len(fired) > 0 {
				require.Equal(t, fired[0].String(), Calendar{daily(times), loc}.Next(at).String(), "after %v", at)
			}
		}
	})
}
