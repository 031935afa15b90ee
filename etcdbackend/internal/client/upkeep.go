package client

import (
	"context"
	"net"
	"net/url"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/paddock/paddock/coord"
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
		if first || s.isSweeper(c.ctx) {
			if err := s.sweep(c.ctx); err != nil && c.ctx.Err() == nil {
				b.cfg.Logger.Debug("sweep failed", "cause", err)
			}
		}
		pause(c.ctx, b.settings.Upkeep)
	}
}

func (c *conn) followMembers() {
	r, err := pb.NewClusterClient(c.etcd.ActiveConnection()).MemberList(c.ctx, &pb.MemberListRequest{Linearizable: true})
	if err != nil {
		return
	}
	scheme := "http"
	if c.backend.cfg.TLS != nil {
		scheme = "https"
	}
	var servers []string
	for _, member := range r.Members {
		for _, address := range member.ClientURLs {
			u, err := url.Parse(address)
			if err != nil || member.IsLearner || u.Scheme != scheme || net.ParseIP(u.Hostname()).IsUnspecified() {
				continue
			}
			if server, err := syntax.Server(u.Host); err == nil {
				servers = append(servers, server)
			}
		}
	}
	c.backend.servers.Follow(servers, c.link)
}

// isSweeper takes the job if it is vacant, so that a root's clients do not all do it.
func (s *store) isSweeper(ctx context.Context) bool {
	key := s.keys.Sweeper()
	r, err := s.read(ctx, get(key))
	if err != nil || s.full.Load() {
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
		if err != nil || s.meta.Closed || s.full.Load() {
			return err
		}
		page := r.Responses[0].GetResponseRange()
		var paths []string
		for _, kv := range page.Kvs {
			paths, from = append(paths, s.keys.PathOfDue(string(kv.Key))), string(kv.Key)+"\x00"
		}
		var seen snapshot
		if err := s.load(ctx, &seen, paths); err != nil {
			return err
		}
		var deletes []*coord.Op
		for _, path := range paths {
			if op := coord.DeleteOp(path, coord.AnyVersion); seen.states[path].Live == 0 {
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
		more = page.More
	}
	return nil
}
