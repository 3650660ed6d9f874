package etcd

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// member is the connection to one etcd server.
//
// It calls the client's gRPC stubs directly. The wrappers around them wait for a dead server without saying why,
// reopen a broken watch silently, and have etcd hash the password again for every renewal.
type member struct {
	store    *store
	endpoint string
	client   *clientv3.Client
	kv       clientv3.KV
	lease    pb.LeaseClient

	user, password string
	token          atomic.Pointer[string] // nil until logged in
	loggingIn      chan struct{}          // a mutex whose wait a context can end
}

func (s *store) newMember(endpoint string, options Options) (*member, error) {
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            []string{endpoint},
		TLS:                  options.TLS,
		Logger:               zap.NewNop(),
		MaxUnaryRetries:      1, // one attempt in all: the pool decides what is repeated, and where
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			// By default gRPC waits up to two minutes before it dials again, and pulses would lapse meanwhile.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: backoff.Config{
					BaseDelay:  50 * time.Millisecond,
					Multiplier: 1.6,
					Jitter:     0.2,
					MaxDelay:   400 * time.Millisecond,
				},
				MinConnectTimeout: 5 * time.Second,
			}),
		},
	})
	if err != nil {
		return nil, fmt.Errorf("etcd at %s: %w", endpoint, err)
	}
	conn := client.ActiveConnection()
	return &member{
		store:     s,
		endpoint:  endpoint,
		client:    client,
		kv:        clientv3.NewKVFromKVClient(pb.NewKVClient(conn), nil),
		lease:     pb.NewLeaseClient(conn),
		user:      options.User,
		password:  options.Password,
		loggingIn: make(chan struct{}, 1),
	}, nil
}

func (m *member) String() string { return "etcd at " + m.endpoint }

func (m *member) Probe(ctx context.Context) error {
	_, err := m.get(ctx, m.store.root, clientv3.WithCountOnly())
	return err
}

func (m *member) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	reply, err := call(ctx, m, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return m.kv.Get(ctx, key, options...)
	})
	if err == nil {
		m.store.latest.Store(reply.Header)
	}
	return reply, err
}

func (m *member) txn(ctx context.Context, conditions []clientv3.Cmp, ops []clientv3.Op) (*clientv3.TxnResponse, error) {
	if len(ops) == 0 { // with nothing to read or write, a member would answer from its own, maybe stale, copy
		ops = []clientv3.Op{clientv3.OpGet(m.store.root, clientv3.WithCountOnly())}
	}
	reply, err := call(ctx, m, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return m.kv.Txn(ctx).If(conditions...).Then(ops...).Commit()
	})
	if err == nil {
		m.store.latest.Store(reply.Header)
	}
	return reply, err
}
