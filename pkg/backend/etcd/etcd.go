// Package etcd is a [backend.Store] on etcd 3.4 or later, for any number of processes at once.
//
// A pulse is a key with an etcd lease of its own. An election gives every pulse a whole TTL.
// The store never compacts etcd's history: the cluster must be set to do that.
package etcd

import (
	"context"
	"crypto/tls"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// minTTL is etcd's shortest lease at its default election timeout.
const minTTL = 2 * time.Second

// Options says where the cluster is and how to get in.
type Options struct {
	// Endpoints are members of one cluster, each as HOST:PORT or as a URL. There must be at least one.
	Endpoints []string
	// Prefix keeps this store's keys apart from those of any other prefix. Empty means "lockd".
	Prefix string
	// TLS is for the endpoints that are not http:// URLs. If it is nil, only https:// URLs use TLS.
	TLS *tls.Config
	// User and Password are those of an etcd user. An empty User means not to log in.
	User, Password string
	// MetricsURLs are where the members serve /metrics, which tell their quota. Nil means at the endpoints.
	MetricsURLs []string
}

type store struct {
	root    string
	members []*member
	pool    *remote.Pool[*member]
	// leases caches the etcd lease of each pulse.
	leases  remote.Hints[clientv3.LeaseID]
	commits remote.Batcher[*request]
	quota   *quota

	// latest is the header of a recent reply: etcd has reached at least that revision and term.
	latest atomic.Pointer[pb.ResponseHeader]
	// raisedTTL is the cluster's shortest lease, in seconds, once it has been seen to raise a shorter one.
	raisedTTL atomic.Int64
}

// Open returns the store without contacting etcd, so it succeeds while the cluster is down.
func Open(ctx context.Context, options Options) (backend.Store, error) {
	root, err := remote.CheckOpen(ctx, "etcd", options.Prefix, options.Endpoints)
	if err != nil {
		return nil, err
	}
	s := &store{root: root, leases: remote.NewHints[clientv3.LeaseID]()}
	s.quota = newQuota(options, s.status)
	for _, endpoint := range options.Endpoints {
		m, err := s.newMember(endpoint, options)
		if err != nil {
			s.disconnect()
			return nil, err
		}
		s.members = append(s.members, m)
	}
	s.pool = remote.NewPool(s.members)
	s.commits.Capacity, s.commits.Send = maxBatch, s.sendBatch
	return s, nil
}

func (s *store) Close() error {
	s.pool.Close()
	s.disconnect()
	return nil
}

func (s *store) disconnect() {
	for _, m := range s.members {
		m.client.Close()
	}
}

func (s *store) RoundTTL(ttl time.Duration) time.Duration {
	return remote.WholeSeconds(ttl, max(minTTL, time.Duration(s.raisedTTL.Load())*time.Second))
}
