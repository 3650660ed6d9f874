// Package consul is a [backend.Store] on Consul's key/value store, for any number of processes at once.
//
// A pulse is a key locked by a session of its own. Consul takes twice the TTL to end a session, so a running Watch
// deletes a pulse that it has seen go a whole TTL without a renewal. A pulse that nobody watches lapses late.
//
// A List that needs several pages, or is not the first of them, reads its items at more than one moment.
package consul

import (
	"context"
	"crypto/tls"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// minTTL is Consul's shortest session.
const minTTL = 10 * time.Second

// Options says where Consul is and how to get in.
// As in any Consul client, CONSUL_HTTP_AUTH, CONSUL_NAMESPACE and CONSUL_PARTITION apply too.
type Options struct {
	// Endpoints are agents of one datacenter, each as an http://, https:// or unix:// URL. There must be at least one.
	Endpoints []string
	// Prefix keeps this store's keys apart from those of any other prefix. Empty means "lockd".
	Prefix string
	// TLS is for https:// endpoints. Nil means the system's defaults.
	TLS *tls.Config
	// Token is an ACL token. Empty means the one in CONSUL_HTTP_TOKEN_FILE or CONSUL_HTTP_TOKEN, if any.
	Token string
}

type store struct {
	names  names
	agents []*agent
	pool   *remote.Pool[*agent]
	// hints caches the entry of each key, so that a commit or a renewal seldom has to read it first.
	hints   remote.Hints[entry]
	commits remote.Batcher[*request]
}

// Open returns the store without contacting Consul, so it succeeds while Consul is down.
func Open(ctx context.Context, options Options) (backend.Store, error) {
	root, err := remote.CheckOpen(ctx, "Consul", options.Prefix, options.Endpoints)
	if err != nil {
		return nil, err
	}
	s := &store{names: names{root}, hints: remote.NewHints[entry]()}
	for _, endpoint := range options.Endpoints {
		a, err := newAgent(endpoint, s.names, options)
		if err != nil {
			return nil, err
		}
		s.agents = append(s.agents, a)
	}
	s.pool = remote.NewPool(s.agents)
	s.commits.Capacity, s.commits.Send = maxTxnOps, s.sendBatch
	return s, nil
}

func (s *store) Close() error {
	s.pool.Close()
	for _, a := range s.agents {
		a.calls.transport.CloseIdleConnections()
		a.watches.transport.CloseIdleConnections()
	}
	return nil
}

func (*store) RoundTTL(ttl time.Duration) time.Duration { return remote.WholeSeconds(ttl, minTTL) }
