package move

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/offsets"
)

// A Root is a tree, and a client to work on it with.
type Root struct {
	name   string
	client coord.Coordinator
	path   string
	key    coord.ACL
	gate   Gated // nil on ZooKeeper
}

// ZooKeeper returns the tree at path, on ZooKeeper or the simulator. The name is stored in the
// other root's record, so keep to one. c has no namespace. key is an entry that matches c and
// no other client, such as the digest of a random password: it lets c fill a closed destination.
func ZooKeeper(name string, c coord.Coordinator, path string, key coord.ACL) Root {
	key.Perms = coord.PermAll | keyEntry
	return Root{name: name, client: c, path: path, key: key}
}

// A Gated client can close its whole tree to all but itself. etcdbackend.Root is one.
type Gated interface {
	coord.Coordinator
	SetClosed(ctx context.Context, closed bool) error
	RaiseZxids(ctx context.Context, floor int64) error
}

// Etcd returns the whole tree of c. The name is as for [ZooKeeper].
func Etcd(name string, c Gated) Root { return Root{name: name, client: c, path: "/", gate: c} }

const (
	// recordsDir holds the records and locks of ZooKeeper's roots.
	recordsDir = "/zookeeper/paddock-moves"
	// gatedRecord is in the tree, since on etcd there is nothing outside it.
	gatedRecord = "/.paddock-move"
	lockSuffix  = "=lock"
)

func (r Root) recordPath() string {
	if r.gate != nil {
		return gatedRecord
	}
	return recordsDir + "/" + url.QueryEscape(r.path)
}

func (r Root) lockPath() string { return r.recordPath() + lockSuffix }

// reserved reports whether a node is no part of the tree.
func (r Root) reserved(path string) bool {
	if r.gate != nil {
		return path == r.recordPath() || path == r.lockPath()
	}
	return path == "/zookeeper"
}

// A state says what may be assumed of a root.
type state string

const (
	unmarked state = ""
	closing  state = "closing" // any part may be open
	closed   state = "closed"  // a source that has given no token above Floor
	moved    state = "moved"   // and whose Peer has taken over
	copying  state = "copying" // a closed destination, which holds only copies
	copied   state = "copied"  // and all of them; it is opened once its Peer has moved
)

// A record is stored as JSON.
type record struct {
	Format int    `json:"format"`
	State  state  `json:"state"`
	Peer   string `json:"peer,omitempty"`
	Floor  int64  `json:"floor,omitempty"`
	Nodes  int    `json:"nodes,omitempty"`
}

// A side is a root whose lock is held. Every request goes through the lock's session, so
// nothing that a dead or stalled run sent can apply once another run has the lock.
type side struct {
	Root
	record
	session coord.Session
	options Options
}

// interrupted tells a failure after which nothing is known from a refusal.
func interrupted(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, coord.ErrUnknownOutcome) || errors.Is(err, coord.ErrSessionExpired))
}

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

func lockAll(ctx context.Context, sides []*side) (err error) {
	var first string // what the first side's lock holds
	for _, s := range sides {
		if s.session, err = s.client.Session(ctx); err != nil {
			return err
		}
		if first, err = s.lock(ctx, first); err == nil {
			err = s.checkOverlap(ctx)
		}
		if err == nil {
			err = s.load(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

// lock returns what the lock holds. It ends with a write, so later reads are not stale.
func (s *side) lock(ctx context.Context, other string) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	id, err := s.session.NewID(ctx)
	for err == nil {
		_, err = s.session.Create(ctx, s.lockPath(), []byte(id+" "+s.name), coord.Ephemeral)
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
		case other != "" && string(r.Data) == other:
			return "", fmt.Errorf("%w: both sides are the same root", coord.ErrInvalid)
		case r.Stat.EphemeralOwner == s.session.ID():
			return string(r.Data), nil
		default:
			s.options.Progress("waiting for another run to end, or its session to expire", 0)
			<-r.Watch
		}
	}
	return id + " " + s.name, err
}

func (s *side) unlock(ctx context.Context) {
	if s.session == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// Failing this, the lock goes with the session.
	if _, stat, err := s.session.Get(ctx, s.lockPath()); err == nil && stat.EphemeralOwner == s.session.ID() {
		_ = s.session.Delete(ctx, s.lockPath(), coord.AnyVersion)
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

func (s *side) load(ctx context.Context) error {
	s.record = record{}
	data, _, err := s.session.Get(ctx, s.recordPath())
	if err != nil {
		return ignore(err, coord.ErrNoNode)
	}
	if json.Unmarshal(data, &s.record) != nil || s.Format != 1 {
		return fmt.Errorf("%w: %s is not a record that this release can read", errors.ErrUnsupported, s.recordPath())
	}
	return nil
}

func (r record) encode() []byte {
	r.Format = 1
	data, _ := json.Marshal(r) // Strings and numbers always encode.
	return data
}

func (s *side) mark(ctx context.Context, r record) error {
	op := coord.SetOp(s.recordPath(), r.encode(), coord.AnyVersion)
	if s.State == unmarked {
		op = coord.CreateOp(s.recordPath(), r.encode())
	}
	_, err := s.do(ctx, []coord.Op{op})
	if err == nil {
		s.record = r
	}
	return err
}

// do sends a batch, and fails on any error but those to be borne.
func (s *side) do(ctx context.Context, ops []coord.Op, borne ...error) ([]coord.Result, error) {
	results := s.session.Batch(ctx, ops...)
	var first error
	for _, r := range results {
		// An interruption explains the refusals around it.
		if err := ignore(r.Err, borne...); interrupted(ctx, err) {
			first = err
			break
		} else if first == nil {
			first = err
		}
	}
	if first != nil {
		return nil, fmt.Errorf("%s: %w", s.name, first)
	}
	return results, nil
}

func ignore(err error, borne ...error) error {
	for _, target := range borne {
		if errors.Is(err, target) && !errors.Is(err, coord.ErrUnknownOutcome) {
			return nil
		}
	}
	return err
}
