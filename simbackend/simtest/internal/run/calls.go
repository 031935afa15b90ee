package run

import (
	"bytes"
	"cmp"
	"log/slog"
	"runtime"
	"slices"

	"github.com/paddock/paddock/coord"
	core "github.com/paddock/paddock/internal/client"
	"github.com/paddock/paddock/internal/fifo"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest/internal/stacks"
	"github.com/paddock/paddock/simbackend/simtest/internal/timeline"
)

// calls is the source of the calls that goroutines have made, and their clients have yet to start.
type calls struct {
	// arrived holds those made since the last step. Goroutines that run between
	// the same two steps race to make them, so their order there means nothing.
	arrived []*submission
	waiting []*submission
	made    []*submission // those whose callers have yet to be woken
	callers []int         // goroutine ids, in order of their first call
	tied    bool          // two calls could be ordered only by goroutine id
	// served means that a request was answered before the run ended, and cutShort that
	// a call other than Close was made or answered afterwards.
	served, cutShort bool
}

// noteProgress records a call as it is made, or with answered as it returns.
func (cs *calls) noteProgress(call *core.Call, answered, over bool) {
	cs.served = cs.served || (answered && !over && len(call.Ops()) > 0)
	cs.cutShort = cs.cutShort || (over && call.String() != "close")
}

type submission struct {
	client    *client
	call      *core.Call
	task      *Task
	goroutine int
	routine   bool // see stacks.InRoutine; it is set only for a timeline
}

// maxDeadCalls is how many calls a crashed or finished client refuses. After that it ends the
// calling goroutine, which may be retrying for ever.
const maxDeadCalls = 200

// maxToldCalls is how many calls of one step a timeline may show as made too late. A loop makes up to
// the step limit of them, and drawing them all would take the report past the search's time.
const maxToldCalls = 1000

// Submit implements [host.Scheduler].
func (sch *scheduler) Submit(p *host.Process, call *core.Call) {
	r := (*Run)(sch)
	c := clientOf(p)
	c.owner.WaitWhileHalted()
	ops := call.Ops()
	routine := r.Timeline != nil && stacks.InRoutine(len(ops) > 0 && ops[0].Kind == coord.OpMulti)
	tooLate := r.Timeline != nil && !routine && len(ops) > 0 && call.Context().Err() != nil
	r.host.Lock()
	if tooLate && len(r.calls.arrived) < maxToldCalls && (c.owner == nil || !c.owner.dead) {
		r.Timeline.CalledTooLate(c.Client.Name, ops)
	}
	v, s := &r.verdict, &submission{client: c, call: call, task: r.callerOf(c, call), routine: routine}
	if r.spec.Identify && r.goroutines == nil && !v.over && !stacks.UnderRoot() { // The scenario's own goroutine counts as 0.
		s.goroutine = stacks.ID()
	}
	r.calls.noteProgress(call, false, v.over)
	// Count only a dead task's calls: ending a live task would skip its assertions.
	dead := v.over || (c.Stopped() && s.task.dead())
	if dead {
		c.refused++
	}
	// A call whose context has ended returns at once, so a loop of them never lets the scheduler run.
	spinning, checking := len(r.calls.arrived) >= r.spec.StepLimit, v.checking
	stop := spinning || checking || v.killing || (dead && c.refused > maxDeadCalls)
	if !stop {
		r.calls.arrived = append(r.calls.arrived, s)
		r.clock.interrupt()
	}
	r.host.Unlock()

	if checking {
		r.Fail("invariants only look", "an invariant called a client; read the tree with Sim.Node or Sim.Nodes")
	} else if spinning {
		r.Assert(CheckTimePasses, "the loop at "+stacks.Self().Position()+" calls a client without ever waiting; has its context ended?")
	}
	if stop {
		runtime.Goexit()
	}
}

// OwnsLog implements [host.Scheduler].
func (*scheduler) OwnsLog(h slog.Handler) bool { return timeline.IsClientLog(h) }

// callerOf returns the task of the calling goroutine. One that a timer started
// has none, and is adopted by the process whose client it calls.
func (r *Run) callerOf(c *client, call *core.Call) *Task {
	if t := r.current(); t != nil {
		return t
	}
	if t := c.task(); t != nil && r.goroutines == nil && !r.verdict.checking {
		t.adopt()
		return t
	}
	t, _ := call.Context().Value(taskKey{}).(*Task)
	return cmp.Or(t, r.tasks.scenario)
}

