// Package move takes a tree from one ensemble to another, of either kind, so that
// the two never grant leases at the same time and fencing tokens go on rising.
//
// Each root keeps a record of how far it has come, so a call that was cut short at
// any point can be made again. One write to the source's record hands over: before
// it only the source can be opened, and after it only the destination.
package move

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock/paddock/coord"
)

var (
	// ErrInUse means that the root has ephemeral nodes. The error names them.
	ErrInUse = errors.New("the root is in use")
	// ErrNotEmpty means that the destination holds data.
	ErrNotEmpty = errors.New("the destination is not empty")
	// ErrAccessLists means that the destination cannot enforce the source's.
	ErrAccessLists = errors.New("access lists would be lost")
	// ErrHandedOver means that another root has taken this one's place, or may have.
	ErrHandedOver = errors.New("the root may not be opened on its own")
	// ErrOffset means that [Options.NoOffset] rules out raising the tokens.
	ErrOffset = errors.New("the destination's tokens need an offset")
)

// Options may be zero.
type Options struct {
	// DropACLs leaves every copy open to all.
	DropACLs bool
	// NoOffset refuses to raise tokens on ZooKeeper by an offset, which Paddock's
	// first release ignores.
	NoOffset bool
	// Progress is told the present step, and how many nodes that has dealt with.
	Progress func(step string, nodes int)
}

// A Report describes a finished move.
type Report struct {
	// Nodes counts the source's, with the root.
	Nodes int
	// Floor is at or above every token and version that the source gave, and
	// below all that the destination gives.
	Floor int64
	// Repeated means that an earlier call had finished the move, and this one did nothing.
	Repeated bool
}

// Move closes from, copies it to to, verifies the copy and opens that. If it refuses,
// from is open. If ctx ends or the servers are lost, both may stay closed until Move
// is called again, or [Reopen].
func Move(ctx context.Context, from, to Root, o Options) (report Report, err error) {
	err = withLocks(ctx, o, []Root{from, to}, func(sides []*side) error {
		m := &mover{from: sides[0], to: sides[1], Options: o}
		report, err = m.run(ctx)
		return err
	})
	return report, err
}

type mover struct {
	from, to *side
	Options
}

func (m *mover) run(ctx context.Context) (Report, error) {
	from, to := m.from, m.to
	switch {
	case from.State == copying || from.State == copied:
		return Report{}, fmt.Errorf("%s is the destination of an unfinished move from %q", from.name, from.Peer)
	case from.State == moved && from.Peer != to.name:
		return Report{}, fmt.Errorf("%s has already been moved to %q", from.name, from.Peer)
	case from.State == moved && from.Nodes == 0:
		return Report{}, fmt.Errorf("%s was closed when %s was reopened, and nothing is copied back: reopen it, and move it to an empty root", from.name, to.name)
	case from.State != moved:
		if err := m.prepare(ctx); err != nil {
			if from.State != unmarked && !interrupted(ctx, err) {
				err = errors.Join(err, from.release(ctx))
			}
			return Report{}, err
		}
		if err := from.mark(ctx, record{State: moved, Peer: to.name, Floor: from.Floor, Nodes: from.Nodes}); err != nil {
			return Report{}, err
		}
	}
	repeated := to.State == unmarked
	if !repeated {
		if to.State == copied && to.Peer != from.name {
			return Report{}, fmt.Errorf("%s is a copy of %q: name the source that way", to.name, to.Peer)
		} else if to.State != copied {
			return Report{}, fmt.Errorf("%s was moved to %s, which has since been closed: reopen one of them", from.name, to.name)
		}
		if err := to.finish(ctx); err != nil {
			return Report{}, err
		}
	}
	return Report{Nodes: from.Nodes, Floor: from.Floor, Repeated: repeated}, nil
}

// prepare does all that comes before the hand-over.
func (m *mover) prepare(ctx context.Context) error {
	from, to := m.from, m.to
	// Most refusals come here, before any client has been disturbed.
	if err := to.checkVacant(ctx, from.name); err != nil {
		return err
	}
	if err := m.survey(ctx); err != nil {
		return err
	}
	if err := to.claim(ctx, from.name); err != nil {
		return err
	}
	if err := from.retire(ctx, to.name); err != nil {
		return err
	}
	if err := to.raiseEmpty(ctx, from.Floor); err != nil {
		return err
	}
	if err := m.copy(ctx); err != nil {
		return err
	}
	if err := m.verify(ctx); err != nil {
		return err
	}
	return to.mark(ctx, record{State: copied, Peer: from.name, Floor: from.Floor})
}

