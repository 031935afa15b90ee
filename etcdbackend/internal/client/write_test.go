package client

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/paddock/paddock/coord"
)

// A fullMember answers a put with the error of a full database.
type fullMember struct {
	pb.KVClient
	appliesIt bool
}

func (m fullMember) Txn(_ context.Context, txn *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	if txn.Success[0].GetRequestPut() != nil {
		return nil, rpctypes.ErrGRPCNoSpace
	}
	found := func(value string) *pb.ResponseOp {
		return &pb.ResponseOp{Response: &pb.ResponseOp_ResponseRange{ResponseRange: &pb.RangeResponse{Kvs: []*mvccpb.KeyValue{{Value: []byte(value)}}}}}
	}
	return &pb.TxnResponse{Header: &pb.ResponseHeader{}, Succeeded: !m.appliesIt, Responses: []*pb.ResponseOp{found(`{"version":1}`), found("")}}, nil
}

func TestWriteThatFillsTheDatabaseIsRefusedOnlyIfUnapplied(t *testing.T) {
	refusal := func(member fullMember) error {
		s := &store{session: &session{kv: member}}
		_, err := s.mutate(t.Context(), []*pb.Compare{unchanged("k", 0)}, []*pb.RequestOp{put("k", nil, 0)}, nil)
		require.Error(t, err)
		return asRefusal(err)
	}
	require.ErrorIs(t, refusal(fullMember{}), coord.ErrQuotaExceeded)
	require.NoError(t, refusal(fullMember{appliesIt: true}))
}
