package client

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"

	"github.com/paddock/paddock/coord"
)

// A trailingMember shows one more revision with each read.
type trailingMember struct {
	pb.KVClient
	revision int64
}

func (m *trailingMember) Txn(context.Context, *pb.TxnRequest, ...grpc.CallOption) (*pb.TxnResponse, error) {
	m.revision++
	absent := &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: &pb.RangeResponse{}}}
	return &pb.TxnResponse{Header: &pb.ResponseHeader{Revision: m.revision}, Succeeded: true, Responses: []*pb.ResponseOp{absent, absent}}, nil
}

func TestReadAfterAnEventShowsItsRevision(t *testing.T) {
	c := &conn{store: &store{session: &session{kv: &trailingMember{}}}}
	w := &watches{conn: c, news: []news{{revision: 3, events: []coord.Event{{Type: coord.EventCreated, Path: "/n"}}}}}
	w.deliver(3)
	get := coord.GetOp("/n")
	a, err := c.store.query(t.Context(), []*coord.Op{&get})
	require.NoError(t, err)
	require.EqualValues(t, 3, a.revision)
}
