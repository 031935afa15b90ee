package recipes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

// A waiter's node outlives its Enter if it is cut off, so nodes alone cannot be
// counted. Before a round starts, one waiter calls the roll: it writes called and
// its name in the others' nodes, and each that is still waiting writes present and
// that name. One who then withdraws sets the caller's node, which fails the start.
const (
	called  = "called "
	present = "present "
	// answerTag is the fourth group of the name of a waiter that answers the roll.
	// No random UUID has it. Other clients' waiters count as they stand.
	answerTag = "ca11"
)

func waiterName(id string) string {
	h := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%x-%x-%x-%s-%x", h[:4], h[4:6], h[6:8], answerTag, h[8:14])
}

func answersRoll(name string) bool { return len(name) == idLength && name[19:23] == answerTag }

// An entrant is one call of Enter. It keeps its name from session to session,
// so it cannot be counted twice while an old session's node lingers.
type entrant struct {
	*DoubleBarrier
	node    ownNode
	wait    *wait
	arrived int64 // the zxid of its first node
	// answered is the round that was the last when it first let itself be counted.
	answered *round
	ushers   []string // those whose roll it has answered
}

// Enter returns once a round that includes the caller has started. ctx bounds
// only the wait. The caller must Leave.
//
// A call that fails is not counted. The exception ends in
// [coord.ErrUnknownOutcome]: it was cut off just as a round was starting.
func (b *DoubleBarrier) Enter(ctx context.Context) (*Participant, error) {
	if err := cmp.Or(coord.ValidatePath(b.path), atLeastOne("the size", b.size)); err != nil {
		return nil, failed("enter barrier", b.path, err)
	}
	e := &entrant{DoubleBarrier: b, node: ownNode{dir: b.path}, wait: beginWait(b.client, "DoubleBarrier", b.path)}
	p, err := onSession(ctx, b.client, func(s coord.Session) (p *Participant, err error) {
		e.node.session = s
		if e.node.name == "" {
			id, err := s.NewID(ctx)
			if err != nil {
				return nil, err
			}
			e.node.name = waiterName(id)
		}
		for p == nil && (err == nil || replyLost(ctx, err)) {
			p, err = e.step(ctx, s)
		}
		return p, err
	})
	if err != nil && e.node.name != "" {
		p, err = e.withdraw(ctx, withoutDoubt(ctx, err))
	}
	e.wait.failed(ctx, err)
	return p, failed("enter barrier", b.path, err)
}

// withdraw gives up. If a round has counted the entrant by then, it is too late
// to fail, and it is a participant that has lost its place.
func (e *entrant) withdraw(ctx context.Context, reason error) (*Participant, error) {
	if e.answered == nil {
		return nil, leave(ctx, &e.node, reason)
	}
	branch.Reached(ctx, "a waiter withdraws after the roll call")
	outcome := make(chan round, 1)
	err := cleanUp(ctx, func(ctx context.Context) error {
		if err := ignore(e.node.free(ctx, reason), coord.ErrNoNode); err != nil {
			return err
		}
		for _, usher := range e.ushers {
			err := coord.ErrUnknownOutcome
			for errors.Is(err, coord.ErrUnknownOutcome) {
				err = e.node.session.Batch(ctx, touch(join(e.path, usher)))[0].Err
			}
			if ignore(err, coord.ErrNoNode) != nil {
				return err
			}
		}
		r, err := decodeRound(&e.node.session.Batch(ctx, coord.GetOp(e.path))[0])
		if err == nil && r.stat.Czxid == e.answered.stat.Czxid {
			outcome <- r
		}
		return err
	})
	if len(outcome) == 1 {
		switch r := <-outcome; {
		case r.includes(e.node.name):
			return e.pass(ctx, r, coord.Stat{})
		case uint32(r.stat.Version-e.answered.stat.Version) <= 1: // No round has gone by unseen.
			return nil, reason
		}
	}
	return nil, errors.Join(unknownBecause(reason), ignore(err, reason))
}

// step looks at the barrier and does the next thing, which may be to wait. Only
// the roster lets anybody pass, never a wake-up.
func (e *entrant) step(ctx context.Context, s coord.Session) (*Participant, error) {
	watchCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	reads := s.Batch(watchCtx, coord.GetOp(e.node.path()).Watched(), coord.GetOp(e.path).Watched())
	own, roster := &reads[0], &reads[1]
	if errors.Is(roster.Err, coord.ErrNoNode) {
		return nil, makeDir(ctx, s, e.path, persistent)
	} else if err := cmp.Or(roster.Err, ignore(own.Err, coord.ErrNoNode)); err != nil {
		return nil, err
	}
	last, err := decodeRound(roster)
	if err != nil {
		return nil, err
	}
	e.arrived = cmp.Or(e.arrived, own.Stat.Czxid)
	switch usher, isCalled := strings.CutPrefix(string(own.Data), called); {
	case last.includes(e.node.name):
		e.answered = cmp.Or(e.answered, &last)
		return e.pass(ctx, last, own.Stat)
	case own.Err != nil:
		_, err = s.Create(ctx, e.node.path(), []byte{}, coord.Ephemeral)
	case own.Stat.EphemeralOwner != s.ID():
		branch.Reached(ctx, "a waiter deletes its old session's node")
		err = s.Delete(ctx, e.node.path(), coord.AnyVersion)
	case isCalled && participantName.MatchString(usher):
		if e.answered = cmp.Or(e.answered, &last); !slices.Contains(e.ushers, usher) {
			e.ushers = append(e.ushers, usher)
		}
		_, err = s.Multi(ctx, setAt(e.node.path(), []byte(present+usher), own.Stat.Version)...)
	default:
		err = e.stand(watchCtx, s, last, own, roster.Watch)
	}
	return nil, ignore(ignore(ignore(err, coord.ErrNoNode), coord.ErrNodeExists), coord.ErrBadVersion)
}

