package client

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

// UpdateMeta has change edit the root's meta key, and returns what it then holds.
// change is given the lowest zxid of the root, and must leave alone what it has
// already edited: it is called again after a lost reply. c is this backend's client.
func (b *Backend) UpdateMeta(ctx context.Context, c coord.Coordinator, change func(m *layout.Meta, lowest int64)) (layout.Meta, error) {
	for {
		// This waits for a connection, whose session is one that agrees with the key.
		if err := c.Sync(ctx); err != nil {
			return layout.Meta{}, err
		}
		s := &store{session: b.current.Load()}
		_, err := s.read(ctx, getLatest(s.keys.Meta()))
		if err == nil {
			next := s.meta
			if change(&next, layout.Zxid(s.origin.created, 0)+next.ZxidOffset); next == s.meta {
				return next, nil
			}
			_, err = s.mutate(ctx, nil, []*pb.RequestOp{put(s.keys.Meta(), next.Encode(), 0)}, nil)
		}
		if refusal := asRefusal(err); refusal != nil {
			return layout.Meta{}, refusal
		} else if errors.Is(err, errors.ErrUnsupported) {
			return layout.Meta{}, err
		} else if err != nil {
			pause(ctx, 10*time.Millisecond)
		}
	}
}
