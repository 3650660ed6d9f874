package bench

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
)

// locker waits for a name, and keeps it alive until unlock.
type locker func(ctx context.Context, name string) (unlock func() error, err error)

func lockdLocker(d *rig.Daemon) locker {
	return func(ctx context.Context, name string) (func() error, error) {
		l, err := d.Client.Acquire(ctx, name, client.Request{Wait: client.Forever})
		return func() error { return l.Release(ctx) }, err
	}
}

func lockdOn(t testing.TB, store *cluster.Cluster) *rig.Daemon {
	return rig.StartDaemon(t, rig.DaemonOptions{Store: store.Spec("lockd")})
}

// etcdLocker takes a fresh etcd lease for each lock, as a run must. Revoking it unlocks.
func etcdLocker(etcd *clientv3.Client) locker {
	return func(ctx context.Context, name string) (func() error, error) {
		session, err := concurrency.NewSession(etcd)
		if err != nil {
			return nil, err
		}
		mutex := concurrency.NewMutex(session, name)
		return func() error { return errors.Join(mutex.Unlock(ctx), session.Close()) }, mutex.Lock(ctx)
	}
}

// reusingEtcdLocker keeps one etcd lease for each name, as only a long-lived program can.
func reusingEtcdLocker(etcd *clientv3.Client) locker {
	var sessions sync.Map
	return func(ctx context.Context, name string) (func() error, error) {
		session, ok := sessions.Load(name)
		if !ok {
			var err error
			session, err = concurrency.NewSession(etcd)
			if err != nil {
				return nil, err
			}
			sessions.Store(name, session)
		}
		mutex := concurrency.NewMutex(session.(*concurrency.Session), name)
		return func() error { return mutex.Unlock(ctx) }, mutex.Lock(ctx)
	}
}

func consulClient(t testing.TB, consul *cluster.Cluster) *api.Client {
	transport := &http.Transport{MaxIdleConnsPerHost: 2 * callers}
	address := consul.Nodes[0].Endpoint
	config := api.Config{Address: address, Scheme: "http", HttpClient: &http.Client{Transport: transport}}
	return rig.Must(api.NewClient(&config))(t)
}

// consulLocker leaves out api.Lock's watch on its key, which costs a connection each time: Consul allows 200.
func consulLocker(consul *api.Client) locker {
	return func(_ context.Context, name string) (func() error, error) {
		session, _, err := consul.Session().Create(&api.SessionEntry{TTL: "15s", LockDelay: time.Millisecond}, nil)
		if err != nil {
			return nil, err
		}
		pair := &api.KVPair{Key: name, Session: session}
		got, _, err := consul.KV().Acquire(pair, nil)
		if err == nil && !got {
			err = errors.New("the key is held")
		}
		return func() error {
			_, _, err := consul.KV().Release(pair, nil)
			_, destroyErr := consul.Session().Destroy(session, nil)
			return errors.Join(err, destroyErr)
		}, err
	}
}

func consulAPILocker(consul *api.Client) locker {
	return func(ctx context.Context, name string) (func() error, error) {
		lock, err := consul.LockOpts(&api.LockOptions{Key: name, LockDelay: time.Millisecond})
		if err != nil {
			return nil, err
		}
		_, err = lock.Lock(ctx.Done())
		return lock.Unlock, err
	}
}
