package client

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

// upkeep does, beside the connection's requests, what ZooKeeper's servers do by
// themselves. Whatever fails is tried again next time.
func (c *conn) upkeep(s *store, newSession bool) {
	b := c.backend
	for first := newSession; c.ctx.Err() == nil; first = false {
		if b.cfg.FollowEnsemble {
			c.followMembers()
		}
		// The first sweep is for roots whose clients all live briefly.
		if s.checkRoom(c.ctx) == nil && (first || s.isSweeper(c.ctx)) {
			if err := s.sweep(c.ctx); err != nil && c.ctx.Err() == nil {
				b.cfg.Logger.Debug("sweep failed", "cause", err)
			}
		}
		pause(c.ctx, b.settings.Upkeep)
	}
}

// isSweeper takes the job if it is vacant, so that a root's clients do not all do it.
func (s *store) isSweeper(ctx context.Context) bool {
	key := s.keys.Sweeper()
	r, err := s.read(ctx, get(key))
	if err != nil {
		return false
	}
	if kvs := r.Responses[0].GetResponseRange().Kvs; len(kvs) > 0 {
		return kvs[0].Lease == s.id
	}
	r, err = s.try(ctx, []*pb.Compare{unchanged(key, 0)}, []*pb.RequestOp{put(key, nil, s.id)}, nil)
	return err == nil && r.Succeeded
}

// sweep deletes the emptied containers and the TTL nodes that are due.
func (s *store) sweep(ctx context.Context) error {
	from, end := s.keys.Due(0, ""), s.keys.Due(time.Now().UnixMilli(), "")
	for more := true; more; {
		r, err := s.read(ctx, read(&pb.RangeRequest{Key: []byte(from), RangeEnd: []byte(end), KeysOnly: true, Limit: 1000}))
		if err != nil || s.meta.Closed {
			return err
		}
		page := r.Responses[0].GetResponseRange()
		var paths []string
		for _, kv := range page.Kvs {
			paths, from = append(paths, s.keys.PathOfDue(string(kv.Key))), string(kv.Key)+"\x00"
		}
		if err := s.sweepApart(ctx, paths); err != nil {
			return err
		}
		more = page.More
	}
	return nil
}

// sweepApart halves a list that etcd's limits or a foreign record would hold up for good.
func (s *store) sweepApart(ctx context.Context, paths []string) error {
	err := s.sweepTogether(ctx, paths)
	if refusal := asRefusal(err); !errors.Is(refusal, coord.ErrTooLarge) && !errors.Is(refusal, layout.ErrCorrupt) {
		return err
	}
	half := len(paths) / 2
	if half == 0 {
		return nil
	}
	if err := s.sweepApart(ctx, paths[:half]); err != nil {
		return err
	}
	return s.sweepApart(ctx, paths[half:])
}

func (s *store) sweepTogether(ctx context.Context, paths []string) error {
	var seen snapshot
	if err := s.load(ctx, &seen, paths); err != nil {
		return err
	}
	var deletes []*coord.Op
	for _, path := range paths {
		if op := coord.DeleteOp(path, coord.AnyVersion); seen.states[path].Node != nil && seen.states[path].Live == 0 {
			deletes = append(deletes, &op)
		}
	}
	for len(deletes) > 0 {
		a, err := s.write(ctx, deletes, nil, true)
		if err != nil {
			return err
		}
		deletes = deletes[len(a.results):]
	}
	return nil
}
