package move

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"

	"github.com/paddock/paddock/coord"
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
	// marker is a child of the root. On etcd, which has nothing outside the tree, it is
	// the record. On ZooKeeper it is an anchor: see [side.anchor].
	marker     = ".paddock-move"
	lockSuffix = "=lock"
)

func (r Root) recordPath() string {
	if r.gate != nil {
		return r.markerPath()
	}
	return recordsDir + "/" + url.QueryEscape(r.path)
}

func (r Root) lockPath() string { return r.recordPath() + lockSuffix }

func (r Root) markerPath() string { return path.Join(r.path, marker) }

// reserved reports whether a child of the root is no part of the tree.
func (r Root) reserved(name string) bool {
	if r.gate != nil {
		return name == marker || name == marker+lockSuffix
	}
	return name == marker || r.path == "/" && name == "zookeeper"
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
	Nodes  int    `json:"nodes,omitempty"` // 0 if it was Reopen that handed over
}

// A side is a root whose lock is held. Every request goes through the lock's session, so
// nothing that a dead or stalled run sent can apply once another run has the lock.
type side struct {
	Root
	record
	session coord.Session
	holder  string // what the lock holds, which no other call's does
	options Options
	hasData bool // an inspection has found some
}

// interrupted tells a failure after which nothing is known from a refusal.
func interrupted(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, coord.ErrUnknownOutcome) || errors.Is(err, coord.ErrSessionExpired))
}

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
