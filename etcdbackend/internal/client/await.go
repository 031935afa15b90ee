package client

import (
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

// polls is how often a key that cannot be watched is read during one wait.
const polls = 25

// An awaited is the key that a write waits for.
type awaited struct {
	key     string
	changed bool
	// refused means that etcd would not watch it, as with an expired auth token.
	// A reconnect would mend that, but leave the write's outcome unknown.
	refused bool
}

// awaitChange reports whether a key is put or deleted within the limit.
func (s *store) awaitChange(ctx context.Context, kv *mvccpb.KeyValue, limit time.Duration) (bool, error) {
	end, w := time.Now().Add(limit), s.watches
	if w != nil {
		w.awaited = &awaited{key: string(kv.Key)}
		w.acquire(span{key: w.awaited.key})
		defer func() {
			w.drop(span{key: w.awaited.key})
			w.awaited = nil
		}()
		if err := w.prepare(nil); err != nil {
			return false, err
		}
	}
	for {
		r, err := s.try(ctx, []*pb.Compare{stillAs(kv)}, nil, nil)
		switch {
		case err != nil:
			return false, err
		case !r.Succeeded || time.Now().After(end):
			return !r.Succeeded, nil
		case w == nil:
			pause(ctx, limit/polls)
			continue
		case w.awaited.refused:
			err = w.idle(time.Now().Add(limit / polls))
		default:
			err = w.idle(end)
		}
		if err != nil || w.awaited.changed {
			return w.awaited.changed, err
		}
	}
}

// idle takes responses until the awaited key changes, or the time has come.
func (w *watches) idle(until time.Time) error {
	for !w.awaited.changed && time.Now().Before(until) {
		if err := w.conn.stayAlive(); err != nil {
			return err
		}
		if _, err := w.receive(time.After(min(time.Until(until), w.conn.timeout/16))); err != nil {
			return err
		}
	}
	return nil
}

// stayAlive keeps the session and the connection while the driver's renewal is
// queued behind a write that waits. It vouches for no lease.
func (c *conn) stayAlive() error {
	if time.Since(c.touchedAt) < c.timeout/8 {
		return nil
	}
	if err := c.touch(); err != nil {
		return err
	}
	c.link.Heard()
	return nil
}
