package client

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
)

// An electingMember has a new leader by the time that it answers a read.
type electingMember struct {
	pb.KVClient
	pb.Lease_LeaseKeepAliveClient
	term      uint64
	renewedIn []uint64
}

func (m *electingMember) Send(*pb.LeaseKeepAliveRequest) error { return nil }

func (m *electingMember) Recv() (*pb.LeaseKeepAliveResponse, error) {
	m.renewedIn = append(m.renewedIn, m.term)
	return &pb.LeaseKeepAliveResponse{TTL: 10}, nil
}

func (m *electingMember) Txn(context.Context, *pb.TxnRequest, ...grpc.CallOption) (*pb.TxnResponse, error) {
	m.term = 2
	return &pb.TxnResponse{Header: &pb.ResponseHeader{RaftTerm: m.term}, Succeeded: true}, nil
}

func TestKeepAliveThatADeposedLeaderAnsweredIsRepeated(t *testing.T) {
	member := &electingMember{term: 1}
	c := &conn{ctx: t.Context(), keepAlive: member, store: &store{session: &session{kv: member}, term: 1}}
	_, err := c.renew()
	require.NoError(t, err)
	require.Equal(t, []uint64{1, 2}, member.renewedIn)
}