func (cs *calls) Offer(r *Run) {
	if len(cs.arrived) > 0 {
		cs.admit(r)
	}
	for i := 0; i < len(cs.waiting); i++ {
		s := cs.waiting[i]
		// Whether a call whose context has ended was made at all can be a race, so it is no event.
		if s.call.Context().Err() != nil {
			cs.waiting, i = removeAt(cs.waiting, i), i-1
			cs.answered(s.call)
			continue
		}
		traits := Invisible | Postponable
		if !s.client.shared {
			traits |= Eager
		}
		if !s.client.Paused() && !r.Offer(Event{Stream: &s.task.stream, Effect: s, Traits: traits, Client: s.client.Client}) {
			return
		}
	}
}

// admit puts the new calls in an order that depends only on what they are and who made them.
func (cs *calls) admit(r *Run) {
	arrived := slices.DeleteFunc(cs.arrived, func(s *submission) bool { return s.call.Context().Err() != nil })
	if len(arrived) > 1 && r.goroutines == nil {
		slices.SortStableFunc(arrived, cs.compare)
	}
	for _, s := range arrived {
		if r.spec.Identify && cs.seniority(s) == len(cs.callers) {
			cs.callers = append(cs.callers, s.goroutine)
		}
		c := s.client
		c.shared = c.shared || c.waiting > 0 || (c.user != nil && c.user != s.task)
		if c.waiting++; len(s.call.Ops()) > 0 {
			c.user = s.task
		}
		r.trace = withText(r.trace.With(uint64(c.Client.Index)<<32|uint64(s.task.index)), s.call.String()).withOps(s.call.Ops())
		r.Timeline.Called(c.Client.Name, s.call, s.routine)
	}
	cs.waiting, cs.made, cs.arrived = append(cs.waiting, arrived...), append(cs.made, arrived...), cs.arrived[:0]
}

// answered forgets a call, and returns it, or nil if it was never admitted.
func (cs *calls) answered(call *core.Call) (s *submission) {
	if i := slices.IndexFunc(cs.made, func(s *submission) bool { return s.call == call }); i >= 0 {
		s = cs.made[i]
		cs.made = removeAt(cs.made, i)
		s.client.waiting--
	}
	return s
}

func removeAt[T any](list []T, i int) []T {
	if i == 0 {
		fifo.Pop(&list)
		return list
	}
	return slices.Delete(list, i, i+1)
}

func remove[T comparable](list []T, item T) []T { return removeAt(list, slices.Index(list, item)) }

func (s *submission) Describe() string {
	return timeline.Label(s.task.name) + "'s call of " + s.call.String()
}

func (s *submission) Apply(r *Run) func() {
	r.calls.waiting = remove(r.calls.waiting, s)
	r.Footprint.Touch(s.client.Client)
	s.client.Start(s.call)
	return nil
}

func (cs *calls) compare(a, b *submission) int {
	order := cmp.Or(
		cmp.Compare(a.client.Client.Index, b.client.Client.Index),
		cmp.Compare(a.task.index, b.task.index),
		cmp.Compare(a.call.String(), b.call.String()),
		slices.CompareFunc(a.call.Ops(), b.call.Ops(), compareOps),
	)
	if order != 0 {
		return order
	}
	cs.tied = true
	return cmp.Or(cmp.Compare(cs.seniority(a), cs.seniority(b)), cmp.Compare(a.goroutine, b.goroutine))
}

// seniority ranks the goroutine that made s by when it first made a call. Ids alone will not do:
// each core hands out its own, so they order only siblings that were started together.
func (cs *calls) seniority(s *submission) int {
	if i := slices.Index(cs.callers, s.goroutine); i >= 0 {
		return i
	}
	return len(cs.callers)
}

func compareOps(a, b coord.Op) int {
	flags := func(op coord.Op) (n int) {
		for _, set := range []bool{op.Watch, op.Recursive} {
			if n *= 2; set {
				n++
			}
		}
		return n
	}
	return cmp.Or(
		cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Path, b.Path), bytes.Compare(a.Data, b.Data),
		cmp.Compare(a.Version, b.Version), cmp.Compare(a.Mode, b.Mode), cmp.Compare(a.TTL, b.TTL),
		cmp.Compare(flags(a), flags(b)), slices.CompareFunc(a.Ops, b.Ops, compareOps),
	)
}

// Provisional reports whether the run will have to be played again with Spec.Identify.
func (r *Run) Provisional() bool { return r.calls.tied && !r.spec.Identify }
