package consul

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// sessionNode is a node in Consul's catalog that has no agent. A session ends when its node leaves,
// so on an agent's own node, a mere restart of that agent would end the pulses of live holders.
const sessionNode = "lockd-sessions"

// createSessions returns a session for each put that is a pulse, and an empty string for each other.
func (s *store) createSessions(ctx context.Context, puts []backend.Put) ([]string, error) {
	sessions := make([]string, len(puts))
	for i, put := range puts {
		if put.TTL == 0 {
			continue
		}
		var err error
		sessions[i], err = remote.Once(ctx, s.pool, func(ctx context.Context, a *agent) (string, error) {
			return a.calls.createSession(ctx, s.RoundTTL(put.TTL))
		})
		if err != nil {
			s.destroySessions(sessions...)
			return nil, err
		}
	}
	return sessions, nil
}

func (c client) createSession(ctx context.Context, ttl time.Duration) (string, error) {
	session := &api.SessionEntry{
		Name:      c.names.root,
		Node:      sessionNode,
		TTL:       ttl.String(),
		Behavior:  api.SessionBehaviorDelete,
		LockDelay: time.Millisecond, // zero would mean 15 s
	}
	id, _, err := c.Session().CreateNoChecks(session, writeOptions(ctx))
	if err != nil && strings.Contains(err.Error(), "Missing node registration") {
		node := &api.CatalogRegistration{
			Node:           sessionNode,
			SkipNodeUpdate: true,
			NodeMeta:       map[string]string{"external-node": "true"},
		}
		_, err = c.Catalog().Register(node, writeOptions(ctx))
		if err != nil {
			return "", fmt.Errorf("registering the node %q: %w", sessionNode, err)
		}
		id, _, err = c.Session().CreateNoChecks(session, writeOptions(ctx))
	}
	if err != nil {
		return "", fmt.Errorf("creating a session on the node %q: %w", sessionNode, err)
	}
	return id, nil
}

// destroySessions frees sessions in the background. They must hold no key, and not be about to get one.
func (s *store) destroySessions(sessions ...string) {
	for _, id := range sessions {
		if id == "" {
			continue
		}
		s.pool.CleanUp(func(ctx context.Context, a *agent) error {
			_, err := a.calls.Session().Destroy(id, writeOptions(ctx))
			return err
		})
	}
}
