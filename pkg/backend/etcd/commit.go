package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/bulk"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

func (s *store) Commit(ctx context.Context, txn backend.Txn) (backend.Revision, error) {
	if err := txn.Validate(); err != nil {
		return 0, err
	}
	if err := s.room.take(ctx, bulk.Bytes(txn)); err != nil {
		return 0, err
	}
	leases := make([]clientv3.LeaseID, len(txn.Puts))
	for i, put := range txn.Puts {
		if put.TTL == 0 {
			continue
		}
		var err error
		if leases[i], err = s.grant(ctx, s.RoundTTL(put.TTL)); err != nil {
			s.revoke(leases...)
			return 0, err
		}
	}
	revision, err := s.send(ctx, txn, leases)
	// After any other error the pulses may be live, so their leases must stay.
	if errors.Is(err, backend.ErrConflict) || errors.Is(err, backend.ErrFull) {
		s.revoke(leases...)
	}
	return revision, err
}

func (s *store) send(ctx context.Context, txn backend.Txn, leases []clientv3.LeaseID) (backend.Revision, error) {
	var conditions []clientv3.Cmp
	for _, c := range txn.If {
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(s.root+c.Key), "=", int64(c.Revision)))
	}
	var oldPulses, writes []clientv3.Op
	for _, key := range remote.Written(txn) {
		oldPulses = append(oldPulses, readIfPulse(s.root+key))
	}
	for i, put := range txn.Puts {
		writes = append(writes, clientv3.OpPut(s.root+put.Key, string(put.Value), clientv3.WithLease(leases[i])))
	}
	for _, key := range txn.Deletes {
		writes = append(writes, clientv3.OpDelete(s.root+key))
	}
	var before int64
	reply, err := remote.Send(ctx, s.pool, func(ctx context.Context, m *member) (*clientv3.TxnResponse, error) {
		before = s.latest.Load().GetRevision()
		return m.txn(ctx, conditions, slices.Concat(oldPulses, writes))
	})
	// etcd may apply the very write that takes it past its quota, and report it as refused all the same.
	if errors.Is(err, rpctypes.ErrNoSpace) && s.leftNoTrace(ctx, txn, before) {
		return 0, full(err)
	}
	if err != nil {
		return 0, err
	}
	if !reply.Succeeded {
		return 0, backend.ErrConflict
	}
	for _, old := range reply.Responses[:len(oldPulses)] {
		for _, read := range old.GetResponseTxn().GetResponses() {
			for _, kv := range read.GetResponseRange().GetKvs() {
				s.leases.Forget(s.item(kv).Key)
				s.revoke(clientv3.LeaseID(kv.Lease))
			}
		}
	}
	for i, lease := range leases {
		if lease != clientv3.NoLease {
			s.leases.Set(txn.Puts[i].Key, lease)
		}
	}
	return backend.Revision(reply.Header.Revision), nil
}

// readIfPulse finds the lease that a write leaves unused. Asking for the previous value would bring back large ones too.
func readIfPulse(key string) clientv3.Op {
	return clientv3.OpTxn(
		[]clientv3.Cmp{clientv3.Compare(clientv3.LeaseValue(key), "!=", clientv3.NoLease)},
		[]clientv3.Op{clientv3.OpGet(key)}, nil)
}

// leftNoTrace reports whether a read shows that txn, sent when etcd was at or past revision before, was not applied.
func (s *store) leftNoTrace(ctx context.Context, txn backend.Txn, before int64) bool {
	keys := remote.Written(txn)
	kvs, err := remote.Ask(ctx, s.pool, func(ctx context.Context, m *member) ([]*mvccpb.KeyValue, error) { return m.read(ctx, keys) })
	if err != nil {
		return false
	}
	untouched := func(kv *mvccpb.KeyValue) bool { return kv != nil && kv.ModRevision <= before }
	present := func(kv *mvccpb.KeyValue) bool { return kv != nil }
	return len(keys) == 0 || slices.ContainsFunc(kvs, untouched) || len(txn.Puts) > 0 && !slices.ContainsFunc(kvs[:len(txn.Puts)], present)
}

func full(cause error) error {
	return fmt.Errorf("%w: %w; compact and defragment etcd, then disarm its alarm", backend.ErrFull, cause)
}
