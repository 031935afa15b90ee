package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/coreos/go-semver/semver"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

// Oldest is the first release of etcd that is accepted. In older ones a leader that had
// been stuck on its disk revoked live leases after it was replaced, and a quiet
// watch was told of no progress.
const Oldest = "3.5.13"

// Accepts reports whether a version of etcd is [Oldest] or later.
func Accepts(version string) bool {
	v, err := semver.NewVersion(version)
	return err == nil && !v.LessThan(*semver.New(Oldest))
}

// A session is a lease, as one connection holds it.
type session struct {
	kv     pb.KVClient
	keys   layout.Keys
	id     int64
	exempt bool
	// epoch is the value of the session's key, which every transaction compares.
	// So once the next connection has changed it, no write of this one can commit.
	epoch  []byte
	origin origin

	// unclaimed means that the key could only be deleted, for want of space.
	unclaimed atomic.Bool
	// full means that etcd was last known to refuse puts.
	full atomic.Bool
}

// An origin is what a session's zxids are counted from.
type origin struct{ created, zxidOffset int64 }

func (c *conn) handshake(h driver.Handshake) error {
	b, cc := c.backend, c.etcd.ActiveConnection()
	// A member without a leader then says so, and ends the streams.
	ctx := clientv3.WithRequireLeader(c.ctx)
	if err := checkVersion(ctx, pb.NewMaintenanceClient(cc)); err != nil {
		return err
	}
	s := &session{kv: pb.NewKVClient(cc), keys: b.keys, id: h.SessionID, exempt: b.settings.Exempt, epoch: fmt.Appendf(nil, "%016x", c.epoch)}
	c.store = &store{session: s}
	if s.id != 0 {
		s.origin = b.current.Load().origin
	}
	if err := c.store.openRoot(ctx); err != nil {
		return err
	}
	if s.id == 0 {
		granted, err := pb.NewLeaseClient(cc).LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64((h.Timeout + time.Second - 1) / time.Second)})
		if err != nil {
			return err
		}
		s.id = granted.ID
	}
	err := s.claim(ctx)
	if errors.Is(err, errFull) {
		err = s.unclaim(ctx)
	}
	if err != nil {
		return err
	}
	if _, err := c.renew(); err != nil {
		return err
	}
	// Last, since each new stream takes a new auth token, and only the newest is kept fresh by use.
	if c.watches, err = c.openWatches(ctx); err != nil {
		return err
	}
	if c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	c.store.watches = c.watches
	b.current.Store(s)
	b.servers.Reached()
	if o := b.settings.Observer; o != nil {
		o.Granted(s.id)
	}
	c.link.Connected(s.id, c.timeout)
	if b.settings.Upkeep > 0 {
		b.tasks.Go(func() { c.upkeep(&store{session: s}, h.SessionID == 0) })
	}
	return nil
}

func checkVersion(ctx context.Context, member pb.MaintenanceClient) error {
	status, err := member.Status(ctx, &pb.StatusRequest{})
	if is(err, rpctypes.ErrPermissionDenied) {
		return nil // Only releases after the oldest keep this for administrators.
	}
	if err != nil {
		return err
	}
	if !Accepts(status.Version) {
		return fmt.Errorf("%w: etcd %q can revoke a live lease; Paddock needs %v or later", errors.ErrUnsupported, status.Version, Oldest)
	}
	return nil
}

// claim takes the session over from its earlier connections. The attempt of one
// that arrives late changes nothing.
func (s *session) claim(ctx context.Context) error {
	err := s.unlessOvertaken(ctx, put(s.keys.Session(s.id), s.epoch, s.id))
	switch {
	case is(err, rpctypes.ErrLeaseNotFound):
		return coord.ErrSessionExpired
	case is(err, rpctypes.ErrNoSpace):
		return errFull
	case err == nil:
		s.unclaimed.Store(false)
	}
	return err
}

// unclaim shuts out earlier connections where etcd has no room for a put, so
// that the session and its leases outlast a reconnect there too.
func (s *session) unclaim(ctx context.Context) error {
	s.unclaimed.Store(true)
	s.full.Store(true)
	return s.unlessOvertaken(ctx, remove(s.keys.Session(s.id)))
}

func (s *session) unlessOvertaken(ctx context.Context, op *pb.RequestOp) error {
	r, err := s.kv.Txn(ctx, &pb.TxnRequest{
		Compare: []*pb.Compare{compareValue(s.keys.Session(s.id), pb.Compare_GREATER, s.epoch)},
		Failure: []*pb.RequestOp{op},
	})
	if err == nil && r.Succeeded {
		return errFenced
	}
	return err
}

// renew restarts the lease's time, and returns the latest revision.
//
// A leader answers a keep-alive without asking its quorum, and its successor
// counts from its own election. So a keep-alive counts only if a linearizable
// read then shows that the term which began before it still lasts.
func (c *conn) renew() (revision int64, err error) {
	for {
		term := c.store.term
		if err := c.touch(); err != nil {
			return 0, err
		}
		r, err := c.store.read(c.ctx, getLatest(c.store.keys.Meta()))
		if err != nil {
			return 0, err
		}
		if r.Header.RaftTerm == term {
			return r.Header.Revision, nil
		}
	}
}

// touch restarts the lease's time on whichever member believes that it leads.
func (c *conn) touch() error {
	ttl, err := c.sendKeepAlive()
	if err != nil && c.ctx.Err() == nil {
		c.keepAlive = nil // A stream keeps the auth token that it began with.
		ttl, err = c.sendKeepAlive()
	}
	if err != nil {
		return err
	}
	if ttl <= 0 {
		return coord.ErrSessionExpired
	}
	c.touchedAt, c.timeout = time.Now(), time.Duration(ttl)*time.Second
	return nil
}

func (c *conn) sendKeepAlive() (ttl int64, err error) {
	if c.keepAlive == nil {
		if c.keepAlive, err = pb.NewLeaseClient(c.etcd.ActiveConnection()).LeaseKeepAlive(clientv3.WithRequireLeader(c.ctx)); err != nil {
			return 0, err
		}
	}
	_ = c.keepAlive.Send(&pb.LeaseKeepAliveRequest{ID: c.store.id}) // Recv has the cause.
	r, err := c.keepAlive.Recv()
	return r.GetTTL(), err
}

func (c *conn) answerRenewal(op *coord.Op) (answers, error) {
	revision, err := c.renew()
	return answers{results: []coord.Result{{Results: make([]coord.Result, len(op.Ops))}}, revision: revision, shown: revision}, err
}

func (c *conn) endSession() error {
	if _, err := pb.NewLeaseClient(c.etcd.ActiveConnection()).LeaseRevoke(c.ctx, &pb.LeaseRevokeRequest{ID: c.store.id}); err != nil {
		return err
	}
	if o := c.backend.settings.Observer; o != nil {
		o.Ended(c.store.id)
	}
	return errHungUp
}
