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
	reply, err := remote.Once(ctx, s.pool, func(ctx context.Context, m *member) (*pb.LeaseGrantResponse, error) {
		id := rand.Int64()&^termMask | int64(s.latest.Load().GetRaftTerm()&termMask)
		return call(ctx, m, func(ctx context.Context) (*pb.LeaseGrantResponse, error) {
			return m.lease.LeaseGrant(ctx, &pb.LeaseGrantRequest{ID: id, TTL: int64(ttl / time.Second)})
		})
	})
	if errors.Is(err, rpctypes.ErrNoSpace) {
		err = fullError(err)
	}
	if reply.GetTTL() > int64(ttl/time.Second) {
		s.raisedTTL.Store(reply.TTL)
	}
	return clientv3.LeaseID(reply.GetID()), err
}

// revoke frees leases in the background. No key may have them, or be about to get them.
func (s *store) revoke(leases ...clientv3.LeaseID) {
	for _, lease := range leases {
		if lease == clientv3.NoLease {
			continue
		}
		s.pool.CleanUp(func(ctx context.Context, m *member) error {
			_, err := call(ctx, m, func(ctx context.Context) (*pb.LeaseRevokeResponse, error) {
				return m.lease.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: int64(lease)})
			})
			return ignoring(err, rpctypes.ErrLeaseNotFound)
		})
	}
}

// keepAlive renews a lease once. The reply has a TTL of zero if the lease is gone.
func (m *member) keepAlive(ctx context.Context, lease clientv3.LeaseID) (*pb.LeaseKeepAliveResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return call(ctx, m, func(ctx context.Context) (*pb.LeaseKeepAliveResponse, error) {
		stream, err := m.lease.LeaseKeepAlive(ctx)
		if err != nil {
			return nil, err
		}
		err = stream.Send(&pb.LeaseKeepAliveRequest{ID: int64(lease)})
		if err != nil && !errors.Is(err, io.EOF) { // after io.EOF, Recv returns the cause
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
	return time.Now().Add(time.Duration(left) * time.Second), ignoring(err, rpctypes.ErrLeaseNotFound)
}

// ignoring returns err, or nil if that is the harmless error.
func ignoring(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
