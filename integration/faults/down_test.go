package faults_test

import (
	"net/http"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func TestStoreIsDown(t *testing.T) {
	t.Parallel()
	// A lone member of an older etcd can lose what it has acknowledged when it is killed; the daemon warns of that.
	for _, kind := range []cluster.Kind{cluster.CurrentEtcd, cluster.Consul} {
		for _, c := range []struct {
			name, cause string
			stop, start func(*cluster.Node)
		}{
			{"killed", "connection refused", (*cluster.Node).Kill, (*cluster.Node).Restart},
			{"frozen", "no answer in time", (*cluster.Node).Pause, (*cluster.Node).Resume},
		} {
			t.Run(string(kind)+"/"+c.name, func(t *testing.T) {
				t.Parallel()
				store := cluster.Start(t, kind, cluster.Options{})
				node, options := store.Nodes[0], rig.DaemonOptions{Store: store.Spec("lockd")}
				cause := regexp.MustCompile(regexp.QuoteMeta(node.Endpoint) + ".*" + c.cause)
				running := rig.StartDaemon(t, options)
				acquire := acquireOf("prod", lease.Request{Who: "the holder", TTL: lease.Duration(time.Hour)})
				acquire.expect(t, running, http.StatusOK)
				request{http.MethodPost, "/tf/prod", acquire.secret, []byte("the state")}.
					expect(t, running, http.StatusOK)

				c.stop(node)
				daemons := []*rig.Daemon{running, rig.LaunchDaemon(t, options)}
				for _, d := range daemons {
					// A daemon names the cause once its first call to the store has failed.
					rig.Eventually(t, "/readyz to give the cause", func() bool {
						readiness := request{method: http.MethodGet, path: "/readyz"}
						a, err := readiness.send(t.Context(), d.Addr, rig.Patience)
						return err == nil && cause.Match(a.body)
					})
				}
				var calls sync.WaitGroup
				for _, d := range daemons {
					for _, r := range callsThatNeedTheStore(acquire.secret) {
						calls.Go(func() {
							a, err := r.send(t.Context(), d.Addr, rig.Patience)
							if err != nil || a.status != http.StatusServiceUnavailable || !cause.Match(a.body) {
								t.Errorf("%s %s answered %v, %v; want 503 with %q", r.method, r.path, a, err, cause)
							}
						})
					}
					request{method: http.MethodGet, path: "/healthz"}.expect(t, d, http.StatusOK)
					request{method: http.MethodGet, path: "/metrics"}.expect(t, d, http.StatusOK)
				}
				calls.Wait()

				c.start(node)
				for _, d := range daemons {
					d.AwaitReady()
					acquire.then(http.MethodPut).expect(t, d, http.StatusOK)
					got := d.State("prod", 0)
					if got != "the state" {
						t.Errorf("the state is %q afterwards", got)
					}
				}
			})
		}
	}
}

// callsThatNeedTheStore gives each call that changes a lock a name of its own, since those on one name take turns.
func callsThatNeedTheStore(secret string) []request {
	lock := []byte(`{"ID": "a Terraform's lock"}`)
	return []request{
		{method: http.MethodGet, path: "/readyz"},
		{method: http.MethodGet, path: "/v1/locks"},
		{method: http.MethodGet, path: "/v1/locks/prod"},
		{method: http.MethodGet, path: "/v1/locks/never-used"},
		{method: http.MethodGet, path: "/v1/history/prod"},
		{method: http.MethodGet, path: "/v1/versions/prod"},
		{method: http.MethodGet, path: "/v1/state/prod"},
		{method: http.MethodGet, path: "/tf/prod"},
		{method: http.MethodGet, path: "/tf/never-used"},
		{method: http.MethodPost, path: "/tf/prod", secret: secret, body: []byte("a later state")},
		{method: http.MethodPut, path: "/v1/locks/prod", secret: secret},
		acquireOf("prod", lease.Request{}),
		acquireOf("queued", lease.Request{Wait: lease.Duration(time.Hour)}),
		{method: http.MethodDelete, path: "/v1/locks/released", secret: secret},
		{method: "LOCK", path: "/tf/locked", body: lock},
		{method: "UNLOCK", path: "/tf/unlocked", body: lock},
	}
}
