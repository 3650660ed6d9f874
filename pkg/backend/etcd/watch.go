package etcd

import (
	"context"
	"fmt"
	"io"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

const probeEvery = time.Second

func (s *store) Watch(ctx context.Context, prefix string, apply func([]backend.Item)) error {
	type snapshot struct {
		*clientv3.GetResponse
		from *member
	}
	first, err := remote.Retry(ctx, s.pool, func(ctx context.Context, m *member) (snapshot, error) {
		reply, err := m.get(ctx, s.root+prefix, clientv3.WithPrefix())
		return snapshot{reply, m}, err
	})
	if err != nil {
		return err
	}
	apply(s.items(first.Kvs))
	m, next := first.from, first.Header.Revision+1
	return s.pool.Watch(ctx, m, probeEvery, m.Probe, func(ctx context.Context) error {
		stream, err := m.watch(ctx, s.root+prefix, next)
		if err != nil {
			return err
		}
		for {
			reply, err := stream.Recv()
			switch {
			case err != nil:
				return fromGRPC(err)
			case reply.CompactRevision != 0:
				return rpctypes.ErrCompacted
			case reply.Canceled:
				return fmt.Errorf("etcd ended the watch: %s", reply.CancelReason)
			case len(reply.Events) > 0: // etcd splits a revision over replies only if asked to
				apply(s.changes(reply.Events))
			}
		}
	})
}

func (m *member) watch(ctx context.Context, prefix string, from int64) (pb.Watch_WatchClient, error) {
	return call(ctx, m, func(ctx context.Context) (pb.Watch_WatchClient, error) {
		stream, err := pb.NewWatchClient(m.client.ActiveConnection()).Watch(ctx)
		if err != nil {
			return nil, err
		}
		create := &pb.WatchCreateRequest{
			Key:           []byte(prefix),
			RangeEnd:      []byte(clientv3.GetPrefixRangeEnd(prefix)),
			StartRevision: from,
		}
		err = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}})
		return stream, ignoring(err, io.EOF) // after io.EOF, Recv returns the cause
	})
}

func (s *store) changes(events []*mvccpb.Event) []backend.Item {
	items := make([]backend.Item, len(events))
	for i, event := range events {
		items[i] = s.item(event.Kv)
		if event.Type == clientv3.EventTypeDelete {
			items[i].Revision = 0
		} else if event.Kv.Lease != 0 && s.leases.Get(items[i].Key) == clientv3.NoLease {
			s.leases.Set(items[i].Key, clientv3.LeaseID(event.Kv.Lease))
		}
	}
	return items
}
