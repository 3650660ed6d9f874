package etcd

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

func (s *store) Get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	err := remote.CheckGet(keys)
	if err != nil {
		return nil, err
	}
	return remote.Retry(ctx, s.pool, func(ctx context.Context, m *member) ([]backend.Item, error) {
		kvs, err := m.read(ctx, keys)
		if err != nil {
			return nil, err
		}
		items := make([]backend.Item, len(keys))
		// etcd gives the time left of only one lease in a call, so those calls run in parallel.
		var expiries errgroup.Group
		for i, kv := range kvs {
			revision := backend.Revision(kv.GetModRevision())
			items[i] = backend.Item{Key: keys[i], Value: kv.GetValue(), Revision: revision}
			if kv.GetLease() != 0 {
				s.leases.Set(keys[i], clientv3.LeaseID(kv.Lease))
				expiries.Go(func() (err error) {
					items[i].Expires, err = m.expiry(ctx, kv.Lease)
					return err
				})
			}
		}
		err = expiries.Wait()
		if err != nil {
			return nil, err
		}
		return items, nil
	})
}

// read returns keys as of one moment, with nil for each that is absent.
func (m *member) read(ctx context.Context, keys []string) ([]*mvccpb.KeyValue, error) {
	reads := make([]clientv3.Op, len(keys))
	for i, key := range keys {
		reads[i] = clientv3.OpGet(m.store.root + key)
	}
	reply, err := m.txn(ctx, nil, reads)
	if errors.Is(err, rpctypes.ErrNoSpace) {
		return m.readOneByOne(ctx, keys)
	}
	if err != nil {
		return nil, err
	}
	kvs := make([]*mvccpb.KeyValue, len(keys))
	for i := range kvs {
		kvs[i] = firstOrNil(reply.Responses[i].GetResponseRange().GetKvs())
	}
	return kvs, nil
}

// readOneByOne is for an older etcd that is full, and so refuses even a transaction that only reads.
func (m *member) readOneByOne(ctx context.Context, keys []string) ([]*mvccpb.KeyValue, error) {
	kvs := make([]*mvccpb.KeyValue, len(keys))
	var revision int64 // zero asks for the latest
	for i, key := range keys {
		reply, err := m.get(ctx, m.store.root+key, clientv3.WithRev(revision))
		if err != nil {
			return nil, err
		}
		kvs[i] = firstOrNil(reply.Kvs)
		revision = cmp.Or(revision, reply.Header.Revision)
	}
	return kvs, nil
}

func firstOrNil(kvs []*mvccpb.KeyValue) *mvccpb.KeyValue {
	if len(kvs) == 0 {
		return nil
	}
	return kvs[0]
}

func (s *store) List(ctx context.Context, prefix, after string, limit int) ([]backend.Item, error) {
	if limit <= 0 { // to etcd, that means no limit
		return nil, ctx.Err()
	}
	return remote.Retry(ctx, s.pool, func(ctx context.Context, m *member) ([]backend.Item, error) {
		reply, err := m.get(ctx, s.root+max(prefix, after+"\x00"),
			clientv3.WithRange(clientv3.GetPrefixRangeEnd(s.root+prefix)), clientv3.WithLimit(int64(limit)))
		if err != nil {
			return nil, err
		}
		return s.items(reply.Kvs), nil
	})
}

func (s *store) item(kv *mvccpb.KeyValue) backend.Item {
	key := strings.TrimPrefix(string(kv.Key), s.root)
	return backend.Item{Key: key, Value: kv.Value, Revision: backend.Revision(kv.ModRevision)}
}

func (s *store) items(kvs []*mvccpb.KeyValue) []backend.Item {
	items := make([]backend.Item, len(kvs))
	for i, kv := range kvs {
		items[i] = s.item(kv)
	}
	return items
}
