package faults_test

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

// A load balancer can give up on a call, and Terraform repeat it, while the first daemon is still at work on it.
func TestAttemptHeldUpByTheStoreDoesNotUndoLaterWrites(t *testing.T) {
	t.Parallel()
	store := cluster.Start(t, cluster.Etcd, cluster.Options{})
	var armed atomic.Pointer[trap]
	slowLink := newLink(t, &armed, store.Endpoints()...)
	slow := rig.StartDaemon(t, rig.DaemonOptions{Store: store.Spec("lockd", slowLink.endpoints...)})
	quick := rig.StartDaemon(t, rig.DaemonOptions{Store: store.Spec("lockd")})
	acquire := acquireOf("prod", lease.Request{})
	acquire.expect(t, quick, http.StatusOK)
	write := func(state string) request { return request{http.MethodPost, "/tf/prod", acquire.secret, []byte(state)} }

	slowLink.set(stalled)
	var attempt sync.WaitGroup
	sent, markSent := context.WithCancel(t.Context())
	trace := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { markSent() }}
	traced := httptrace.WithClientTrace(t.Context(), trace)
	attempt.Go(func() {
		defer markSent()
		_, err := write("older").send(traced, slow.Addr, rig.Patience)
		if err != nil {
			t.Error(err)
		}
	})
	<-sent.Done()
	write("older").expect(t, quick, http.StatusOK)
	write("newer").expect(t, quick, http.StatusOK)
	slowLink.set(working)
	attempt.Wait()
	got := quick.State("prod", 0)
	if got != "newer" {
		t.Errorf("the state is %q, want %q", got, "newer")
	}
}
