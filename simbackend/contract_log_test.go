package simbackend_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A gatedLog keeps the lines of a client's log, and takes each only while its gate is nil or closed.
type gatedLog struct {
	gate  chan struct{}
	lines []string
}

func (l *gatedLog) Write(line []byte) (int, error) {
	if l.gate != nil {
		<-l.gate
	}
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), " level=")
	l.lines = append(l.lines, text)
	return len(line), nil
}

func (l *gatedLog) from(level slog.Level) coord.Option {
	return coord.WithLogger(slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: level})))
}

// with returns the rest of each line that has some text.
func (l *gatedLog) with(text string) (rests []string) {
	for _, line := range l.lines {
		if _, rest, found := strings.Cut(line, text); found {
			rests = append(rests, rest)
		}
	}
	return rests
}

// loggedStates takes a client through every state. Each is one line, and the losses are warnings that say why.
func loggedStates(s *simtest.Sim) {
	log, level, name := new(gatedLog), oneOf(s, slog.LevelInfo, slog.LevelWarn), oneOf(s, "a", "")
	b := newScripted(s, 1, plainRules, log.from(level), coord.WithName(name))
	b.connect().Lost(errReset)
	b.dialed().accept().Expired()
	b.dialed().accept()
	b.closeClient()
	b.isQuiet()
	if name != "" {
		name = " client=" + name
	}
	on := func(session int) string {
		return fmt.Sprintf(" session=0xabc%d timeout=%v server=one", session, b.timeout)
	}
	want := []string{
		"INFO msg=connected" + name + on(1),
		"WARN msg=disconnected" + name + on(1) + " cause=reset",
		"INFO msg=reconnected" + name + on(1),
		"WARN msg=expired" + name + ` why="the server says so"` + on(1),
		"INFO msg=connected" + name + on(2),
		"INFO msg=closed" + name + on(2),
	}
	require.Equal(s, slices.DeleteFunc(want, func(line string) bool { return level == slog.LevelWarn && line[0] == 'I' }), log.lines)
}

// fillingDatabase has the servers report how full they are. From a half on that shows in Stats, and each further tenth is one warning.
func fillingDatabase(s *simtest.Sim) {
	log := new(gatedLog)
	b := newScripted(s, 1, plainRules, log.from(slog.LevelWarn))
	c, last := b.connect(), 0
	var want []string
	for range 10 {
		percent := oneOf(s, 0, 25, 49, 50, 55, 75, 100)
		if c.Filled(float64(percent) / 100); percent < 50 {
			percent = 0
		}
		require.InDelta(s, percent, 100*b.client.Stats().Filled, 0.01)
		if percent/10 > last/10 {
			want = append(want, fmt.Sprint(percent))
		}
		last = percent
	}
	b.closeClient()
	require.Equal(s, want, log.with("percent="))
}

// fallingZxids has servers say how far they have got. The client logs each fall once, unless the server
// has yet to answer a renewal, and so may only lag.
func fallingZxids(s *simtest.Sim) {
	log := new(gatedLog)
	b := newScripted(s, 1, plainRules, log.from(slog.LevelError))
	c, seen := b.connect(), int64(0)
	var want []string
	for range 8 {
		zxid := oneOf[int64](s, 0, 10, 20, 30)
		switch c.Applied(zxid); s.Choose(3) {
		case 0:
			c.exchange(s.Context(), coord.SyncOp(), coord.Result{})
		case 1:
			b.await(c.isRenewing)
			c.renew()
		default:
			c.Lost(errReset)
			c = b.dialed().shake()
			c.Applied(1)
			c.exchange(s.Context(), coord.SyncOp(), coord.Result{})
			c.Applied(zxid)
			c.renew()
		}
		if zxid != 0 && zxid < seen {
			want = append(want, fmt.Sprintf("%#x seen=%#x", zxid, seen))
		}
		if zxid != 0 {
			seen = zxid
		}
	}
	b.closeClient()
	require.Equal(s, want, log.with("zxid="))
}

// blockedLogger has a log that takes nothing. A lease still ends, a thousand records wait in order, and Close waits for them.
func blockedLogger(s *simtest.Sim) {
	log, warnings := &gatedLog{gate: make(chan struct{})}, oneOf(s, 1010, 3)
	b := newScripted(s, 1, plainRules, log.from(slog.LevelInfo))
	c, alive := b.connect(), b.alive()
	for range warnings {
		c.Filled(0)
		c.Filled(1)
	}
	require.Less(s, b.await(func() bool { return alive.Err() != nil }), b.timeout)
	b.client.Crash()
	closed := inBackground(b, b.client.Close)
	require.False(s, closed.returned())
	close(log.gate)
	require.NoError(s, closed.get())
	require.Contains(s, log.lines[0], "msg=connected")
	require.Len(s, log.with("percent="), min(warnings, 999))
	require.Len(s, log.with("leases end"), 1-warnings/1000)
}
