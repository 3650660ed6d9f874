package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"
	"time"

	"github.com/lockd/lockd/internal/metrics"
	"github.com/lockd/lockd/internal/server"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/backend/embedded"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func ExampleClient_Acquire() {
	c, stop := clientOfNewDaemon() // in a program: client.New(client.Options{})
	defer stop()
	ctx := context.Background()

	l, err := c.Acquire(ctx, "prod/network", client.Request{Wait: time.Minute, Who: "migrator"})
	if err != nil {
		log.Fatal(err)
	}
	// Do the work under l.Context(), which ends if the lease is lost.
	fmt.Println("working with token", l.Token)

	_, err = c.Acquire(ctx, "prod/network", client.Request{})
	held, ok := errors.AsType[*lease.HeldError](err)
	if ok {
		fmt.Println("a second caller learns:", held)
	}
	fmt.Println("release:", l.Release(ctx))
	// Output:
	// working with token 1
	// a second caller learns: prod/network is held by migrator
	// release: <nil>
}

func ExampleLease_Context() {
	c, stop := clientOfNewDaemon()
	defer stop()
	ctx := context.Background()

	l, err := c.Acquire(ctx, "prod/network", client.Request{})
	if err != nil {
		log.Fatal(err)
	}
	defer l.Detach()
	_, err = c.Revoke(ctx, "prod/network", lease.Intervention{Who: "on-call"})
	if err != nil {
		log.Fatal(err)
	}
	<-l.Context().Done()
	fmt.Println(context.Cause(l.Context()))
	// Output: the lease on prod/network has ended: revoked (by on-call)
}

func ExampleClient_Reconcile() {
	c, stop := clientOfNewDaemon()
	defer stop()

	err := c.Reconcile(context.Background(), "stacks/web", client.Reconciliation{
		Budget: 5 * time.Minute,
		Work: func(ctx context.Context, l *client.Lease) error {
			fmt.Println("updating under token", l.Token)
			return errors.Join(ctx.Err(), errors.New("quota exceeded"))
		},
		Report: func(ctx context.Context, workErr error) error {
			fmt.Println("status:", workErr)
			return ctx.Err()
		},
	})
	fmt.Println("result:", err)
	// Output:
	// updating under token 1
	// status: quota exceeded
	// result: quota exceeded
}

// clientOfNewDaemon stands in for a running `lockd serve`.
func clientOfNewDaemon() (c *client.Client, stop func()) {
	dir := must(os.MkdirTemp("", "lockd"))
	store, quiet := must(embedded.Open(dir)), slog.New(slog.DiscardHandler)
	leases := must(lease.Open(context.Background(), store, lease.Options{}))
	s := server.New(server.Options{Log: quiet, Metrics: metrics.New("example")})
	s.Attach(leases, state.New(store, leases, state.LocalLimits, quiet))
	web := httptest.NewServer(s)
	return must(client.New(client.Options{Addr: web.URL})), func() {
		web.Close()
		leases.Close()
		store.Close()
		os.RemoveAll(dir)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
