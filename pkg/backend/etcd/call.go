package etcd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// call makes a request as the store's user. If etcd refuses the token, call logs in and sends the request once more.
// etcd has done nothing then, so that is safe even for a commit.
func call[T any](ctx context.Context, m *member, request func(context.Context) (T, error)) (reply T, err error) {
	ctx = clientv3.WithRequireLeader(ctx)
	if m.user == "" {
		reply, err = request(ctx)
		return reply, fromGRPC(err)
	}
	var token *string
	for range 2 {
		token, err = m.logIn(ctx, token)
		if err != nil {
			return reply, fmt.Errorf("logging in as %q: %w", m.user, fromGRPC(err))
		}
		reply, err = request(withToken(ctx, *token))
		err = fromGRPC(err)
		if !isTokenRefused(err) {
			break
		}
	}
	return reply, err
}

func withToken(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, token)
}

func isTokenRefused(err error) bool {
	return errors.Is(err, rpctypes.ErrInvalidAuthToken) ||
		errors.Is(err, rpctypes.ErrAuthOldRevision) ||
		errors.Is(err, rpctypes.ErrUserEmpty)
}

// logIn returns a token other than refused. The token is empty while the cluster has authentication off.
func (m *member) logIn(ctx context.Context, refused *string) (*string, error) {
	current := m.token.Load()
	if current != refused {
		return current, nil
	}
	select {
	case m.loggingIn <- struct{}{}:
		defer func() { <-m.loggingIn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	current = m.token.Load() // another call may have logged in meanwhile
	if current != refused {
		return current, nil
	}
	auth := pb.NewAuthClient(m.client.ActiveConnection())
	reply, err := auth.Authenticate(ctx, &pb.AuthenticateRequest{Name: m.user, Password: m.password})
	if err != nil && !errors.Is(fromGRPC(err), rpctypes.ErrAuthNotEnabled) {
		return nil, err
	}
	token := reply.GetToken()
	m.token.Store(&token)
	return &token, nil
}

// fromGRPC turns a gRPC status into one of etcd's named errors, into a timeout, or else into its bare message.
func fromGRPC(err error) error {
	err = rpctypes.Error(err)
	s, isStatus := status.FromError(err)
	switch {
	case err == nil || !isStatus:
		return err
	case s.Code() == codes.Unavailable && isTimeoutMessage(s.Message()):
		return remote.ErrTimeout
	default:
		return errors.New(s.Message())
	}
}

// isTimeoutMessage recognises that gRPC gave up on a server that does not answer: while it dialled, in a handshake,
// or later. gRPC has no status code for that.
func isTimeoutMessage(message string) bool {
	phrases := []string{
		os.ErrDeadlineExceeded.Error(),
		context.DeadlineExceeded.Error(),
		net.ErrClosed.Error(),
		"keepalive ping failed",
	}
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
