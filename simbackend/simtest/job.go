package simtest

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/report"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
	"github.com/paddock/paddock/simbackend/simtest/internal/search"
	"github.com/paddock/paddock/simbackend/simtest/internal/timeline"
)

// A job is one call of an entry point.
type job struct {
	t       *testing.T
	cfg     *config
	name    string // of the test, for -run
	ordinal int    // among the jobs of its test
	started time.Time
}

// jobs counts the jobs of each running test, so that a replay token finds its own. It
// also records the tests in which the token was played.
var jobs = struct {
	sync.Mutex
	counts   map[*testing.T]int
	replayed map[string]bool
}{counts: map[*testing.T]int{}, replayed: map[string]bool{}}

func newJob(t *testing.T, opts []Option) *job {
	t.Helper()
	cfg, err := newConfig(opts)
	if err != nil {
		t.Fatal("simtest:", err)
	}
	jobs.Lock()
	defer jobs.Unlock()
	if jobs.counts[t]++; jobs.counts[t] == 1 {
		t.Cleanup(func() { endJobs(t, cfg.token) })
	}
	return &job{t: t, cfg: cfg, name: t.Name(), ordinal: jobs.counts[t], started: time.Now()}
}

// endJobs fails a test that was given a token and did not play it: its passing
// would be taken for that of the run. The tests above and below it count as its own.
func endJobs(t *testing.T, token *report.Token) {
	jobs.Lock()
	defer jobs.Unlock()
	count, own := jobs.counts[t], t.Name()+"/"
	delete(jobs.counts, t)
	for name := range jobs.replayed {
		if strings.HasPrefix(name, own) || strings.HasPrefix(own, name) {
			return
		}
	}
	if token != nil {
		t.Errorf("simtest: PADDOCK_REPLAY was not played: it is for call number %d of a test, which must be Explore, Find or Fuzz, and this test makes %s of package simtest. "+
			"Paste the whole command that the report gave, or unset the variable.", token.Ordinal, timeline.Plural(count, "call"))
	}
}

// takesToken reports whether PADDOCK_REPLAY is for this job, and if so notes that it is played.
func (j *job) takesToken() bool {
	if j.cfg.token == nil || j.cfg.token.Ordinal != j.ordinal {
		return false
	}
	jobs.Lock()
	defer jobs.Unlock()
	jobs.replayed[j.t.Name()+"/"] = true
	return true
}

func (j *job) player(scenario Scenario) *play.Player {
	c := j.cfg
	p := &play.Player{
		T: j.t, Kinds: c.kinds, Workers: c.workers, TimeLimit: c.timeLimit,
		Rules: run.Rules{Scenario: func(r *run.Run) { scenario(newSim(r)) }, Ensemble: c.ensemble, Varied: c.varied, StepLimit: c.stepLimit, Script: c.script, Window: c.window},
	}
	if c.time != 0 {
		p.Deadline, p.Halfway = j.started.Add(c.time), j.started.Add(c.time/2)
	}
	return p
}

func (j *job) result(t *search.Tally) Result {
	r := Result{
		Runs: t.Runs, Schedules: len(t.Schedules), Steps: t.Steps, Faults: map[fault.Kind]int{}, Inconclusive: t.Inconclusive,
		VirtualTime: t.VirtualTime, Elapsed: time.Since(j.started), strategy: j.cfg.strategy, unfinished: t.Unfinished,
	}
	for kind, n := range t.Fired {
		if n > 0 {
			r.Faults[fault.Kind(kind)] = n
		}
	}
	return r
}

// unmet returns the failure for the conditions of Sim.Sometimes that never held, or nil.
func (j *job) unmet(t *search.Tally) *Failure {
	names := t.Unmet()
	if len(names) == 0 {
		return nil
	}
	return &Failure{
		Check: fmt.Sprintf("sometimes %q", names[0]), Replay: report.Command(j.name, ""),
		Message: fmt.Sprintf("in %s, these never held: %q.\nSo the search has not tested what they stand for: change the scenario, or raise the budget.",
			timeline.Plural(t.Runs, "run"), names),
	}
}

// endedEarly returns the failure for a scenario that does not wait for the goroutines that do its work, or nil.
func (j *job) endedEarly(s *search.Search) *Failure {
	if !s.Baseline.Premature {
		return nil
	}
	return &Failure{
		Check: "the scenario waits for its goroutines", Replay: report.Command(j.name, ""),
		Message: "it returned before any request was answered, which ends the run, and a goroutine used its client afterwards. " +
			"Start that one with Sim.Go, or wait for it.",
	}
}

// struckNothing returns the failure for a search that was meant to inject faults and has not, or nil.
// A scenario that sends nothing has nothing to strike, and is searched for its orders alone.
func (j *job) struckNothing(s *search.Search, complete bool) *Failure {
	const enoughRuns = 100
	way := j.cfg.strategy
	if s.Fired != (run.Fired{}) || !s.Baseline.Traffic || len(s.Kinds) == 0 || (way.exhaustive && way.faults == 0) {
		return nil
	}
	f := &Failure{Check: "the search injects a fault", Replay: report.Command(j.name, "")}
	switch {
	case s.Late():
		f.Message = fmt.Sprintf("the time was up after %s, none of them with a fault: give it more.", timeline.Plural(s.Runs, "run"))
	case s.Runs >= enoughRuns || complete:
		f.Message = fmt.Sprintf("in %s, none of %v found anything to strike. Faults begin with the first task and end at Wait, Heal or Eventually, "+
			"and only a Process or a Service can crash.", timeline.Plural(s.Runs, "run"), s.Kinds)
	default:
		return nil
	}
	return f
}

func (j *job) explain(p *play.Player, found *run.Outcome) *Failure {
	return j.describeFound(p, report.Explain(p, found))
}

// describeFound is describe for a run that a search has chosen, with the ways to play it again.
func (j *job) describeFound(p *play.Player, o *run.Outcome) *Failure {
	return j.describe(o, report.TokenOf(j.ordinal, o), report.Script(p, o))
}

func (j *job) describe(o *run.Outcome, token, script string) *Failure {
	lines := o.Timeline.Lines(o.Failure.Check)
	f := &Failure{
		Check: o.Failure.Check, Message: o.Timeline.Abbreviate(o.Failure.Message), Replay: report.Command(j.name, token), Script: script,
		Timeline: timeline.Short(lines, o.Timeline.Abbreviate(o.Failure.Message)), FullTimeline: timeline.Full(lines),
	}
	if j.cfg.fullTimeline {
		f.Timeline = f.FullTimeline
	}
	for _, m := range o.Deviations {
		if m.IsFault() {
			f.Faults++
		} else if m.IsReordering() {
			f.Reorderings++
		}
	}
	var err error
	if f.Page, err = report.WritePage(o, f.Message, f.Replay, script); err != nil {
		f.Message += "\nThe page could not be written: " + err.Error()
	}
	return f
}

func (j *job) logTimeline(o *run.Outcome) {
	if j.cfg.fullTimeline {
		j.t.Log("timeline:\n" + strings.Join(timeline.Full(o.Timeline.Lines("")), "\n"))
	}
}
