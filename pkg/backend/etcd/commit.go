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
	err := txn.Validate()
	if err != nil {
		return 0, err
	}
	err = s.quota.reserve(ctx, bulk.Bytes(txn))
	if err != nil {
		return 0, err
	}
	leases, err := s.grantLeases(ctx, txn.Puts)
	if err != nil {
		return 0, err
	}
	revision, err := s.send(ctx, txn, leases)
	// After any other error the pulses may be live, so their leases must stay.
	if errors.Is(err, backend.ErrConflict) || errors.Is(err, backend.ErrFull) {
		s.revoke(leases...)
	}
	return revision, err
}

// grantLeases returns a lease for each put that is a pulse, and NoLease for each other.
func (s *store) grantLeases(ctx context.Context, puts []backend.Put) ([]clientv3.LeaseID, error) {
	leases := make([]clientv3.LeaseID, len(puts))
	for i, put := range puts {
		if put.TTL == 0 {
			continue
		}
		var err error
		leases[i], err = s.grant(ctx, s.RoundTTL(put.TTL))
		if err != nil {
			s.revoke(leases...)
			return nil, err
		}
	}
	return leases, nil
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

func (s *store) newRequest(txn backend.Txn, leases []clientv3.LeaseID) *request {
	r := &request{}
	for _, c := range txn.If {
		unchanged := clientv3.Compare(clientv3.ModRevision(s.root+c.Key), "=", int64(c.Revision))
		r.conditions = append(r.conditions, unchanged)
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
	return r
}

func (s *store) send(ctx context.Context, txn backend.Txn, leases []clientv3.LeaseID) (backend.Revision, error) {
	r := s.newRequest(txn, leases)
	err := s.commits.Commit(ctx, txn, 1, r)
	if err != nil {
		return 0, err
	}
	if errors.Is(r.err, rpctypes.ErrNoSpace) {
		// etcd may apply the very write that takes it past its quota, and report it as refused all the same.
		refused := s.wasNotApplied(ctx, txn, r.before)
		if refused {
			return 0, fullError(r.err)
		}
	}
	if r.err != nil {
		return 0, r.err
	}
	if !r.reply.Succeeded {
		return 0, backend.ErrConflict
	}
	s.revokeReplacedLeases(r.reply)
	for i, lease := range leases {
		if lease != clientv3.NoLease {
			s.leases.Set(txn.Puts[i].Key, lease)
		}
	}
	return backend.Revision(r.revision), nil
}

// revokeReplacedLeases frees the leases that [readIfPulse] has found in a commit.
func (s *store) revokeReplacedLeases(reply *pb.TxnResponse) {
	for _, op := range reply.Responses {
		for _, read := range op.GetResponseTxn().GetResponses() {
			for _, kv := range read.GetResponseRange().GetKvs() {
				s.leases.Forget(s.item(kv).Key)
				s.revoke(clientv3.LeaseID(kv.Lease))
			}
		}
	}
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
	reply, err := remote.Once(ctx, s.pool, func(ctx context.Context, m *member) (*clientv3.TxnResponse, error) {
		before = s.latest.Load().GetRevision()
		return m.txn(ctx, conditions, ops)
	})
	for i, r := range batch {
		r.before, r.err = before, err
		if err != nil {
			continue
		}
		r.revision, r.reply = reply.Header.Revision, (*pb.TxnResponse)(reply)
		if len(batch) > 1 {
			r.reply = reply.Responses[i].GetResponseTxn()
		}
	}
}

// readIfPulse reads a key before it is overwritten, to learn the lease that it leaves unused. Asking etcd for the
// previous value instead would also bring back large values that are no pulses.
func readIfPulse(key string) clientv3.Op {
	return clientv3.OpTxn(
		[]clientv3.Cmp{clientv3.Compare(clientv3.LeaseValue(key), "!=", clientv3.NoLease)},
		[]clientv3.Op{clientv3.OpGet(key)}, nil)
}

// wasNotApplied reports whether a read proves that txn, sent when etcd had reached revision before, was not applied.
func (s *store) wasNotApplied(ctx context.Context, txn backend.Txn, before int64) bool {
	keys := remote.Written(txn)
	kvs, err := remote.Retry(ctx, s.pool, func(ctx context.Context, m *member) ([]*mvccpb.KeyValue, error) {
		return m.read(ctx, keys)
	})
	if err != nil {
		return false
	}
	untouched := func(kv *mvccpb.KeyValue) bool { return kv != nil && kv.ModRevision <= before }
	present := func(kv *mvccpb.KeyValue) bool { return kv != nil }
	allPutsAbsent := len(txn.Puts) > 0 && !slices.ContainsFunc(kvs[:len(txn.Puts)], present)
	return len(keys) == 0 || slices.ContainsFunc(kvs, untouched) || allPutsAbsent
}

func fullError(cause error) error {
	return fmt.Errorf("%w: %w; compact and defragment etcd, then disarm its alarm", backend.ErrFull, cause)
}
