package marker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	ttl       = time.Minute
	roundTrip = 50 * time.Millisecond
)

// onEach runs a test on fake time for each kind of service.
func onEach(t *testing.T, kinds []quirks, test func(*testing.T, *service)) {
	for _, q := range kinds {
		t.Run(q.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				defer time.Sleep(2 * maxCallTime) // calls that nobody waits for must end too
				test(t, newService(q))
			})
		})
	}
}

func on(t *testing.T, q quirks, test func(*testing.T, *service)) { onEach(t, []quirks{q}, test) }

// fault decides what becomes of a request.
type fault func(land func() error) error

func failing(err error) fault { return func(func() error) error { return err } }

func loseAnswer(land func() error) error {
	_ = land()
	return errUnavailable
}

// client is one run's process, a round trip away from its services.
type client struct {
	t      *testing.T
	holder leaser.Holder

	mu     sync.Mutex
	faults [calls]fault
	made   [calls]int
	said   strings.Builder
}

func newClient(t *testing.T, id, operation string) *client {
	c := &client{t: t}
	c.holder = leaser.Holder{ID: id, Who: id + "@host", Operation: operation, TTL: ttl, Say: c.say}
	return c
}

func applier(t *testing.T, id string) *client { return newClient(t, id, lease.OperationApply) }

func (c *client) under(d *daemon, store, id string, token uint64) *client {
	c.holder.Daemon, c.holder.Lease = d, leaser.LeaseID{Store: store, Name: "test/state", ID: id, Token: token}
	return c
}

func (c *client) say(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprintf(&c.said, format+"\n", args...)
}

func (c *client) output() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.said.String()
}

// setFault sets the fault of those calls, or of all.
func (c *client) setFault(f fault, which ...call) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for each := range calls {
		if len(which) == 0 {
			c.faults[each] = f
		}
	}
	for _, each := range which {
		c.faults[each] = f
	}
}

func (c *client) count(which call) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.made[which]
}

func (c *client) to(s *service) cell.Cell {
	return link{s, func(ctx context.Context, which call, land func() error) error {
		err := sleep(ctx, roundTrip/2)
		if err != nil {
			return err
		}
		defer time.Sleep(roundTrip / 2)
		c.mu.Lock()
		f := c.faults[which]
		c.made[which]++
		c.mu.Unlock()
		if f != nil {
			return f(land)
		}
		return land()
	}}
}

func (c *client) try(s *service) error {
	_, err := New(c.to(s)).Take(c.t.Context(), c.holder)
	return err
}

func (c *client) take(s *service) leaser.Session {
	c.t.Helper()
	return must(New(c.to(s)).Take(c.t.Context(), c.holder))(c.t)
}

// wait takes the lock as a waiter does.
func (c *client) wait(lock leaser.Lock) leaser.Session {
	c.t.Helper()
	for range 100 {
		session, err := lock.Take(c.t.Context(), c.holder)
		busy, isBusy := errors.AsType[*leaser.Busy](err)
		if !isBusy {
			check(c.t, err)
			return session
		}
		time.Sleep(max(busy.RetryIn, minRetry))
	}
	c.t.Fatal("the lock never came free")
	return nil
}

// die leaves the session's marker behind, as a lost machine does.
func die(s leaser.Session) {
	time.Sleep(time.Second)
	for _, each := range partsOf(s) {
		each.stop()
		<-each.stopped
	}
}

func release(t *testing.T, s leaser.Session, ending leaser.Ending) error {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	return s.Release(ctx, ending)
}

func isSafe(s leaser.Session) bool {
	status := s.Status()
	return status.Lost == nil && time.Now().Before(status.SafeUntil)
}

func expectHolder(t *testing.T, s *service, want string) {
	t.Helper()
	got := s.heldBy()
	if got != want {
		t.Errorf("%s is held by %q, want %q", s.name, got, want)
	}
}

func expectText(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%q is missing from %q", want, got)
		}
	}
}

func expectBusy(t *testing.T, err error, wants ...string) {
	t.Helper()
	busy, isBusy := errors.AsType[*leaser.Busy](err)
	if !isBusy {
		t.Fatalf("got %v, want it busy", err)
	}
	expectText(t, busy.Message, wants...)
}

func expectError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// expectEnding takes "" for no ending.
func expectEnding(t *testing.T, got *lease.Ended, id string, end lease.End) {
	t.Helper()
	if got == nil {
		got = &lease.Ended{}
	}
	if got.ID != id || got.End != end {
		t.Errorf("got the ending %q of %q, want %q of %q", got.End, got.ID, end, id)
	}
}

func expectNote(t *testing.T, s *service, id string, end lease.End) {
	t.Helper()
	expectEnding(t, must(ReadNote(t.Context(), s))(t), id, end)
}
