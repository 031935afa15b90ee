package client

import (
	"context"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
	"github.com/paddock/paddock/etcdbackend/internal/tree"
)

// sharedReads, at up to three operations each, fit etcd's default limit of 128.
const sharedReads = 40

func (s *store) stateOps(path string) []*pb.RequestOp {
	return []*pb.RequestOp{get(s.keys.Node(path)), firstAndCount(s.keys.Dir(path))}
}

// listingOps count no markers, which the children make needless. That saves a
// range, which would also visit every key deleted since etcd last compacted.
func (s *store) listingOps(path string) []*pb.RequestOp {
	return []*pb.RequestOp{get(s.keys.Node(path)), get(s.keys.Dir(path)), list(s.keys.Children(path))}
}

// state takes the responses to stateOps, or to listingOps with the listing set apart.
func (s *store) state(path string, responses []*pb.ResponseOp, listing *pb.RangeResponse) (state tree.State, err error) {
	node, dir := responses[0].GetResponseRange(), responses[1].GetResponseRange()
	for _, kv := range node.Kvs {
		state.NodeRevision = kv.ModRevision
		state.Node, err = layout.DecodeNode(kv.Value, kv.ModRevision, kv.Lease)
	}
	if err == nil && len(dir.Kvs) > 0 {
		state.DirRevision, state.Live = dir.Kvs[0].ModRevision, int32(dir.Count-1)
		state.Dir, err = layout.DecodeDir(dir.Kvs[0].Value, state.DirRevision)
	}
	if listing != nil {
		state.Live = max(0, int32(listing.Count)-state.Dir.Persistent)
	}
	if err == nil {
		s.remember(path, state)
	}
	return state, err
}

func (s *store) query(ctx context.Context, reads []*coord.Op) (answers, error) {
	ops := s.readOps(reads)
	r, err := s.read(ctx, ops...)
	// A member sends a revision's events just before its reads show that revision.
	for err == nil && r.Header.Revision < s.announced {
		r, err = s.read(ctx, ops...)
	}
	if err != nil {
		return answers{}, err
	}
	a := answers{revision: r.Header.Revision}
	s.answerReads(&a, reads, r.Responses)
	return a, nil
}

func (s *store) readOps(reads []*coord.Op) (ops []*pb.RequestOp) {
	for _, op := range reads {
		if op.Kind == coord.OpChildren {
			ops = append(ops, s.listingOps(op.Path)...)
		} else if op.Kind != coord.OpWatch {
			ops = append(ops, s.stateOps(op.Path)...)
		}
	}
	return ops
}

// answerReads takes the responses to readOps.
func (s *store) answerReads(a *answers, reads []*coord.Op, responses []*pb.ResponseOp) {
	for _, op := range reads {
		if op.Kind == coord.OpWatch {
			a.results, a.shown = append(a.results, coord.Result{}), a.revision
			continue
		}
		var r coord.Result
		var listing *pb.RangeResponse
		own, rest := responses[:2], responses[2:]
		if op.Kind == coord.OpChildren {
			listing, rest = rest[0].GetResponseRange(), rest[1:]
			prefix := len(s.keys.Children(op.Path))
			for _, kv := range listing.Kvs {
				r.Children = append(r.Children, string(kv.Key[prefix:]))
			}
		}
		state, err := s.state(op.Path, own, listing)
		r.Err, responses = err, rest
		if a.shown = max(a.shown, state.NodeRevision, state.DirRevision); state.Node == nil || state.Expired() {
			a.shown = a.revision // A deletion leaves no revision behind.
		}
		switch {
		case err != nil:
		case state.Node == nil:
			r.Err = coord.ErrNoNode
		case op.Kind == coord.OpGet:
			r.Data = state.Node.Data
		case op.Kind == coord.OpGetACL:
			r.ACL = []coord.ACL{coord.WorldACL(coord.PermAll)}
		}
		if r.Err == nil {
			r.Stat = state.Stat(s.meta.ZxidOffset)
		}
		a.results = append(a.results, r)
	}
}

// A snapshot is the states of some paths at one revision.
type snapshot struct {
	states   map[string]tree.State
	revision int64
	// latest means that it was read through the quorum.
	latest bool
}

// load adds paths to a snapshot, which is of the present if it has no revision yet.
func (s *store) load(ctx context.Context, into *snapshot, paths []string) error {
	if into.states == nil {
		into.states = map[string]tree.State{}
	}
	for chunk := range slices.Chunk(paths, sharedReads) {
		var ops []*pb.RequestOp
		for _, path := range chunk {
			ops = append(ops, s.stateOps(path)...)
		}
		for _, op := range ops {
			op.GetRequestRange().Revision = into.revision
		}
		if into.revision == 0 && into.latest {
			ops[0].GetRequestRange().Serializable = false
		}
		r, err := s.read(ctx, ops...)
		if err != nil {
			return err
		}
		if into.revision == 0 {
			into.revision = r.Header.Revision
		}
		for i, path := range chunk {
			if into.states[path], err = s.state(path, r.Responses[2*i:], nil); err != nil {
				return err
			}
		}
	}
	return nil
}
