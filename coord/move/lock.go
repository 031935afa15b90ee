package move

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/offsets"
)

// withLocks calls work with the roots locked, and starts over if it is interrupted.
func withLocks(ctx context.Context, o Options, roots []Root, work func([]*side) error) (err error) {
	const attempts = 20
	if o.Progress == nil {
		o.Progress = func(string, int) {}
	}
	sides := make([]*side, len(roots))
	for i, root := range roots {
		if err := coord.ValidatePath(root.path); err != nil {
			return err
		} else if root.gate == nil && offsets.Within(root.path, "/zookeeper") {
			return fmt.Errorf("%w: /zookeeper belongs to the servers", coord.ErrInvalid)
		}
		sides[i] = &side{Root: root, options: o}
	}
	defer func() {
		for _, s := range sides {
			s.unlock(ctx)
		}
	}()
	for range attempts {
		if err = lockAll(ctx, sides); err == nil {
			err = work(sides)
		}
		if !interrupted(ctx, err) || ctx.Err() != nil {
			break
		}
	}
	return err
}

func lockAll(ctx context.Context, sides []*side) error {
	other := ""
	for _, s := range sides {
		session, err := s.client.Session(ctx)
		if err == nil {
			s.session = session
			err = s.lock(ctx, other)
		}
		if err == nil {
			err = s.checkOverlap(ctx)
		}
		if err == nil {
			err = s.load(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		other = s.holder
	}
	return nil
}

// lock ends with a write, so later reads are not stale. other is the other side's holder.
func (s *side) lock(ctx context.Context, other string) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.holder == "" {
		id, err := s.session.NewID(ctx)
		if err != nil {
			return err
		}
		s.holder = id + " " + s.name
	}
	for err == nil {
		_, err = s.session.Create(ctx, s.lockPath(), []byte(s.holder), coord.Ephemeral)
		if errors.Is(err, coord.ErrNoNode) {
			_, err = s.session.Create(ctx, path.Dir(s.lockPath()), nil, coord.Container)
			err = ignore(err, coord.ErrNodeExists)
			continue
		} else if !errors.Is(err, coord.ErrNodeExists) {
			break
		}
		r := s.session.Batch(ctx, coord.GetOp(s.lockPath()).Watched())[0]
		switch err = ignore(r.Err, coord.ErrNoNode); {
		case r.Err != nil:
		case s.owns(r):
			return nil
		case other != "" && string(r.Data) == other:
			return fmt.Errorf("%w: both sides are the same root", coord.ErrInvalid)
		case string(r.Data) == s.holder:
			s.options.Progress("waiting for this run's last session to expire", 0)
			<-r.Watch
		default:
			s.options.Progress("waiting for another run to end, or its session to expire", 0)
			<-r.Watch
		}
	}
	return err
}

func (s *side) owns(lock coord.Result) bool {
	return lock.Err == nil && string(lock.Data) == s.holder && lock.Stat.EphemeralOwner == s.session.ID()
}

// unlock waits a second, and then goes on in the background for as long as the session lasts.
func (s *side) unlock(ctx context.Context) {
	if s.session == nil {
		return
	}
	ctx, done := context.WithoutCancel(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for s.owns(s.session.Batch(ctx, coord.GetOp(s.lockPath()))[0]) {
			if err := s.session.Delete(ctx, s.lockPath(), coord.AnyVersion); !errors.Is(err, coord.ErrUnknownOutcome) {
				return
			}
		}
	}()
	select {
	case <-done:
	case <-time.After(time.Second):
	}
}

// checkOverlap keeps the opening of one root from opening another.
func (s *side) checkOverlap(ctx context.Context) error {
	if s.gate != nil {
		return nil
	}
	names, _, err := s.session.Children(ctx, recordsDir)
	for _, name := range names {
		other, _ := url.QueryUnescape(strings.TrimSuffix(name, lockSuffix))
		if other != s.path && overlap(other, s.path) {
			return fmt.Errorf("%w: it overlaps %q, which is part of a move", coord.ErrInvalid, other)
		}
	}
	return err
}

func overlap(a, b string) bool { return offsets.Within(a, b) || offsets.Within(b, a) }
