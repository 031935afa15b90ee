package recipes_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/recipes/internal/lease"
	"github.com/paddock/paddock/recipes/internal/schedule"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A runLog records the runs of a schedule, by the seconds from its start to their nominal times.
type runLog struct {
	start time.Time
	lasts time.Duration

	mu           sync.Mutex
	seconds      []int
	active, most int
}

func newRunLog() *runLog { return &runLog{start: time.Now().Truncate(time.Hour)} }

func (l *runLog) work(_ context.Context, at time.Time, _ *recipes.Lease) error {
	l.mu.Lock()
	l.active++
	l.seconds, l.most = append(l.seconds, int(at.Sub(l.start).Seconds())), max(l.most, l.active)
	l.mu.Unlock()
	time.Sleep(l.lasts)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active--
	return nil
}

// runFor runs each schedule in a process of its own, for so long.
func (l *runLog) runFor(t require.TestingT, d time.Duration, schedules ...*recipes.Schedule) {
	ctx, cancel := context.WithTimeout(context.Background(), d)
	defer cancel()
	ended := make(chan error)
	for _, s := range schedules {
		go func() { ended <- s.Run(ctx, "a", l.work) }()
	}
	for range schedules {
		require.ErrorIs(t, <-ended, context.DeadlineExceeded)
	}
}

func TestScheduleRunsOnceThroughRestartsThatComeMoreOften(t *testing.T) {
	onBothSimulators(t, "restarts", func(s *simtest.Sim) {
		l, c := newRunLog(), s.Client("a")
		every := recipes.NewSchedule(c, "/s", recipes.Every(time.Minute))
		for range 12 {
			l.runFor(s, 7*time.Second, every, every, every)
			time.Sleep(10 * time.Second)
		}
		require.Equal(s, []int{60, 120, 180}, l.seconds)
	})
}

func TestScheduleHandsBackATimeThatItIsStoppedFromBeginning(t *testing.T) {
	for stop := range time.Duration(40) {
		onSim(t, func(t *testing.T, w *world) {
			l, every := newRunLog(), recipes.NewSchedule(w.admin, "/s", recipes.Every(time.Minute))
			l.runFor(t, time.Until(l.start.Add(time.Minute))+stop*time.Millisecond, every)
			l.runFor(t, time.Second, every)
			require.Equal(t, []int{60}, l.seconds, "stopped after %d ms", stop)
		})
	}
}

func TestScheduleRunsOnceWhateverTheSkew(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		l := newRunLog()
		var all sync.WaitGroup
		for i, skew := range []time.Duration{0, 7 * time.Second, -25 * time.Second, -time.Hour} {
			ctx, cancel := context.WithTimeout(w.ctx, []time.Duration{85, 45, 85, 85}[i]*time.Second) // The fast clock leaves early.
			defer cancel()
			s := schedule.Schedule{Client: w.admin, Path: "/s", Overlap: 1, Now: func() time.Time { return time.Now().Add(skew) }}
			s.Timetable, s.Zone = recipes.Every(10*time.Second), time.UTC
			all.Go(func() {
				_ = s.Run(ctx, "a", func(ctx context.Context, at time.Time, _ *lease.Lease) error { return l.work(ctx, at, nil) })
			})
			time.Sleep(100 * time.Millisecond)
		}
		all.Wait()
		require.Equal(t, []int{10, 20, 30, 40, 50, 60, 70, 80}, l.seconds)
	})
}

func TestScheduleCatchesUpByItsPolicy(t *testing.T) {
	for policy, want := range map[recipes.CatchUp][]int{
		recipes.CatchUpOne: {300, 1200, 1500}, recipes.CatchUpAll: {300, 600, 900, 1200, 1500}, recipes.CatchUpNone: {300, 1500},
	} {
		onBothSimulators(t, fmt.Sprint(policy), func(s *simtest.Sim) {
			l := newRunLog()
			for i, d := range []time.Duration{310 * time.Second, 200 * time.Second} {
				time.Sleep(time.Duration(i) * 1000 * time.Second)
				c := s.Client(fmt.Sprint("start-", i))
				l.runFor(s, d, recipes.NewSchedule(c, "/s", recipes.Every(5*time.Minute)).WithCatchUp(policy))
				c.Close()
			}
			require.Equal(s, want, l.seconds)
		})
	}
}

func TestScheduleOverlapsOnlyAsAsked(t *testing.T) {
	for n, want := range map[int][]int{1: {10, 30}, 2: {10, 20, 30, 40}, 9: {10, 20, 30, 40, 50}} {
		for processes := 1; processes <= 2; processes++ {
			onSim(t, func(t *testing.T, w *world) {
				l, every := newRunLog(), recipes.NewSchedule(w.admin, "/s", recipes.Every(10*time.Second))
				if l.lasts = 25 * time.Second; n > 1 {
					every = every.WithOverlap(n)
				}
				l.runFor(t, 55*time.Second, slices.Repeat([]*recipes.Schedule{every}, processes)...)
				require.Equal(t, want, l.seconds)
				require.Equal(t, []int{min(n, 3), 0}, []int{l.most, l.active})
			})
		}
	}
}

type never struct{}

func (never) Next(time.Time) time.Time { return time.Time{} }

func TestScheduleRefusesBadInput(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		good := recipes.NewSchedule(w.admin, "/s", recipes.Every(time.Second))
		for _, bad := range []*recipes.Schedule{
			recipes.NewSchedule(w.admin, "s", recipes.Every(time.Second)), recipes.NewSchedule(w.admin, "/s", nil), recipes.NewSchedule(w.admin, "/s", never{}),
			recipes.NewSchedule(w.admin, "/s", recipes.Every(0)), good.In(nil), good.WithCatchUp(7), good.WithOverlap(0),
		} {
			require.ErrorIs(t, bad.Run(w.ctx, "a", nil), coord.ErrInvalid)
		}
		q := recipes.NewQueue(w.admin, "/q")
		require.ErrorIs(t, good.Feed(w.ctx, q, -1, time.Time.MarshalText), coord.ErrInvalid)
		require.ErrorIs(t, good.Feed(w.ctx, q.WithGuard(coord.CheckOp("/gone", coord.AnyVersion)), 0, time.Time.MarshalText), recipes.ErrLeaseLost)
		require.ErrorIs(t, good.Feed(w.ctx, q, 0, func(time.Time) ([]byte, error) { return nil, io.EOF }), io.EOF)
		for _, data := range []string{"settings", "{}"} {
			w.write("/s/last-run", data)
			require.ErrorIs(t, good.Run(w.ctx, "a", nil), recipes.ErrMalformed)
			require.ErrorIs(t, onlyErr(good.Status(w.ctx)), recipes.ErrMalformed)
			require.Equal(t, data, string(w.dataAt("/s/last-run")))
		}
	})
}

func TestFeedPassesOverTimesWhileItsKeyWaits(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		q, every := recipes.NewQueue(w.admin, "/q").WithKey("sweep"), recipes.NewSchedule(w.admin, "/s", recipes.Every(10*time.Second))
		begin(w, func(ctx context.Context) error { return every.Feed(ctx, q, 0, time.Time.MarshalText) })
		time.Sleep(35 * time.Second)
		require.Equal(t, 1, start(w, q.Len).must())
		require.True(t, start(w, every.Status).must().Next.After(time.Now()))
	})
}
