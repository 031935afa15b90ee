package client

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/paddock/paddock/etcdbackend/internal/layout"
)

// The parts of a transaction. clientv3's own builders would send it through a
// wrapper that waits for a connection to come back.

func unchanged(key string, revision int64) *pb.Compare {
	return &pb.Compare{Key: []byte(key), Target: pb.Compare_MOD, TargetUnion: &pb.Compare_ModRevision{ModRevision: revision}}
}

func stillAs(kv *mvccpb.KeyValue) *pb.Compare { return unchanged(string(kv.Key), kv.ModRevision) }

func none(prefix string) *pb.Compare {
	c := unchanged(prefix, 0)
	c.RangeEnd = []byte(layout.End(prefix))
	return c
}

// compareValue is false for a key that is absent.
func compareValue(key string, result pb.Compare_CompareResult, value []byte) *pb.Compare {
	return &pb.Compare{Key: []byte(key), Result: result, Target: pb.Compare_VALUE, TargetUnion: &pb.Compare_Value{Value: value}}
}

func put(key string, value []byte, lease int64) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: []byte(key), Value: value, Lease: lease}}}
}

func remove(key string) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: []byte(key)}}}
}

func read(r *pb.RangeRequest) *pb.RequestOp {
	r.Serializable = true
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: r}}
}

func get(key string) *pb.RequestOp { return read(&pb.RangeRequest{Key: []byte(key)}) }

// getLatest makes the transaction that holds it linearizable.
func getLatest(key string) *pb.RequestOp {
	op := get(key)
	op.GetRequestRange().Serializable = false
	return op
}

func under(prefix string) *pb.RangeRequest {
	return &pb.RangeRequest{Key: []byte(prefix), RangeEnd: []byte(layout.End(prefix))}
}

func list(prefix string) *pb.RequestOp {
	r := under(prefix)
	r.KeysOnly = true
	return read(r)
}

// firstAndCount reads the first key with a prefix, and counts them all.
func firstAndCount(prefix string) *pb.RequestOp {
	r := under(prefix)
	r.Limit = 1
	return read(r)
}
