package client

import (
	"context"
	"errors"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
	"github.com/paddock/paddock/internal/renewal"
)

// A conn is one TCP connection to one member.
type conn struct {
	backend *Backend
	link    *driver.Link
	epoch   uint64
	ctx     context.Context // ends with the connection
	fail    context.CancelCauseFunc
	queue   *mailbox[*coord.Op] // nil ends the session

	// The rest belongs to run's goroutine.
	etcd      *clientv3.Client
	store     *store
	keepAlive pb.Lease_LeaseKeepAliveClient
	touchedAt time.Time     // of the last keep-alive
	timeout   time.Duration // that it granted
	watches   *watches
}

func (c *conn) Send(op *coord.Op) { c.queue.put(op) }

func (c *conn) EndSession() { c.Send(nil) }

func (c *conn) Close() { c.fail(errHungUp) }

func (c *conn) run(h driver.Handshake) {
	err := c.open(h.Address)
	if err == nil {
		defer func() { _ = c.etcd.Close() }()
		err = c.handshake(h)
	}
	if errors.Is(err, coord.ErrSessionExpired) {
		c.link.Expired()
		return
	}
	if err == nil {
		err = c.serve()
	}
	c.fail(asDenial(err)) // An earlier cause stands: it is why a call was cancelled.
	c.link.Lost(context.Cause(c.ctx))
}

func (c *conn) serve() error {
	var waiting []*coord.Op
	for {
		if err := c.watches.deliverNews(); err != nil {
			return err
		}
		if waiting = append(waiting, c.queue.take()...); len(waiting) > 0 {
			n, err := c.round(waiting)
			if err != nil {
				return err
			}
			clear(waiting[:n])
			waiting = waiting[n:]
			continue
		}
		var err error
		select {
		case <-c.queue.filled:
		case r := <-c.watches.responses:
			err = c.watches.absorb(r)
		case <-c.ctx.Done():
			err = c.ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

// round answers the first requests, and returns how many.
func (c *conn) round(ops []*coord.Op) (int, error) {
	first, observer := ops[0], c.backend.settings.Observer
	switch {
	case first == nil:
		return 0, c.endSession()
	case first.Kind == coord.OpWatch && !first.Watch:
		c.watches.disarm(first.Path)
		c.link.Replied(&coord.Result{})
		return 1, nil
	}
	var loseReply func()
	if observer != nil && observer.Aiming() {
		ops, loseReply = ops[:1], observer.Request(first)
	}
	writes := leading(ops, func(op *coord.Op) bool { return op.Kind.IsWrite() && !renewal.Is(op) })
	reads := leading(ops[len(writes):], func(op *coord.Op) bool {
		return !op.Kind.IsWrite() && !renewal.Is(op) && (op.Kind != coord.OpWatch || op.Watch)
	})
	reads = reads[:min(len(reads), sharedReads)]

	// A watch that starts in the past is served 100 ms late, so it is made before its read.
	defer c.watches.release(reads)
	if err := c.watches.prepare(reads); err != nil {
		return 0, err
	}
	var a answers
	var err error
	if len(writes)+len(reads) == 0 {
		a, err = c.answerRenewal(first)
	} else {
		a, err = c.store.do(c.ctx, writes, reads)
	}
	if err != nil {
		return 0, err
	}
	if loseReply != nil {
		loseReply()
		return 0, errHungUp
	}
	return len(a.results), c.reply(ops, a)
}

// reply puts the answers among the events, in the order of their revisions.
func (c *conn) reply(ops []*coord.Op, a answers) error {
	if err := c.watches.deliverThrough(a.shown, a.revision); err != nil {
		return err
	}
	if a.revision > 0 {
		c.link.Applied(layout.Zxid(a.revision, 0) + c.store.meta.ZxidOffset)
	}
	for i := range a.results {
		op, r := ops[i], &a.results[i]
		if op.Watch && (r.Err == nil || (op.Kind == coord.OpExists && errors.Is(r.Err, coord.ErrNoNode))) {
			c.watches.arm(op, a.revision)
		}
		c.link.Replied(r)
	}
	return nil
}

func leading(ops []*coord.Op, belongs func(*coord.Op) bool) []*coord.Op {
	if i := slices.IndexFunc(ops, func(op *coord.Op) bool { return op == nil || !belongs(op) }); i >= 0 {
		return ops[:i]
	}
	return ops
}
