package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

const (
	// patience is how long the first in line may take before it is passed over.
	patience = 250 * time.Millisecond
	// longestWait bounds a stall behind several dead writers in a row.
	longestWait = 5 * time.Second
)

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

// await returns once nobody is ahead in the line. It lists the line once and then
// watches single places, so that a long line moves as fast as a short one.
func (t *turn) await(ctx context.Context) error {
	s := t.store
	for moving := true; t.path != ""; {
		ahead, err := t.ahead(ctx)
		if err != nil || len(ahead) == 0 {
			return err
		}
		if n := len(ahead); n > 1 && moving {
			if moved, err := s.awaitChange(ctx, ahead[n-2], min(time.Duration(n)*patience, longestWait)); err != nil {
				return err
			} else if moved {
				ahead = ahead[n-1:]
			}
		}
		first := ahead[0]
		if moving, err = s.awaitChange(ctx, first, patience); err == nil && !moving {
			_, err = s.try(ctx, []*pb.Compare{stillAs(first)}, []*pb.RequestOp{remove(string(first.Key))}, nil)
		}
		if err != nil || len(ahead) == 1 {
			return err
		}
	}
	return nil
}

// ahead returns the places before this one, in order.
func (t *turn) ahead(ctx context.Context) ([]*mvccpb.KeyValue, error) {
	s := t.store
	r, err := s.read(ctx, list(s.keys.Turns(t.path)))
	if err != nil {
		return nil, err
	}
	line, own := r.Responses[0].GetResponseRange().Kvs, s.keys.Turn(t.path, s.id)
	slices.SortFunc(line, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.ModRevision, b.ModRevision) })
	i := slices.IndexFunc(line, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == own })
	if i < 0 {
		t.path = "" // It was passed over, and joins again with its next loss.
	}
	return line[:max(i, 0)], nil
}

// leave gives up the place of a write that ends without a commit. If that fails,
// the next in line does it.
func (t *turn) leave(ctx context.Context) {
	if s := t.store; t.path != "" {
		_, _ = s.read(ctx, remove(s.keys.Turn(t.path, s.id)))
	}
}
