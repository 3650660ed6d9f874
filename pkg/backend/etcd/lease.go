package etcd

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// termMask selects the bits of a lease's ID that tell in which Raft term it was granted. The rest are random.
const termMask = 1<<10 - 1

func grantedIn(lease clientv3.LeaseID, term uint64) bool {
	return uint64(lease)&termMask == term&termMask
}

func (s *store) grant(ctx context.Context, ttl time.Duration) (clientv3.LeaseID, error) {
	reply, err := remote.Send(ctx, s.pool, func(ctx context.Context, m *member) (*pb.LeaseGrantResponse, error) {
		id := rand.Int64()&^termMask | int64(s.latest.Load().GetRaftTerm()&termMask)
		return call(ctx, m, func(ctx context.Context) (*pb.LeaseGrantResponse, error) {
			return m.lease.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: int64(ttl / time.Second)})
		})
	})
	if errors.Is(err, rpctypes.ErrNoSpace) {
		err = full(err)
	}
	if reply.GetTTL() > int64(ttl/time.Second) {
		s.raisedTTL.Store(reply.TTL)
	}
	return clientv3.LeaseID(reply.GetID()), err
}

// revoke frees leases that no key has, or can come to have.
func (s *store) revoke(leases ...clientv3.LeaseID) {
	for _, lease := range leases {
		if lease == clientv3.NoLease {
			continue
		}
		s.pool.Later(func(ctx context.Context, m *member) error {
			_, err := call(ctx, m, func(ctx context.Context) (*pb.LeaseRevokeResponse, error) {
				return m.lease.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: int64(lease)})
			})
			return unless(err, rpctypes.ErrLeaseNotFound)
		})
	}
}

// keepAlive's reply has a TTL of zero if the lease is gone.
func (m *member) keepAlive(ctx context.Context, lease clientv3.LeaseID) (*pb.LeaseKeepAliveResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return call(ctx, m, func(ctx context.Context) (*pb.LeaseKeepAliveResponse, error) {
		stream, err := m.lease.LeaseKeepAlive(ctx)
		if err != nil {
			return nil, err
		}
		// On io.EOF, Recv has the cause.
		if err := unless(stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(lease)}), io.EOF); err != nil {
			return nil, err
		}
		return stream.Recv()
	})
}

func (m *member) expiry(ctx context.Context, lease int64) (time.Time, error) {
	reply, err := call(ctx, m, func(ctx context.Context) (*pb.LeaseTimeToLiveResponse, error) {
		return m.lease.LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: lease})
	})
	// A lease that has just gone has -1 seconds left, and around an election one can have centuries.
	left := max(0, min(reply.GetTTL(), reply.GetGrantedTTL()))
	return time.Now().Add(time.Duration(left) * time.Second), unless(err, rpctypes.ErrLeaseNotFound)
}

func unless(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