// stand waits among the others. The lowest name that answers the roll is the
// usher, which alone watches arrivals. Each of the rest watches the one before it.
func (e *entrant) stand(ctx context.Context, s coord.Session, last round, self *coord.Result, roster <-chan coord.Event) error {
	own := self.Watch
	names, _, err := s.Children(ctx, e.path)
	if err != nil {
		return err
	}
	if before := e.before(last, names); before != "" {
		_, _, watch, err := s.GetW(ctx, join(e.path, before))
		if err == nil {
			awaitAny(own, roster, watch)
		}
		return err
	}
	reads := s.Batch(ctx, coord.ChildrenOp(e.path).Watched(), coord.ExistsOp(join(e.path, readyName)))
	list, ready := &reads[0], &reads[1]
	if err := cmp.Or(list.Err, ready.Err); err != nil || list.Stat.Mzxid != last.stat.Mzxid || e.before(last, list.Children) != "" {
		return err
	}
	waiting := slices.DeleteFunc(list.Children, func(name string) bool { return !participantName.MatchString(name) })
	// A ready node without a roster is Curator's: it has counted, and may be gone.
	counted := ready.Stat.Czxid > e.arrived && ready.Stat.Czxid != last.stat.Mzxid
	if slices.ContainsFunc(waiting, last.includes) || (len(waiting) < e.size && !counted) {
		awaitAny(own, roster, list.Watch)
		return nil
	}
	if all, err := e.callRoll(ctx, s, waiting, own, roster); !all {
		return err
	}
	e.answered = cmp.Or(e.answered, &last)
	_, err = s.Multi(ctx, e.start(last, waiting, self.Stat.Version, ready.Exists)...)
	return err
}

// before returns the nearest lower name that is waiting and answers the roll.
func (e *entrant) before(last round, names []string) string {
	at, _ := slices.BinarySearch(names, e.node.name)
	for _, name := range slices.Backward(names[:at]) {
		if answersRoll(name) && participantName.MatchString(name) && !last.includes(name) {
			return name
		}
	}
	return ""
}

// callRoll reports whether all have answered, and so were all still waiting when
// it called. It gives up if another usher calls this one, or starts a round.
func (e *entrant) callRoll(ctx context.Context, s coord.Session, waiting []string, own, roster <-chan coord.Event) (bool, error) {
	var calls []coord.Op
	for _, name := range waiting {
		if answersRoll(name) && name != e.node.name {
			calls = append(calls, coord.SetOp(join(e.path, name), []byte(called+e.node.name), coord.AnyVersion))
		}
	}
	for _, r := range s.Batch(ctx, calls...) {
		if r.Err != nil {
			return false, r.Err
		}
	}
	for _, call := range calls {
		for {
			data, _, watch, err := s.GetW(ctx, call.Path)
			if string(data) == present+e.node.name {
				break
			}
			if string(data) != called+e.node.name { // It is gone or new, or another has called it.
				return false, err
			}
			if isClosed(own) || isClosed(roster) {
				return false, nil
			}
			select {
			case <-watch:
			case <-own:
				return false, nil
			case <-roster:
				return false, nil
			}
		}
	}
	return true, nil
}

// start returns the transaction that starts a round. It fails if somebody who
// was counted has withdrawn. It does not grow with those who answer the roll, since
// some backends take few operations in one.
func (e *entrant) start(last round, waiting []string, version int32, ready bool) []coord.Op {
	ops := setAt(e.path, []byte(strings.Join(waiting, "\n")), last.stat.Version)
	ops = append(ops, checkAt(e.node.path(), version)...)
	for _, name := range waiting {
		if !answersRoll(name) {
			ops = append(ops, coord.CheckOp(join(e.path, name), coord.AnyVersion))
		}
	}
	if ready {
		ops = append(ops, coord.DeleteOp(join(e.path, readyName), coord.AnyVersion))
	}
	return append(ops, coord.CreateOp(join(e.path, readyName), []byte{}))
}

// pass also lets through an entrant that was counted and then lost its node. The
// others may have left by now, so its lease is over from the start.
func (e *entrant) pass(ctx context.Context, r round, own coord.Stat) (*Participant, error) {
	g := grant{path: e.path, session: e.node.session, token: r.stat.Mzxid, held: seat{&e.node, r}}
	if own.EphemeralOwner != g.session.ID() || own.Czxid > r.stat.Mzxid {
		branch.Reached(ctx, "a waiter passes without its place")
		return &Participant{e.DoubleBarrier, g.startLost(ctx, e.wait), r}, nil
	}
	lease, err := g.start(ctx, e.wait)
	if err != nil {
		return nil, err
	}
	return &Participant{e.DoubleBarrier, lease, r}, nil
}
