package linearizability

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/paddock/paddock/linearizability/internal/search"
)

// A History is what every recorder is, whatever its operations.
type History interface {
	// Annotate marks a fault at the present moment of the history. The mark is
	// shown on the page, and has no bearing on the verdict.
	Annotate(label string)

	// Check judges what has been recorded so far, within timeout, or without a
	// limit if that is 0. Call it outside a testing/synctest bubble, where the
	// clock would stand still while it works.
	Check(timeout time.Duration) Result
}

// A Verdict is the answer to whether a history fits its model.
type Verdict uint8

const (
	// Unknown means that the check ran out of time or memory, that the history is
	// empty, or that the model or the recording is broken. It is not a pass.
	Unknown Verdict = iota
	// OK means that some order of the operations explains every answer.
	OK
	// Illegal means that none does.
	Illegal
)

func (v Verdict) String() string {
	switch v {
	case OK:
		return "ok"
	case Illegal:
		return "illegal"
	}
	return "unknown"
}

// The errors of [Result.Err] for the usual kinds of [Unknown].
var (
	ErrTimeout = search.ErrTimeout
	ErrEmpty   = search.ErrEmpty
	// ErrMemory means that the live heap grew by 512 MiB during the check.
	ErrMemory = search.ErrMemory
)

var errUnchecked = errors.New("no history was checked")

// A Result is the outcome of a check.
type Result struct {
	Verdict Verdict
	// Model is the model's name.
	Model string
	// Operations counts those that had an answer to be explained. It is 0 for
	// an empty history, which includes one where nothing succeeded.
	Operations int

	report *report
}

// problem is a [search.Problem] of any type.
type problem interface {
	Answered() int
	Check(timeout time.Duration) error
	Explain(timeout time.Duration) string
	WriteHTML(w io.Writer, heading string, decided bool) error
}

// A report puts off the second, slower search until someone asks.
type report struct {
	problem problem
	timeout time.Duration
	cause   error

	once        sync.Once
	explanation string
}

// judge checks p, unless misuse says that it is not fit to be checked.
func judge(model string, p problem, misuse error, timeout time.Duration) Result {
	cause := misuse
	if cause == nil {
		cause = p.Check(timeout)
	}
	r := Result{Model: model, Operations: p.Answered(), report: &report{problem: p, timeout: timeout, cause: cause}}
	switch {
	case cause == nil:
		r.Verdict = OK
	case errors.Is(cause, search.ErrIllegal):
		r.Verdict = Illegal
	}
	return r
}

// Err is nil only for [OK]. For [Illegal] it names the operation that cannot
// be explained, in the same words for the same history. For [Unknown] it
// gives the reason, which may be [ErrTimeout], [ErrMemory] or [ErrEmpty].
func (r Result) Err() error {
	rep := r.report
	switch {
	case r.Verdict == OK:
		return nil
	case rep == nil || rep.cause == nil:
		return errUnchecked
	case r.Verdict == Illegal:
		rep.once.Do(func() { rep.explanation = rep.problem.Explain(rep.timeout) })
		return fmt.Errorf("%s: %w%s", search.Line(r.Model), rep.cause, rep.explanation)
	}
	return fmt.Errorf("%s: no verdict: %w", search.Line(r.Model), rep.cause)
}

// WriteHTML writes Porcupine's page, which needs no network: a timeline of the
// operations and annotations, with the order found or the point where it ends.
func (r Result) WriteHTML(w io.Writer) error {
	if r.report == nil {
		return errUnchecked
	}
	heading := search.Line(r.Model) + ": history is linearizable"
	if err := r.Err(); err != nil {
		heading = err.Error()
	}
	return r.report.problem.WriteHTML(w, heading, r.Verdict != Unknown)
}
