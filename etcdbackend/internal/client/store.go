package client

import (
	"bytes"
	"context"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
	"github.com/paddock/paddock/etcdbackend/internal/tree"
)

// A store is one goroutine's way to a session's tree.
type store struct {
	*session
	// watches is nil but for the connection's own goroutine.
	watches      *watches
	meta         layout.Meta
	metaRevision int64
	term         uint64 // of the last entry that the member is known to have applied
	// announced is the revision of the latest event that was delivered.
	announced int64
	// cache holds nodes without their data, as last seen. It is only ever a
	// guess, which saves a write its first read.
	cache map[string]tree.State
}

const cachedNodes = 4096

func (s *store) remember(path string, state tree.State) {
	delete(s.cache, path)
	if state.Node == nil {
		return
	}
	if s.cache == nil {
		s.cache = map[string]tree.State{}
	}
	for victim := range s.cache {
		if len(s.cache) < cachedNodes {
			break
		}
		delete(s.cache, victim)
	}
	bare := *state.Node
	bare.Data, state.Node = nil, &bare
	s.cache[path] = state
}

// openRoot reads the meta key. For a new session it makes a root that is missing.
func (s *store) openRoot(ctx context.Context) error {
	meta := s.keys.Meta()
	r, err := s.send(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{getLatest(meta)}})
	if err == nil && s.id == 0 && r.Responses[0].GetResponseRange().Count == 0 {
		now := time.Now().UnixMilli()
		top := &layout.Node{Data: []byte{}, Ctime: now, Mtime: now}
		r, err = s.send(ctx, &pb.TxnRequest{
			Compare: []*pb.Compare{unchanged(meta, 0)},
			Success: []*pb.RequestOp{put(meta, layout.Meta{Version: layout.Version}.Encode(), 0), put(s.keys.Node("/"), top.Encode(), 0), get(meta)},
			Failure: []*pb.RequestOp{get(meta)},
		})
	}
	if err != nil {
		return err
	}
	return s.adoptMeta(r.Responses[len(r.Responses)-1].GetResponseRange())
}

func (s *store) adoptMeta(r *pb.RangeResponse) (err error) {
	if len(r.Kvs) == 0 {
		return errRebased
	}
	kv := r.Kvs[0]
	if s.meta, err = layout.DecodeMeta(kv.Value); err != nil {
		return err
	}
	s.metaRevision = kv.ModRevision
	if now := (origin{kv.CreateRevision, s.meta.ZxidOffset}); s.id == 0 {
		s.origin = now
	} else if s.origin != now {
		return errRebased
	}
	return nil
}

// send waits out a member that is too far behind to take a request.
func (s *store) send(ctx context.Context, txn *pb.TxnRequest) (*pb.TxnResponse, error) {
	for {
		r, err := s.kv.Txn(ctx, txn)
		if err == nil {
			s.term = r.Header.RaftTerm
		}
		if !is(err, rpctypes.ErrTooManyRequests) {
			return r, err
		}
		pause(ctx, 50*time.Millisecond)
	}
}

// try runs a transaction on the further conditions that this is still the
// session's connection, and that the meta key is as last seen.
func (s *store) try(ctx context.Context, conditions []*pb.Compare, then, otherwise []*pb.RequestOp) (*pb.TxnResponse, error) {
	meta, own, claimed := s.keys.Meta(), s.keys.Session(s.id), !s.unclaimed.Load()
	conditions = append(conditions, unchanged(meta, s.metaRevision))
	if claimed {
		conditions = append(conditions, compareValue(own, pb.Compare_EQUAL, s.epoch))
	}
	r, err := s.send(ctx, &pb.TxnRequest{Compare: conditions, Success: then, Failure: append([]*pb.RequestOp{get(meta), get(own)}, otherwise...)})
	if err != nil || r.Succeeded {
		return r, err
	}
	if kvs := r.Responses[1].GetResponseRange().Kvs; claimed && (len(kvs) == 0 || !bytes.Equal(kvs[0].Value, s.epoch)) {
		return nil, errFenced
	}
	return r, s.adoptMeta(r.Responses[0].GetResponseRange())
}

// read runs operations that have no condition of their own.
func (s *store) read(ctx context.Context, ops ...*pb.RequestOp) (*pb.TxnResponse, error) {
	for {
		if r, err := s.try(ctx, nil, ops, nil); err != nil || r.Succeeded {
			return r, err
		}
	}
}

// answers are the results of the first requests of a round.
type answers struct {
	results []coord.Result
	// revision is the moment that they describe, and shown that of the latest
	// change which they can reveal.
	revision, shown int64
}

// do answers the first of the writes or, if they all share a transaction, the
// reads after them too. An error ends the connection.
func (s *store) do(ctx context.Context, writes, reads []*coord.Op) (a answers, err error) {
	if len(writes) > 0 {
		a, err = s.write(ctx, writes, reads, false)
	} else {
		a, err = s.query(ctx, reads)
	}
	refusal := asRefusal(err)
	switch {
	case refusal == nil:
		return a, err
	case len(writes)+len(reads) == 1:
		return answers{results: []coord.Result{{Err: refusal}}}, nil
	case len(writes) > 0: // It may be the fault of only one, or of their number.
		return s.do(ctx, writes[:1], nil)
	}
	return s.do(ctx, nil, reads[:1])
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