// Reopen opens a root that a move has closed. peer is the move's other root, or nil.
//
// Once a source has handed over, peer must be given. That is closed first, unless it is in
// use, and root's tokens are raised above its own. What was written there stays there.
//
// Of a destination that was never handed over it leaves nothing. If the copy is whole,
// only peer can show that, so it must be given.
func Reopen(ctx context.Context, root Root, peer *Root, o Options) error {
	roots := []Root{root}
	if peer != nil {
		roots = append(roots, *peer)
	}
	return withLocks(ctx, o, roots, func(sides []*side) error {
		s, named := sides[0], peer != nil && peer.name == sides[0].Peer
		var err error
		switch {
		case s.State == unmarked:
			_, err = s.do(ctx, []coord.Op{coord.GetACLOp(s.path)}) // A mistyped root is not "open".
		case s.State == copied && !named:
			err = fmt.Errorf("%w: it is a copy of %q, which must be named to show that it has not handed over", ErrHandedOver, s.Peer)
		case s.State == copied && sides[1].State == moved && (sides[1].Peer == s.name || sides[1].Floor == s.Floor):
			// The floor tells the move apart even if this root goes by another name now.
			err = fmt.Errorf("%w: %q has handed over to %q, and running that move again will open that", ErrHandedOver, s.Peer, sides[1].Peer)
		case s.State == copied, s.State == copying:
			err = s.discardCopy(ctx, s.Peer)
		case s.State == moved && !named:
			err = fmt.Errorf("%w: it was moved to %q, which must be named so that it can be closed", ErrHandedOver, s.Peer)
		case s.State == moved:
			err = s.takeBack(ctx, sides[1])
		}
		if err != nil {
			return err
		}
		return s.release(ctx)
	})
}

func (s *side) takeBack(ctx context.Context, successor *side) error {
	switch successor.State {
	case moved, copying:
		if successor.Peer != s.name || successor.State == copying {
			return fmt.Errorf("%w: %s has since been part of a move with %q", ErrHandedOver, successor.name, successor.Peer)
		}
	default:
		if err := successor.checkIdle(ctx); err != nil && successor.State == unmarked {
			return err
		}
		if err := successor.retire(ctx, s.name); err != nil {
			if !interrupted(ctx, err) {
				err = errors.Join(err, successor.release(ctx))
			}
			return err
		}
		if err := successor.mark(ctx, record{State: moved, Peer: s.name, Floor: successor.Floor}); err != nil {
			return err
		}
	}
	return s.raise(ctx, successor.Floor)
}

// ForceOpen opens a root as it is, whatever has taken its place. It is for when that
// is gone for good, and leaves the tokens to [Raise].
func ForceOpen(ctx context.Context, root Root, o Options) error {
	return withLocks(ctx, o, []Root{root}, func(sides []*side) error { return sides[0].release(ctx) })
}

// Raise puts every token and version of a root above floor. It refuses while the root
// is in use, since a holder knows its node by a zxid. It creates a root that is missing.
func Raise(ctx context.Context, root Root, floor int64, o Options) error {
	return withLocks(ctx, o, []Root{root}, func(sides []*side) error {
		s := sides[0]
		if s.State != unmarked && s.Peer != "" {
			return fmt.Errorf("%s is closed for a move with %q: finish that, or reopen it", s.name, s.Peer)
		}
		err := s.createRoot(ctx)
		if err == nil {
			err = s.checkIdle(ctx)
		}
		if err == nil && s.gate == nil { // etcd ends the sessions instead.
			if err = s.mark(ctx, record{State: closing}); err == nil {
				err = s.stopLeases(ctx)
			}
		}
		if err == nil {
			err = s.raise(ctx, floor)
		}
		if s.State != unmarked && !interrupted(ctx, err) {
			err = errors.Join(err, s.release(ctx))
		}
		return err
	})
}
