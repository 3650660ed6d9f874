package faults_test

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// Consul allows a client 200 connections, so this fails if a waiter costs one.
func TestLongQueueOnConsulIsServedInOrder(t *testing.T) {
	t.Parallel()
	const waiters, name = 300, "popular"
	d := rig.StartDaemon(t, rig.DaemonOptions{Store: cluster.Start(t, cluster.Consul, cluster.Options{}).Spec("lockd")})
	first := acquireOf(name, lease.Request{TTL: lease.Duration(time.Hour)})
	first.expect(t, d, http.StatusOK)

	type turn struct {
		grant lease.Lease
		err   error
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*rig.Patience)
	defer cancel()
	turns := make(chan turn, waiters)
	for i := range waiters {
		go func() {
			l, err := d.Client.Acquire(ctx, name, client.Request{Who: strconv.Itoa(i), Wait: client.Forever})
			if err != nil {
				turns <- turn{err: fmt.Errorf("waiter %d: %w", i, err)}
				return
			}
			turns <- turn{l.Lease, l.Release(ctx)}
		}()
		arrived := i + 1
		if arrived%20 == 0 {
			d.AwaitWaiters(name, arrived)
		}
	}
	var queued, served []string
	for _, w := range d.Status(name).Waiters {
		queued = append(queued, w.Who)
	}
	first.then(http.MethodDelete).expect(t, d, http.StatusNoContent)

	var grants []lease.Lease
	for range waiters {
		turn := <-turns
		grants = append(grants, rig.Must(turn.grant, turn.err)(t))
	}
	slices.SortFunc(grants, func(a, b lease.Lease) int { return cmp.Compare(a.Token, b.Token) })
	for _, l := range grants {
		served = append(served, l.Who)
	}
	if !slices.Equal(served, queued) {
		t.Errorf("served in the order\n%v\nbut queued in the order\n%v", served, queued)
	}
}
