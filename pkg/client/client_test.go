package client

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/internal/metrics"
	"github.com/lockd/lockd/internal/server"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	name = "prod/network"
	ttl  = 2 * time.Minute

	firstDaemon, secondDaemon = "127.0.0.1:1", "127.0.0.1:2"
)

type fault int

const (
	none fault = iota
	refused
	hung
	answerLost
)

// network carries calls to two real daemons without sockets, so that time can be fake.
type network struct {
	*testing.T
	daemons map[string]http.Handler

	mu       sync.Mutex
	faults   map[string]fault
	renewals []time.Time
}

func onNetwork(t *testing.T, story func(*network)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		n := &network{T: t, daemons: map[string]http.Handler{}, faults: map[string]fault{}}
		store, log := faulty.Open(t, t.TempDir()), slog.New(slog.DiscardHandler)
		for _, host := range []string{firstDaemon, secondDaemon} {
			leases, err := lease.Open(t.Context(), store, lease.Options{})
			n.ok(err)
			t.Cleanup(leases.Close)
			s := server.New(server.Options{Log: log, Metrics: metrics.New("test")})
			s.Attach(leases, state.New(store, leases, state.LocalLimits, log))
			n.daemons[host] = s
		}
		story(n)
	})
}

func (n *network) RoundTrip(r *http.Request) (*http.Response, error) {
	n.mu.Lock()
	f := n.faults[r.URL.Host]
	if f == answerLost {
		n.faults[r.URL.Host] = none
	}
	if r.Method == http.MethodPut && f == none {
		n.renewals = append(n.renewals, time.Now())
	}
	n.mu.Unlock()
	switch f {
	case refused:
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	case hung:
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	recorder, served := httptest.NewRecorder(), r.Clone(r.Context())
	served.RemoteAddr = "127.0.0.1:3"
	n.daemons[r.URL.Host].ServeHTTP(recorder, served)
	if f == answerLost || r.Context().Err() != nil {
		return nil, errors.Join(r.Context().Err(), syscall.ECONNRESET)
	}
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func (n *network) setFirst(f fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults[firstDaemon] = f
}

func (n *network) ok(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n *network) client(hosts ...string) *Client {
	c, err := New(Options{Addr: "http://" + strings.Join(hosts, "/, http://"), Transport: n})
	n.ok(err)
	return c
}

func (n *network) acquire(r Request, hosts ...string) *Lease {
	n.Helper()
	l, err := n.client(hosts...).Acquire(n.Context(), name, r)
	n.ok(err)
	n.Cleanup(l.Detach)
	return l
}

func (n *network) lastEnd() lease.End {
	history, err := n.client(secondDaemon).History(n.Context(), name, lease.Page{})
	n.ok(err)
	if len(history.Leases) == 0 {
		return ""
	}
	return history.Leases[0].End
}

func TestHeartbeatComesEveryHalfTTLUntilTheRelease(t *testing.T) {
	onNetwork(t, func(n *network) {
		start, l := time.Now(), n.acquire(Request{}, firstDaemon)
		time.Sleep(5*ttl + time.Second)
		n.ok(errors.Join(l.Context().Err(), l.Release(n.Context())))
		time.Sleep(ttl)
		for i, at := range n.renewals {
			if at.Sub(start) != time.Duration(i+1)*ttl/2 {
				n.Errorf("renewal %d came at %v", i, at.Sub(start))
			}
		}
		cause := context.Cause(l.Context())
		if len(n.renewals) != 10 || n.lastEnd() != lease.EndReleased || !errors.Is(cause, ErrReleased) {
			n.Errorf("%d renewals, the end %q, the cause %v", len(n.renewals), n.lastEnd(), cause)
		}
	})
}

func TestOutageOfAThirdOfTheTTLIsNoDeath(t *testing.T) {
	onNetwork(t, func(n *network) {
		l := n.acquire(Request{}, firstDaemon)
		for _, f := range []fault{refused, hung} {
			for offset := time.Duration(0); offset < ttl/2; offset += ttl / 16 {
				time.Sleep(time.Until(l.Current().RenewedAt.Add(ttl/2 + offset - 1)))
				n.setFirst(f)
				time.Sleep(ttl / 3)
				n.setFirst(none)
				time.Sleep(ttl / 10)
			}
		}
		n.ok(errors.Join(context.Cause(l.Context()), l.Release(n.Context())))
	})
}

func TestContextEndsBeforeTheLeaseCanPassOn(t *testing.T) {
	onNetwork(t, func(n *network) {
		start, l := time.Now(), n.acquire(Request{}, firstDaemon)
		n.setFirst(hung)
		<-l.Held().Done()
		if time.Since(start) != ttl/10*9 || !errors.Is(context.Cause(l.Context()), ErrUnrenewed) {
			n.Errorf("after %v: %v", time.Since(start), context.Cause(l.Context()))
		}
		// A run that is stopping keeps its lease if it can.
		n.setFirst(none)
		time.Sleep(3 * ttl)
		if n.lastEnd() != "" {
			n.Errorf("the lease ended as %s", n.lastEnd())
		}
	})
}

func TestClientMovesOnFromADaemonThatFails(t *testing.T) {
	for name, f := range map[string]fault{"refused": refused, "hung": hung} {
		t.Run(name, func(t *testing.T) {
			onNetwork(t, func(n *network) {
				l := n.acquire(Request{}, firstDaemon, secondDaemon)
				n.setFirst(f)
				time.Sleep(3 * ttl)
				time.AfterFunc(time.Minute, func() {
					n.ok(context.Cause(l.Context()))
					n.ok(l.Release(n.Context()))
				})
				start := time.Now()
				n.acquire(Request{Wait: Forever}, firstDaemon, secondDaemon)
				if time.Since(start) > time.Minute+time.Second {
					n.Errorf("the waiter was granted after %v", time.Since(start))
				}
			})
		})
	}
}

func TestHolderHearsOfACancelOrARevocationWithinASecond(t *testing.T) {
	onNetwork(t, func(n *network) {
		l, admin := n.acquire(Request{}, firstDaemon), n.client(secondDaemon)
		time.Sleep(10 * time.Second)
		_, err := admin.Cancel(n.Context(), name, lease.Intervention{Reason: "wrong branch"})
		n.ok(err)
		time.Sleep(time.Second)
		askedToStop := errors.Is(context.Cause(l.Context()), ErrStop)
		if !askedToStop || l.Held().Err() != nil || l.Current().Stop.Reason != "wrong branch" {
			n.Fatalf("after a cancel: %v, %v", context.Cause(l.Context()), context.Cause(l.Held()))
		}
		_, err = admin.Revoke(n.Context(), name, lease.Intervention{})
		n.ok(err)
		time.Sleep(time.Second)
		for _, err := range []error{context.Cause(l.Held()), l.Release(n.Context())} {
			gone, ok := errors.AsType[*lease.GoneError](err)
			if !ok || gone.Lease.End != lease.EndRevoked {
				n.Errorf("after a revocation: %v", err)
			}
		}
	})
}

func TestAcquireWhoseAnswerWasLostGetsTheSameLease(t *testing.T) {
	onNetwork(t, func(n *network) {
		n.setFirst(answerLost)
		l := n.acquire(Request{}, firstDaemon)
		if l.Token != 1 {
			n.Errorf("the token is %d", l.Token)
		}
	})
}

func TestWaiterKeepsItsPlaceForHoursAndIsToldOfIt(t *testing.T) {
	onNetwork(t, func(n *network) {
		holder := n.acquire(Request{Who: "first"}, firstDaemon)
		var waiters sync.WaitGroup
		for place := 1; place <= 2; place++ {
			waiters.Go(func() {
				var told []int
				onWait := func(w Waiting) { told = append(told, w.Place) }
				l := n.acquire(Request{Wait: Forever, OnWait: onWait}, firstDaemon)
				time.Sleep(ttl)
				keptPlace := told[0] == place && slices.Max(told) == place
				if l.Token != uint64(1+place) || !keptPlace || l.Context().Err() != nil {
					n.Errorf("waiter %d has token %d, and was told %v", place, l.Token, slices.Compact(told))
				}
				n.ok(l.Release(n.Context()))
			})
			time.Sleep(time.Second)
		}
		time.Sleep(3 * maxWaitPerCall)
		n.ok(holder.Release(n.Context()))
		waiters.Wait()
	})
}

func TestWaiterThatGivesUpLeavesAtOnce(t *testing.T) {
	onNetwork(t, func(n *network) {
		n.acquire(Request{Who: "first"}, firstDaemon)
		c := n.client(firstDaemon)
		_, err := c.Acquire(n.Context(), name, Request{Wait: time.Minute})
		held, ok := errors.AsType[*lease.HeldError](err)
		if !ok || held.Holders[0].Who != "first" {
			n.Errorf("got %v", err)
		}
		ctx, cancel := context.WithTimeout(n.Context(), time.Minute)
		defer cancel()
		_, err = c.Acquire(ctx, name, Request{Wait: Forever})
		synctest.Wait()
		status, _ := c.Status(n.Context(), name)
		if !errors.Is(err, context.DeadlineExceeded) || len(status.Waiters) != 0 {
			n.Errorf("got %v, and the waiters are %v", err, status.Waiters)
		}
	})
}

func TestNoDaemonIsSaidPlainlyAndSoon(t *testing.T) {
	onNetwork(t, func(n *network) {
		n.setFirst(refused)
		start := time.Now()
		_, err := n.client(firstDaemon).Acquire(n.Context(), name, Request{Wait: Forever})
		const want = "no lockd daemon at http://" + firstDaemon
		if err == nil || !strings.Contains(err.Error(), want) || time.Since(start) > 3*time.Second {
			n.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestReconcileHasOneBudgetAndKeepsTimeToReport(t *testing.T) {
	onNetwork(t, func(n *network) {
		start, holder, c := time.Now(), n.acquire(Request{}, firstDaemon), n.client(firstDaemon)
		time.AfterFunc(2*time.Minute, func() { n.ok(holder.Release(n.Context())) })
		var reported error
		err := c.Reconcile(n.Context(), name, Reconciliation{
			Work: func(ctx context.Context, _ *Lease) error { <-ctx.Done(); return ctx.Err() },
			Report: func(ctx context.Context, workErr error) error {
				status, err := c.Status(ctx, name)
				deadline, _ := ctx.Deadline()
				reported = workErr
				came, until := time.Since(start), deadline.Sub(start)
				if len(status.Holders) != 1 || came != 270*time.Second || until != 5*time.Minute {
					n.Errorf("the report came after %v, with until %v, and holders %v", came, until, status.Holders)
				}
				return err
			},
		})
		timedOut := errors.Is(err, context.DeadlineExceeded) && errors.Is(reported, context.DeadlineExceeded)
		if !timedOut || n.lastEnd() != lease.EndTimedOut {
			n.Errorf("got %v, reported %v, ended as %s", err, reported, n.lastEnd())
		}
	})
}

func TestReconcileReportsOnlyUnderItsLease(t *testing.T) {
	for story, c := range map[string]struct {
		during  func(c *Client, cancel func())
		reports bool
	}{
		"the caller's context ends": {func(_ *Client, cancel func()) { cancel() }, true},
		"cancelled": {
			func(c *Client, _ func()) { _, _ = c.Cancel(context.Background(), name, lease.Intervention{}) }, true,
		},
		"revoked": {
			func(c *Client, _ func()) { _, _ = c.Revoke(context.Background(), name, lease.Intervention{}) }, false,
		},
	} {
		t.Run(story, func(t *testing.T) {
			onNetwork(t, func(n *network) {
				ctx, cancel := context.WithCancel(n.Context())
				defer cancel()
				start, reported := time.Now(), false
				err := n.client(firstDaemon).Reconcile(ctx, name, Reconciliation{
					Work: func(ctx context.Context, _ *Lease) error {
						c.during(n.client(secondDaemon), cancel)
						<-ctx.Done()
						return context.Cause(ctx)
					},
					Report: func(ctx context.Context, _ error) error { reported = ctx.Err() == nil; return nil },
				})
				if err == nil || reported != c.reports || time.Since(start) > time.Second || n.lastEnd() == "" {
					n.Errorf("after %v: %v, reported %v", time.Since(start), err, reported)
				}
			})
		})
	}
}

func TestBadAddressIsRefusedWithoutShowingAPassword(t *testing.T) {
	for _, addr := range []string{"localhost", "ftp://a", "http://", ",", "http://ci:hunter2@a"} {
		_, err := New(Options{Addr: addr})
		if err == nil || !strings.Contains(err.Error(), DefaultAddr) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", addr, err)
		}
	}
}
