package client

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/etcdbackend/internal/tree"
)

const maxTxnOps = 128

// write plans the writes on what it knows, and commits them on the condition that
// this is still true. Otherwise it reads, and plans again. A plan that changes
// nothing, such as a refusal, holds if what it was made on is the latest state.
func (s *store) write(ctx context.Context, writes, reads []*coord.Op, sweeping bool) (answers, error) {
	var seen snapshot
	turn := turn{store: s}
	defer turn.leave(ctx)
	for {
		txn := tree.Txn{
			Known: known(s.cache), Session: s.id, Now: time.Now().UnixMilli(),
			ZxidOffset: s.meta.ZxidOffset, Closed: s.meta.Closed && !s.exempt, Sweeping: sweeping,
		}
		if seen.revision != 0 {
			txn.Known = known(seen.states)
		}
		p := tree.Evaluate(txn, writes)
		var err error
		switch idle := len(p.Changes) == 0; {
		case len(p.Guessed) > 0 && (p.Refused || idle) && seen.revision != 0:
			err = s.load(ctx, &seen, p.Guessed)
		case len(p.Guessed) > 0 && (p.Refused || idle):
			seen, err = s.reload(ctx, p, false)
		case idle && seen.latest:
			return answers{results: p.Results, revision: seen.revision, shown: seen.revision}, nil
		case idle:
			seen, err = s.reload(ctx, p, true)
		default:
			if len(p.Results) < len(writes) {
				writes, reads = writes[:len(p.Results)], nil
			}
			var a answers
			if a, err = s.commit(ctx, txn, p, writes, reads, &turn); err != nil || a.results != nil {
				return a, err
			}
			if err = turn.await(ctx); err == nil {
				seen, err = s.reload(ctx, p, false)
			}
		}
		if is(err, rpctypes.ErrCompacted) {
			seen = snapshot{}
		} else if err != nil {
			return answers{}, err
		}
	}
}

func known(states map[string]tree.State) func(string) (tree.State, bool) {
	return func(path string) (tree.State, bool) {
		state, ok := states[path]
		return state, ok
	}
}

func (s *store) reload(ctx context.Context, p *tree.Plan, latest bool) (snapshot, error) {
	seen, paths := snapshot{latest: latest}, slices.Collect(maps.Keys(p.Before))
	if len(paths) == 0 {
		paths = []string{"/"} // The plan still rests on the meta key.
	}
	err := s.load(ctx, &seen, paths)
	return seen, err
}

// commit returns no results if what the plan rests on has changed.
func (s *store) commit(ctx context.Context, txn tree.Txn, p *tree.Plan, writes, reads []*coord.Op, turn *turn) (answers, error) {
	var then []*pb.RequestOp
	for _, path := range p.Counted {
		then = append(then, firstAndCount(s.keys.Dir(path)))
	}
	then = append(then, s.effects(p)...)
	yield, won, lost := turn.terms(p.Contested)
	then = append(then, won...)
	queries := s.readOps(reads)
	if len(then)+len(queries) > maxTxnOps {
		reads, queries = nil, nil
	}
	r, err := s.mutate(ctx, append(s.conditions(p), yield...), append(then, queries...), lost)
	if err != nil {
		return answers{}, err
	}
	if turn.ended(p.Contested, r.Succeeded); !r.Succeeded {
		return answers{}, nil
	}

	txn.Known, txn.Revision, txn.Lapsed = known(p.Before), r.Header.Revision, map[string]int32{}
	for i, path := range p.Counted {
		txn.Lapsed[path] = p.Before[path].Live - int32(r.Responses[i].GetResponseRange().Count-1)
	}
	p = tree.Evaluate(txn, writes)
	for path, c := range p.Changes {
		s.remember(path, c.State)
	}
	a := answers{results: p.Results, revision: txn.Revision, shown: txn.Revision}
	s.answerReads(&a, reads, r.Responses[len(then):])
	return a, nil
}

func (s *store) conditions(p *tree.Plan) (conditions []*pb.Compare) {
	for path, before := range p.Before {
		conditions = append(conditions, unchanged(s.keys.Node(path), before.NodeRevision))
		if p.Dirs[path] {
			conditions = append(conditions, unchanged(s.keys.Dir(path), before.DirRevision))
		}
	}
	return conditions
}

// effects are in the order in which a watch on a subtree is to report them.
func (s *store) effects(p *tree.Plan) (ops []*pb.RequestOp) {
	// become puts or deletes a key, given whether it was there and is to be.
	become := func(key string, was, is bool, value func() []byte, lease int64) {
		if is {
			ops = append(ops, put(key, value(), lease))
		} else if was {
			ops = append(ops, remove(key))
		}
	}
	empty := func() []byte { return nil }
	var fleeting []string
	for _, path := range p.Written() {
		before, c := p.Before[path], p.Changes[path]
		if c.NodeWritten {
			become(s.keys.Node(path), before.Node != nil, c.Node != nil, c.Node.Encode, c.Owner())
			if c.Node == nil || c.Node.Czxid == c.Node.Mzxid {
				become(s.keys.Marker(path), before.Owner() != 0, c.Owner() != 0, empty, c.Owner())
			}
			if before.Node == nil && c.Node == nil {
				fleeting = append(fleeting, path)
			}
		}
		if c.DirWritten {
			become(s.keys.Dir(path), before.DirRevision != 0, c.Dir.Created > 0, c.Dir.Encode, 0)
		}
		wasAt, was := before.Due()
		if at, is := c.Due(); is != was || at != wasAt {
			become(s.keys.Due(wasAt, path), was, false, empty, 0)
			become(s.keys.Due(at, path), false, is, empty, 0)
		}
	}
	if fleeting != nil {
		ops = append(ops, put(s.keys.Fleeting(), []byte(strings.Join(fleeting, "\n")), s.id))
	}
	return ops
}

// mutate is try for a transaction that puts keys. The write that fills etcd's
// database can be applied, and yet answered like those that are refused after it.
func (s *store) mutate(ctx context.Context, conditions []*pb.Compare, then, otherwise []*pb.RequestOp) (*pb.TxnResponse, error) {
	if err := s.checkRoom(ctx); err != nil {
		return nil, err
	}
	r, err := s.try(ctx, conditions, then, otherwise)
	if !is(err, rpctypes.ErrNoSpace) {
		return r, err
	}
	s.full.Store(true)
	// Had it been applied, it would have changed a key that it compares.
	if r, check := s.try(ctx, conditions, []*pb.RequestOp{getLatest(s.keys.Meta())}, nil); check == nil && r.Succeeded {
		return nil, errFull
	}
	return nil, errMaybeFull
}

// checkRoom returns errFull if etcd was full, and still is.
func (s *store) checkRoom(ctx context.Context) error {
	if !s.full.Load() {
		return nil
	}
	err := s.probe(ctx)
	if err == nil {
		s.full.Store(false)
	}
	return err
}

// probe makes a write that changes nothing but the revision.
func (s *store) probe(ctx context.Context) error {
	if s.unclaimed.Load() {
		return s.claim(ctx)
	}
	_, err := s.read(ctx, put(s.keys.Session(s.id), s.epoch, s.id))
	if is(err, rpctypes.ErrNoSpace) {
		return errFull
	}
	return err
}
