package etcd

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// renewTries allows for a stale hint, an election, and other renewers moving the pulse, all in one call.
const renewTries = 6

// renewal is the result of a keep-alive and of the read that follows it.
type renewal struct {
	lease clientv3.LeaseID // the one that the key has, if any
	term  uint64
	ttl   time.Duration // zero unless that lease was renewed for certain
}

func (s *store) Renew(ctx context.Context, key string) error {
	lease := s.leases.Get(key)
	for range renewTries {
		guess := lease // an attempt may outlive this iteration
		r, err := remote.Retry(ctx, s.pool, func(ctx context.Context, m *member) (renewal, error) {
			return m.renew(ctx, s.root+key, guess)
		})
		if err != nil {
			return err
		}
		lease = r.lease
		if lease == clientv3.NoLease {
			s.leases.Forget(key)
			return backend.ErrLapsed
		}
		s.leases.Set(key, lease)
		if r.ttl == 0 {
			continue
		}
		if grantedIn(lease, r.term) {
			return nil
		}
		moved, err := s.moveToNewLease(ctx, key, r)
		if moved || err != nil {
			// A full store cannot grant a new lease. The old one is renewed, so the holder keeps its lock.
			return ignoring(err, rpctypes.ErrNoSpace)
		}
	}
	return errors.New("etcd did not confirm the renewal: its leader or the pulse kept changing")
}

// renew keeps lease alive and then reads key. A keep-alive alone proves little: the key may have left the lease, and
// a deposed leader still acknowledges one. The read needs a quorum, so if it is of the same term the leader was real.
func (m *member) renew(ctx context.Context, key string, lease clientv3.LeaseID) (renewal, error) {
	var r renewal
	if lease != clientv3.NoLease {
		alive, err := m.keepAlive(ctx, lease)
		if err != nil {
			return r, err
		}
		r = renewal{term: alive.GetHeader().GetRaftTerm(), ttl: time.Duration(max(0, alive.TTL)) * time.Second}
	}
	read, err := m.get(ctx, key)
	if err != nil || len(read.Kvs) == 0 {
		return r, err
	}
	r.lease = clientv3.LeaseID(read.Kvs[0].Lease)
	if r.lease != lease || r.term != read.Header.RaftTerm {
		r.ttl = 0
	}
	return r, nil
}

// moveToNewLease gives a pulse a lease of the current Raft term. When a deposed leader of an older etcd wakes from a
// stall, it may revoke the leases that ran out by its own clock, even those that were renewed with its successor.
//
// It reports false if another renewer moved the pulse first. The caller must then renew again, since the other's lease
// may have started before this call.
func (s *store) moveToNewLease(ctx context.Context, key string, old renewal) (bool, error) {
	lease, err := s.grant(ctx, old.ttl)
	if err != nil {
		return false, err
	}
	reply, err := remote.Once(ctx, s.pool, func(ctx context.Context, m *member) (*clientv3.TxnResponse, error) {
		return m.txn(ctx,
			[]clientv3.Cmp{clientv3.Compare(clientv3.LeaseValue(s.root+key), "=", old.lease)},
			[]clientv3.Op{clientv3.OpPut(s.root+key, "", clientv3.WithIgnoreValue(), clientv3.WithLease(lease))})
	})
	if err != nil {
		return false, err
	}
	if !reply.Succeeded {
		s.revoke(lease)
		return false, nil
	}
	s.leases.Set(key, lease)
	s.revoke(old.lease)
	return true, nil
}
