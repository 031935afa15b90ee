package recipes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/branch"
)

var errLeft = errors.New("the member has left")

// A Membership is one member's place in a [Group]. Until it ends, it registers
// again whenever its session expires or its node is deleted.
type Membership struct {
	client  coord.Coordinator
	path    string
	ctx     context.Context
	cancel  context.CancelCauseFunc
	updates chan memberUpdate
	done    chan struct{}
	err     error // of leaving; read it after done

	// The rest belongs to Join, and then to the goroutine that runs keep.
	data    []byte
	session coord.Session // on which the node was last created
	czxid   int64         // of the node, once it has been read
	// created says, until the next read, whether the last create can have made
	// a node that holds the given data.
	created func(data []byte) bool
}

type memberUpdate struct {
	data   []byte
	result chan error
}

// Join adds a member, whose id becomes its node's name. If the id is in use, as
// it is for a while after a crash and restart, Join waits for it: it never
// evicts anybody. ctx bounds only the joining. The caller must Leave.
func (g *Group) Join(ctx context.Context, id string, data []byte) (*Membership, error) {
	m := &Membership{
		client: g.client, path: join(g.path, id), data: stored(data),
		updates: make(chan memberUpdate), done: make(chan struct{}),
	}
	err := cmp.Or(coord.ValidatePath(g.path), validateName("id", id))
	if err == nil {
		err = m.publish(ctx, m.data, false)
	}
	if err != nil {
		_ = cleanUp(ctx, m.withdraw) // If this fails, the node goes with its session.
		return nil, failed("join group", g.path, withoutDoubt(ctx, err))
	}
	m.ctx, m.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	go m.keep()
	return m, nil
}

// Context ends when the membership does: at Leave, or with the error that keeps
// it from registering again, such as [coord.ErrClosed], as its cause. An expired
// session does not end it.
func (m *Membership) Context() context.Context { return m.ctx }

// Update replaces the member's data, for this and every later session. After
// [coord.ErrUnknownOutcome] the new data may still appear; after any other
// error the old data stays.
func (m *Membership) Update(ctx context.Context, data []byte) error {
	update := memberUpdate{stored(data), make(chan error, 1)}
	for ctx.Err() == nil && m.ctx.Err() == nil {
		select {
		case m.updates <- update:
			return failed("update member", m.path, m.await(ctx, update))
		case <-ctx.Done():
		case <-m.ctx.Done():
		}
	}
	if err := contextError(ctx, m.client.Session); err != nil {
		return failed("update member", m.path, err)
	}
	return failed("update member", m.path, context.Cause(m.ctx))
}

func (m *Membership) await(ctx context.Context, u memberUpdate) error {
	select {
	case err := <-u.result:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-u.result:
		return err
	default:
		return unknownBecause(contextError(ctx, m.client.Session))
	}
}

// Leave removes the member. It may be called again. If ctx ends first, the
// removal goes on after Leave has returned.
func (m *Membership) Leave(ctx context.Context) error {
	m.cancel(errLeft)
	if !awaitWithGrace(ctx, m.done, cleanUpGrace) {
		return failed("leave group", m.path, contextError(ctx, m.client.Session))
	}
	return failed("leave group", m.path, m.err)
}

// keep is the only writer of the node, so no update can race with registering
// again or with leaving.
func (m *Membership) keep() {
	defer close(m.done)
	for m.ctx.Err() == nil {
		if err := m.standBy(); err != nil {
			m.cancel(err)
		}
	}
	m.err = m.withdraw(context.WithoutCancel(m.ctx))
}

// standBy sees that the node is there, then handles what happens next.
func (m *Membership) standBy() error {
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	watch, err := m.register(ctx, m.data, false)
	if err != nil || len(watch) > 0 {
		return err
	}
	select {
	case <-watch:
	case update := <-m.updates:
		if err = m.publish(ctx, update.data, true); err == nil {
			m.data = update.data
		} else if m.ctx.Err() != nil {
			err = unknownBecause(context.Cause(m.ctx))
		}
		update.result <- err
	}
	return nil
}

func (m *Membership) publish(ctx context.Context, data []byte, overwrite bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err := m.register(ctx, data, overwrite)
	return err
}

// register returns a watch on the node, once a read has shown that it is this
// membership's and, with overwrite, that it holds data.
func (m *Membership) register(ctx context.Context, data []byte, overwrite bool) (<-chan coord.Event, error) {
	return onSession(ctx, m.client, func(s coord.Session) (<-chan coord.Event, error) {
		for {
			found, stat, watch, err := s.GetW(ctx, m.path)
			if ignore(err, coord.ErrNoNode) != nil {
				return nil, err
			}
			switch ours := m.recognize(s, found, stat); {
			case err != nil:
				err = m.create(ctx, s, data)
			case !ours:
				branch.Reached(ctx, "a member waits for its id")
				err = awaitVacancy(ctx, m.path, stat, watch)
			case overwrite && !bytes.Equal(found, data):
				_, err = s.Multi(ctx, setAt(m.path, data, stat.Version)...)
				err = ignore(ignore(err, coord.ErrBadVersion), coord.ErrNoNode)
			default:
				return watch, nil
			}
			if err != nil && !replyLost(ctx, err) {
				return nil, err
			} else if err != nil {
				branch.Reached(ctx, "a member's lost write is looked into")
			}
		}
	})
}

func (m *Membership) create(ctx context.Context, s coord.Session, data []byte) error {
	if m.session != nil && m.session.ID() != s.ID() {
		branch.Reached(ctx, "a member registers in a new session")
	}
	_, err := s.Create(ctx, m.path, data, coord.Ephemeral)
	switch {
	case err == nil || errors.Is(err, coord.ErrUnknownOutcome):
		m.session, m.czxid = s, 0
		m.created = func(found []byte) bool { return err == nil || bytes.Equal(found, data) }
	case errors.Is(err, coord.ErrNoNode):
		return makeDir(ctx, s, parentOf(m.path), coord.Container)
	}
	return ignore(err, coord.ErrNodeExists)
}

// recognize reports whether a read on s found this membership's own node. The
// owner is not enough: another membership on the same session may have the id.
func (m *Membership) recognize(s coord.Session, data []byte, stat coord.Stat) bool {
	created := m.created
	m.created = nil
	if stat.EphemeralOwner != s.ID() {
		return false
	}
	if created != nil && m.session.ID() == s.ID() && created(data) {
		m.czxid = stat.Czxid
	}
	return stat.Czxid == m.czxid
}

// awaitVacancy also waits out this membership's own node from an earlier
// session: a delete could hit a successor's node instead.
func awaitVacancy(ctx context.Context, path string, stat coord.Stat, watch <-chan coord.Event) error {
	if !isMember(stat) {
		return fmt.Errorf("%q is not a member's node, and will not go by itself: %w", path, coord.ErrNodeExists)
	}
	<-watch
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("the id %q is in use by session %#x: %w", baseOf(path), uint64(stat.EphemeralOwner), err)
	}
	return nil
}

// withdraw deletes the node. It reads before every try, because after a lost
// reply the name may already be a successor's.
func (m *Membership) withdraw(ctx context.Context) error {
	for s := m.session; s != nil && s.Err() == nil; {
		data, stat, err := s.Get(ctx, m.path)
		if err == nil && m.recognize(s, data, stat) {
			err = s.Delete(ctx, m.path, coord.AnyVersion)
		}
		if !replyLost(ctx, err) && s.Err() == nil {
			return ignore(err, coord.ErrNoNode)
		}
		branch.Reached(ctx, "a lost leave is looked into")
	}
	return nil
}
