package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// member is the connection to one etcd server.
//
// It calls the client's gRPC stubs directly. The wrappers around them wait for a dead server without saying why,
// reopen a broken watch in silence, and have etcd hash the password again for every renewal.
type member struct {
	store    *store
	endpoint string
	client   *clientv3.Client
	kv       clientv3.KV
	lease    pb.LeaseClient

	user, password string
	token          atomic.Pointer[string] // nil until logged in
	loggingIn      chan struct{}          // a lock that a context can stop waiting for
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
			// By default gRPC waits up to two minutes before it dials again, long after etcd is back and pulses have lapsed.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 400 * time.Millisecond},
				MinConnectTimeout: 5 * time.Second,
			}),
		},
	})
	if err != nil {
		return nil, fmt.Errorf("etcd at %s: %w", endpoint, err)
	}
	conn := client.ActiveConnection()
	return &member{
		store: s, endpoint: endpoint, client: client,
		kv: clientv3.NewKVFromKVClient(pb.NewKVClient(conn), nil), lease: pb.NewLeaseClient(conn),
		user: options.User, password: options.Password, loggingIn: make(chan struct{}, 1),
	}, nil
}

func (m *member) String() string { return "etcd at " + m.endpoint }

func (m *member) Probe(ctx context.Context) error {
	_, err := m.get(ctx, m.store.root, clientv3.WithCountOnly())
	return err
}

func (m *member) get(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	reply, err := call(ctx, m, func(ctx context.Context) (*clientv3.GetResponse, error) { return m.kv.Get(ctx, key, options...) })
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

// call makes a request as the store's user. If etcd refuses the token, it has done nothing, so even a commit may be sent again.
func call[T any](ctx context.Context, m *member, request func(context.Context) (T, error)) (reply T, err error) {
	ctx = clientv3.WithRequireLeader(ctx)
	if m.user == "" {
		reply, err = request(ctx)
		return reply, plain(err)
	}
	var token *string
	for range 2 {
		if token, err = m.logIn(ctx, token); err != nil {
			return reply, fmt.Errorf("logging in as %q: %w", m.user, plain(err))
		}
		if *token == "" {
			reply, err = request(ctx)
		} else {
			reply, err = request(metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token))
		}
		if err = plain(err); !refusesToken(err) {
			break
		}
	}
	return reply, err
}

func refusesToken(err error) bool {
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrAuthOldRevision) || errors.Is(err, rpctypes.ErrUserEmpty)
}

// logIn returns a token other than refused. The token is empty while the cluster has authentication off.
func (m *member) logIn(ctx context.Context, refused *string) (*string, error) {
	if token := m.token.Load(); token != refused {
		return token, nil
	}
	select {
	case m.loggingIn <- struct{}{}:
		defer func() { <-m.loggingIn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if token := m.token.Load(); token != refused {
		return token, nil
	}
	reply, err := pb.NewAuthClient(m.client.ActiveConnection()).Authenticate(ctx, &pb.AuthenticateRequest{Name: m.user, Password: m.password})
	if err != nil && !errors.Is(plain(err), rpctypes.ErrAuthNotEnabled) {
		return nil, err
	}
	token := reply.GetToken()
	m.token.Store(&token)
	return &token, nil
}

// gaveUp is how gRPC words, and only words, its hanging up on a silent server: while it dials, in a handshake, and later.
var gaveUp = []string{os.ErrDeadlineExceeded.Error(), context.DeadlineExceeded.Error(), net.ErrClosed.Error(), "keepalive ping failed"}

// plain turns a gRPC status into one of etcd's named errors, or else into its bare message.
func plain(err error) error {
	err = rpctypes.Error(err)
	switch s, ok := status.FromError(err); {
	case !ok || err == nil:
		return err
	case s.Code() == codes.Unavailable && slices.ContainsFunc(gaveUp, func(words string) bool { return strings.Contains(s.Message(), words) }):
		return remote.ErrSilent
	default:
		return errors.New(s.Message())
	}
}
