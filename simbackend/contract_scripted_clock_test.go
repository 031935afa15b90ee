package simbackend_test

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/internal/client"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A manualClock is a client's runtime whose time moves only when a scenario says so.
type manualClock struct {
	sim    *simtest.Sim
	now    atomic.Int64
	timers []*manualTimer
	chance func(n int) int
}

type manualTimer struct {
	at   time.Duration
	set  bool
	fire func()
}

func (t *manualTimer) Set(at time.Duration) { t.at, t.set = at, true }
func (t *manualTimer) Stop()                { t.set = false }

func (m *manualClock) Now() time.Duration           { return time.Duration(m.now.Load()) }
func (m *manualClock) IntN(n int) int               { return m.chance(n) }
func (*manualClock) CatchUp()                       {}
func (*manualClock) Submit(call *client.Call)       { call.Start() }
func (*manualClock) Wake(_ *client.Call, f func())  { f() }
func (*manualClock) LogsDirectly(slog.Handler) bool { return false }

func (m *manualClock) NewTimer(_ bool, fire func()) client.Timer {
	m.timers = append(m.timers, &manualTimer{fire: fire})
	return m.timers[len(m.timers)-1]
}

// fireBy fires the earliest timer, and reports false if none is due by then.
func (m *manualClock) fireBy(end time.Duration) bool {
	var first *manualTimer
	for _, t := range m.timers {
		if t.set && t.at <= end && (first == nil || t.at < first.at) {
			first = t
		}
	}
	if first != nil {
		m.now.Store(int64(max(first.at, m.Now())))
		first.set = false
		first.fire()
	}
	return first != nil
}

// fireAll fires every timer now. A real one may fire early, or just after it was stopped.
func (m *manualClock) fireAll() {
	for _, t := range m.timers {
		t.set = false
		t.fire()
	}
}

// pass lets d go by.
func (m *manualClock) pass(d time.Duration) {
	end := m.Now() + d
	m.until(func() bool { return !m.fireBy(end) })
	m.now.Store(int64(end))
}

// await lets time go by until done, and returns how long that took.
func (m *manualClock) await(done func() bool) time.Duration {
	began := m.Now()
	m.until(func() bool {
		if done() {
			return true
		}
		require.True(m.sim, m.fireBy(began+time.Hour), "the client waits for nothing more")
		return false
	})
	return m.Now() - began
}

func (m *manualClock) until(step func() (done bool)) {
	for steps := 0; !step(); steps++ {
		require.Less(m.sim, steps, 1000, "the client's timers fire without end")
	}
}
