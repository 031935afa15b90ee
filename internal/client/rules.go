package client

import (
	"context"
	"time"

	"github.com/paddock/paddock/coord"
)

// Rules are what one kind of server demands of a client beyond package driver's
// contract. Package zkrules has ZooKeeper's; other backends have [NoRules].
type Rules interface {
	// CheckRequest refuses a request that no session may send.
	CheckRequest(op *coord.Op) error
	// Present edits a reply just before its caller gets it.
	Present(op *coord.Op, r *coord.Result)
	// RenewalsQueue reports whether a renewal waits behind requests. If so, their replies
	// show that its answer is coming. If not, they may come from a server that is cut off.
	RenewalsQueue() bool
	// EventsInOrder reports whether the watches of different nodes fire in the order of the writes.
	EventsInOrder() bool
	// NewSession returns the rules for a session that was asked for at dialedAt.
	NewSession(id int64, dialedAt time.Duration) SessionRules
}

// SessionRules are the rules that keep state for one session. The client holds
// its lock when it calls them, except for RequestRule.MakeRoom.
type SessionRules struct {
	Lease    LeaseRule
	Servers  ServerRule
	Requests RequestRule
	Watches  WatchRule
}

// A LeaseRule collects the evidence that a session is alive. All its moments are
// those at which a request was sent, since the answer may have been slow.
type LeaseRule interface {
	// Proved returns the latest moment from which the session is sure to last,
	// and for how long. timeout is the smallest that it was ever granted.
	Proved(timeout time.Duration) (since, lasts time.Duration)
	// NeedsProof reports whether a strict renewal is due at once.
	NeedsProof() bool
	// FirstLease says that a lease is about to rely on the session for the first time.
	FirstLease()
	// Connected, Wrote and Renewed each report an answer: to a handshake, to a
	// write that applied, and to a renewal. A renewal is periodic if it was sent a
	// quarter of a timeout or more after the last such one was answered.
	Connected(dialedAt time.Duration)
	Wrote(sentAt time.Duration)
	Renewed(sentAt time.Duration, proof Proof, periodic bool)
}

// A ServerRule keeps a session from servers that are unsafe for it.
type ServerRule interface {
	// Avoid reports whether to skip a server. firstTry means that no other has failed yet.
	Avoid(server string, all []string, firstTry bool, now time.Duration) bool
	// LostWrite says that server may hold an unanswered write until a time.
	LostWrite(server string, until time.Duration)
	// Renewed says that server has answered a renewal.
	Renewed(server string)
}

// A RequestRule limits a session's ephemeral nodes.
type RequestRule interface {
	// MakeRoom runs on the goroutine of a caller that is about to create some, and may send requests.
	MakeRoom(ctx context.Context, session coord.Tree, ops []coord.Op)
	// Admit refuses a request that is about to be sent, if it would pass the limit.
	Admit(op *coord.Op) error
	// The rest report what happens on the session's connections.
	Sent(op *coord.Op)
	Answered(op *coord.Op, r *coord.Result)
	Unanswered(op *coord.Op)
	Notified(e coord.Event)
	Connected()
}

// A WatchRule serves servers on which the watches of one path interfere.
type WatchRule interface {
	// Wire returns a watched request as the server must see it.
	Wire(op *coord.Op) *coord.Op
	// Answered takes the answer to op, which went out as wire, and says what the
	// one-shot watches on its path now need.
	Answered(op, wire *coord.Op, err error) (data, children Repair)
	// Notified takes an event. It reports whether persistent watches have had it
	// already, and returns a further event that it implies, or the zero one.
	Notified(e coord.Event) (repeated bool, implied coord.Event)
	// Unwatched and Connected say that the server has no watch on a path, or on any.
	Unwatched(path string)
	Connected()
}

// A Repair is what a one-shot watch needs if the server may not have it.
type Repair uint8

// The repairs.
const (
	NoRepair Repair = iota
	SetAgain        // read its node again
	Wake            // fire it with a recheck
)

// NoRules are the rules of a backend that keeps to package driver's contract.
type NoRules struct{}

// CheckRequest implements [Rules].
func (NoRules) CheckRequest(*coord.Op) error { return nil }

// Present implements [Rules].
func (NoRules) Present(*coord.Op, *coord.Result) {}

// RenewalsQueue implements [Rules].
func (NoRules) RenewalsQueue() bool { return true }

// EventsInOrder implements [Rules].
func (NoRules) EventsInOrder() bool { return false }

// StoreRules are the rules of the tree over a store, whose renewals go beside its requests.
type StoreRules struct{ NoRules }

// RenewalsQueue implements [Rules].
func (StoreRules) RenewalsQueue() bool { return false }

// NewSession implements [Rules].
func (NoRules) NewSession(int64, time.Duration) SessionRules {
	return SessionRules{&latestProof{}, anyServer{}, anyRequest{}, independentWatches{}}
}

// latestProof takes each proof at its word.
type latestProof struct {
	since, lasts time.Duration
	current      bool // the last renewal brought it
}

func (p *latestProof) Proved(timeout time.Duration) (since, lasts time.Duration) {
	return p.since, min(p.lasts, timeout)
}

func (p *latestProof) Renewed(sentAt time.Duration, proof Proof, _ bool) {
	if p.current = proof.Lasts > 0; p.current {
		p.since, p.lasts = sentAt, proof.Lasts
	}
}

func (p *latestProof) NeedsProof() bool      { return !p.current }
func (*latestProof) FirstLease()             {}
func (*latestProof) Connected(time.Duration) {}
func (*latestProof) Wrote(time.Duration)     {}

type anyServer struct{}

func (anyServer) Avoid(string, []string, bool, time.Duration) bool { return false }
func (anyServer) LostWrite(string, time.Duration)                  {}
func (anyServer) Renewed(string)                                   {}

type anyRequest struct{}

func (anyRequest) MakeRoom(context.Context, coord.Tree, []coord.Op) {}
func (anyRequest) Admit(*coord.Op) error                            { return nil }
func (anyRequest) Sent(*coord.Op)                                   {}
func (anyRequest) Answered(*coord.Op, *coord.Result)                {}
func (anyRequest) Unanswered(*coord.Op)                             {}
func (anyRequest) Notified(coord.Event)                             {}
func (anyRequest) Connected()                                       {}

type independentWatches struct{}

func (independentWatches) Wire(op *coord.Op) *coord.Op { return op }
func (independentWatches) Answered(_, _ *coord.Op, _ error) (Repair, Repair) {
	return NoRepair, NoRepair
}
func (independentWatches) Notified(coord.Event) (bool, coord.Event) { return false, coord.Event{} }
func (independentWatches) Unwatched(string)                         {}
func (independentWatches) Connected()                               {}
