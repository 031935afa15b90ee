package simtest

import (
	"cmp"
	"testing"
	"time"

	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/report"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
	"github.com/paddock/paddock/simbackend/simtest/internal/search"
)

// Run plays the scenario once, with no faults but those of its own or of [WithScript], and with
// events taken oldest first. It fails the test if a check breaks.
func Run(t *testing.T, scenario Scenario, opts ...Option) {
	t.Helper()
	j := newJob(t, opts)
	p := j.player(scenario)
	o := run.Play(t, report.Scripted(&p.Rules, p.TimeLimit))
	if o.Failure != nil {
		t.Fatal("\n" + j.describe(o, "", "").String())
	}
	j.logTimeline(o)
}

// Explore plays the scenario many times, with faults and orders that it
// chooses, and logs what it covered. It fails the test if a check breaks.
//
// The environment overrides the options: PADDOCK_RUNS and PADDOCK_TIME set the
// budget, PADDOCK_SEED the seed, and PADDOCK_REPLAY plays one run again.
// PADDOCK_TIMELINE=full has a report show every step, and so does a passing Run.
func Explore(t *testing.T, scenario Scenario, opts ...Option) Result {
	t.Helper()
	result := Find(t, scenario, opts...)
	if result.Failure != nil {
		t.Fatalf("%v\n\n%v", result, result.Failure)
	}
	t.Log(result)
	return result
}

// Find is [Explore] for a test that expects a bug: it returns the failure, if
// there is one, and leaves the verdict to the caller.
func Find(t *testing.T, scenario Scenario, opts ...Option) Result {
	t.Helper()
	j := newJob(t, opts)
	p, strategy := j.player(scenario), j.cfg.strategy
	if j.takesToken() {
		return j.replay(p)
	}
	s, complete := &search.Search{Player: p, Budget: j.cfg.runs, Progress: j.progress()}, false
	switch {
	case !s.FindBaseline():
	case strategy.exhaustive:
		complete = s.Exhaustive(search.Bounds{Faults: strategy.faults, Reorderings: strategy.reorderings, Unreduced: !j.cfg.reduce})
	default:
		s.Random(j.cfg.seed, strategy.depth)
	}
	result := j.result(&s.Tally)
	if s.Found != nil {
		result.Failure = j.explain(p, s.Found)
	} else if result.Failure = cmp.Or(j.endedEarly(s), j.unmet(&s.Tally), j.struckNothing(s, complete)); result.Failure == nil {
		result.Complete, result.truncated = complete && s.Unfinished == 0, s.Truncated
	}
	return result
}

// SkipWithoutSimgo skips a test of code that only simgo can replay, if the test
// was built by the plain go command.
func SkipWithoutSimgo(t *testing.T) {
	t.Helper()
	if !run.Simgo() {
		t.Skip("this test needs simgo: go run github.com/paddock/paddock/simbackend/cmd/simgo test")
	}
}

func (j *job) replay(p *play.Player) Result {
	o := j.cfg.token.Play(p)
	var tally search.Tally
	tally.Count(o)
	result := j.result(&tally)
	if result.replayed = true; o.Failure != nil {
		result.Failure = j.describeFound(p, o)
	} else {
		j.logTimeline(o)
	}
	return result
}

func (j *job) progress() func(*search.Tally) {
	reportedAt := j.started
	return func(t *search.Tally) {
		if time.Since(reportedAt) >= j.cfg.logEvery {
			reportedAt = time.Now()
			j.t.Logf("%d runs and %d distinct schedules after %v", t.Runs, len(t.Schedules), time.Since(j.started).Round(time.Second))
		}
	}
}
