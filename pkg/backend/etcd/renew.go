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

// renewal is what a keep-alive and the read after it have shown.
type renewal struct {
	lease clientv3.LeaseID // the one that the key has, if any
	term  uint64
	ttl   time.Duration // zero unless that lease was renewed for certain
}

func (s *store) Renew(ctx context.Context, key string) error {
	lease := s.leases.Get(key)
	for range renewTries {
		guess := lease
		r, err := remote.Ask(ctx, s.pool, func(ctx context.Context, m *member) (renewal, error) { return m.renew(ctx, s.root+key, guess) })
		if err != nil {
			return err
		}
		if lease = r.lease; lease == clientv3.NoLease {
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
		moved, err := s.move(ctx, key, r)
		if moved || err != nil {
			return unless(err, rpctypes.ErrNoSpace) // a full store must not rob a holder, and the old lease is renewed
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
	if r.lease = clientv3.LeaseID(read.Kvs[0].Lease); r.lease != lease || r.term != read.Header.RaftTerm {
		r.ttl = 0
	}
	return r, nil
}

// move gives a pulse a lease that no earlier leader has timed. When a leader of an older etcd wakes from a stall, it
// may revoke the leases that ran out by its own clock, however well they were renewed with its successor.
//
// Whoever loses the race to move a pulse must renew again: the winner's lease may have started before the loser's call.
func (s *store) move(ctx context.Context, key string, old renewal) (bool, error) {
	lease, err := s.grant(ctx, old.ttl)
	if err != nil {
		return false, err
	}
	reply, err := remote.Send(ctx, s.pool, func(ctx context.Context, m *member) (*clientv3.TxnResponse, error) {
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
