package page_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// daemon starts one for a test that runs beside the others.
func daemon(t *testing.T) *rig.Daemon {
	t.Helper()
	t.Parallel()
	return rig.StartDaemon(t, rig.DaemonOptions{})
}

func acquire(t *testing.T, c *client.Client, name string, r client.Request) *client.Lease {
	t.Helper()
	l := rig.Must(c.Acquire(t.Context(), name, r))(t)
	t.Cleanup(l.Detach)
	return l
}

func finish(t *testing.T, l *client.Lease, outcome lease.Outcome) {
	t.Helper()
	err := l.Finish(t.Context(), outcome)
	if err != nil {
		t.Fatal(err)
	}
}

func hold(t *testing.T, c *client.Client, name, who, reason string) {
	t.Helper()
	request := lease.HoldRequest{For: lease.Duration(2 * time.Hour), Who: who, Reason: reason}
	rig.Must(c.Hold(t.Context(), name, request))(t)
}

// enqueue returns once who is in a name's queue. It keeps the lease, if it gets it, until the test ends.
func enqueue(t *testing.T, d *rig.Daemon, name, who, operation string) {
	t.Helper()
	ahead := len(d.Status(name).Waiters)
	ctx, cancel := context.WithCancel(t.Context())
	var waiting sync.WaitGroup
	t.Cleanup(func() { cancel(); waiting.Wait() })
	waiting.Go(func() {
		l, err := d.Client.Acquire(ctx, name, client.Request{Who: who, Operation: operation, Wait: client.Forever})
		if err == nil {
			<-ctx.Done()
			l.Detach()
		}
	})
	d.AwaitWaiters(name, ahead+1)
}
