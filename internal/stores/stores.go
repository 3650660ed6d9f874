// Package stores opens the store that a --store value names:
//
//	DIR
//	etcd://HOST:PORT,HOST:PORT/PREFIX
//	consul://HOST:PORT,HOST:PORT/PREFIX
//
// Credentials, and the hosts if none are named, come from the variables that etcdctl and consul read.
package stores

import (
	"context"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/consul"
	"github.com/lockd/lockd/pkg/backend/embedded"
	"github.com/lockd/lockd/pkg/backend/etcd"
)

// Open opens the store that spec names. It does not contact etcd or Consul, so it succeeds while they are down.
func Open(ctx context.Context, spec string) (backend.Store, error) {
	at, err := parseSpec(spec)
	if err != nil {
		return nil, err
	}
	switch at.scheme {
	case etcdScheme:
		options, err := etcdOptions(at)
		if err != nil {
			return nil, err
		}
		return etcd.Open(ctx, options)
	case consulScheme:
		options, err := consulOptions(at)
		if err != nil {
			return nil, err
		}
		return consul.Open(ctx, options)
	default:
		return embedded.Open(spec)
	}
}

// Shared reports whether spec names a store that several daemons can use at once.
func Shared(spec string) bool {
	at, err := parseSpec(spec)
	return err == nil && at.scheme != ""
}
