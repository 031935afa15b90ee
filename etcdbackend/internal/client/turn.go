package client

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

// patience is how long the first in line may take before it is passed over.
const patience = 250 * time.Millisecond

// A turn is one write's place in the line for a contested node.
//
// A client that writes without pause always knows the node's state, so one that
// must read it first would lose every race. After two losses a write joins a
// line, to which all others yield. The line only makes for fairness: the
// comparisons keep every write correct without it.
type turn struct {
	store  *store
	losses int
	path   string // in whose line it stands, if any
}

// terms returns what to add to a transaction: its condition, and the operations
// for when it wins and when it loses.
func (t *turn) terms(contested string) (yield []*pb.Compare, won, lost []*pb.RequestOp) {
	s := t.store
	if t.path != "" {
		return nil, []*pb.RequestOp{remove(s.keys.Turn(t.path, s.id))}, nil
	}
	if t.losses > 0 {
		lost = []*pb.RequestOp{put(s.keys.Turn(contested, s.id), nil, s.id)}
	}
	return []*pb.Compare{none(s.keys.Turns(contested))}, nil, lost
}

// ended takes the outcome of that transaction.
func (t *turn) ended(contested string, won bool) {
	if t.losses++; won {
		t.path = ""
	} else if t.path == "" && t.losses > 1 {
		t.path = contested
	}
}

// await returns once nobody is ahead in the line.
func (t *turn) await(ctx context.Context) error {
	s := t.store
	var first *mvccpb.KeyValue
	var since time.Time
	for t.path != "" {
		r, err := s.read(ctx, list(s.keys.Turns(t.path)))
		if err != nil {
			return err
		}
		line, own := r.Responses[0].GetResponseRange().Kvs, s.keys.Turn(t.path, s.id)
		slices.SortFunc(line, func(a, b *mvccpb.KeyValue) int { return int(a.ModRevision - b.ModRevision) })
		ahead := slices.IndexFunc(line, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == own })
		switch {
		case ahead < 0:
			t.path = "" // It was passed over, and joins again with its next loss.
			return nil
		case ahead == 0:
			return nil
		case first == nil || first.ModRevision != line[0].ModRevision:
			first, since = line[0], time.Now()
		case time.Since(since) > patience:
			key := string(first.Key)
			if _, err := s.try(ctx, []*pb.Compare{unchanged(key, first.ModRevision)}, []*pb.RequestOp{remove(key)}, nil); err != nil {
				return err
			}
		}
		pause(ctx, time.Duration(ahead-1)*time.Millisecond+time.Since(since)/8)
	}
	return nil
}

// leave gives up the place of a write that ends without a commit. If that fails,
// the next in line does it.
func (t *turn) leave(ctx context.Context) {
	if s := t.store; t.path != "" {
		_, _ = s.read(ctx, remove(s.keys.Turn(t.path, s.id)))
	}
}
