package simtest

import (
	"fmt"
	"log/slog"
	"runtime"
	"strings"

	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// Logf adds a line to the timeline.
func (s *Sim) Logf(format string, args ...any) {
	if s.run.Story != nil && !s.run.Silenced() {
		s.run.Story.Add(story.Remark, "log", fmt.Sprintf(format, args...))
	}
}

// LogHandler returns a handler that adds each record to the timeline, as a line
// of who's. It is disabled in the runs that are not told.
func (s *Sim) LogHandler(who string) slog.Handler { return s.run.Story.Handler(who, s.run.Silenced) }

// Errorf fails the run, which ends at the next step.
func (s *Sim) Errorf(format string, args ...any) {
	s.run.Assert("the assertion at "+stacks.Position(), tidy(fmt.Sprintf(format, args...)))
}

// FailNow fails the run and ends the calling goroutine, which may be any.
func (s *Sim) FailNow() {
	s.Errorf("FailNow was called")
	runtime.Goexit()
}

// Fatalf is Errorf followed by FailNow.
func (s *Sim) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

// Helper does nothing. It is there for assertion libraries.
func (s *Sim) Helper() {}

// tidy drops testify's own trace and margins: the check's name has the line.
func tidy(message string) string {
	_, rest, ok := strings.Cut(message, "\tError:")
	if !ok {
		return message
	}
	var lines []string
	for line := range strings.SplitSeq(rest, "\n") {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}
