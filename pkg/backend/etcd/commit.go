package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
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

// maxBatch leaves each commit of a batch most of etcd's 128 operations.
const maxBatch = 24

// request is a commit in etcd's terms, and then its outcome.
type request struct {
	conditions []clientv3.Cmp
	ops        []clientv3.Op

	// before is a revision that etcd had reached when the request was sent.
	before, revision int64
	reply            *pb.TxnResponse
	err              error
}

func (s *store) send(ctx context.Context, txn backend.Txn, leases []clientv3.LeaseID) (backend.Revision, error) {
	r := &request{}
	for _, c := range txn.If {
		r.conditions = append(r.conditions, clientv3.Compare(clientv3.ModRevision(s.root+c.Key), "=", int64(c.Revision)))
	}
	// The lease of a pulse that this daemon has never seen is left to run out.
	for _, key := range remote.Written(txn) {
		if s.leases.Get(key) != clientv3.NoLease {
			r.ops = append(r.ops, readIfPulse(s.root+key))
		}
	}
	for i, put := range txn.Puts {
		r.ops = append(r.ops, clientv3.OpPut(s.root+put.Key, string(put.Value), clientv3.WithLease(leases[i])))
	}
	for _, key := range txn.Deletes {
		r.ops = append(r.ops, clientv3.OpDelete(s.root+key))
	}
	if err := s.commits.Commit(ctx, txn, 1, r); err != nil {
		return 0, err
	}
	switch {
	// etcd may apply the very write that takes it past its quota, and report it as refused all the same.
	case errors.Is(r.err, rpctypes.ErrNoSpace) && s.leftNoTrace(ctx, txn, r.before):
		return 0, full(r.err)
	case r.err != nil:
		return 0, r.err
	case !r.reply.Succeeded:
		return 0, backend.ErrConflict
	}
	for _, old := range r.reply.Responses {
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
	return backend.Revision(r.revision), nil
}

// sendBatch nests several commits in one transaction, where each stands or falls by its own conditions.
func (s *store) sendBatch(ctx context.Context, batch []*request) {
	conditions, ops := batch[0].conditions, batch[0].ops
	if len(batch) > 1 {
		conditions, ops = nil, nil
		for _, r := range batch {
			ops = append(ops, clientv3.OpTxn(r.conditions, r.ops, nil))
		}
	}
	var before int64
	reply, err := remote.Send(ctx, s.pool, func(ctx context.Context, m *member) (*clientv3.TxnResponse, error) {
		before = s.latest.Load().GetRevision()
		return m.txn(ctx, conditions, ops)
	})
	for i, r := range batch {
		if r.before, r.err = before, err; err != nil {
			continue
		}
		if r.revision, r.reply = reply.Header.Revision, (*pb.TxnResponse)(reply); len(batch) > 1 {
			r.reply = reply.Responses[i].GetResponseTxn()
		}
	}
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
