package lease

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/daemonpulse"
)

func TestWaitersAreServedInOrderAcrossDaemons(t *testing.T) {
	inWorld(t, func(w *world) {
		other := w.another(nil)
		holder := w.acquire(Request{})
		a, b, c := w.queue(other, Request{}, ""), w.queue(w.daemon, Request{}, ""), w.queue(other, Request{}, "")
		pass(time.Minute)
		_, waiters := other.m.Load()
		if waiters != 3 {
			w.Errorf("%d waiters are counted", waiters)
		}
		w.release(holder, Outcome{})
		w.wantGranted("x..", a, b, c)
		pass(ttl)
		w.wantGranted("xx.", a, b, c)
		waited := b.AcquiredAt.Sub(a.ExpiresAt)
		if waited < 0 || waited > 50*time.Millisecond || !b.ExpiresAt.Equal(b.AcquiredAt.Add(ttl)) {
			w.Errorf("b was granted %v after a's end, until %v", waited, b.ExpiresAt)
		}
		w.release(b.Grant, Outcome{})
		w.wantGranted("xxx", a, b, c)
	})
}

func TestSharedLeasesRunTogetherAndStarveNobody(t *testing.T) {
	inWorld(t, func(w *world) {
		shared := Request{Shared: true}
		s1, s2 := w.queue(w.daemon, shared, ""), w.queue(w.daemon, shared, "")
		x, s3, s4 := w.queue(w.daemon, Request{}, ""), w.queue(w.daemon, shared, ""), w.queue(w.daemon, shared, "")
		w.wantGranted("xx...", s1, s2, x, s3, s4)
		_, err := w.m.Acquire(w.Context(), name, shared, Owner{})
		held := wantError[*HeldError](w, err)
		if len(held.Holders) != 2 || held.Queued != 3 {
			w.Errorf("a newcomer is told %+v", held)
		}
		w.release(s1.Grant, Outcome{})
		w.wantGranted("...", x, s3, s4)
		w.release(s2.Grant, Outcome{})
		w.wantGranted("x..", x, s3, s4)
		w.release(x.Grant, Outcome{})
		w.wantGranted("xx", s3, s4)
	})
}

func TestManySharersExpireTogether(t *testing.T) {
	inWorld(t, func(w *world) {
		for range maxSharers {
			w.acquire(Request{Shared: true})
		}
		next := w.queue(w.daemon, Request{Shared: true}, "")
		w.wantGranted(".", next)
		pass(ttl)
		w.wantGranted("x", next)
		history, err := w.m.History(w.Context(), name, Page{Limit: maxPage})
		if err != nil || len(history.Leases) != maxSharers {
			w.Errorf("history has %d entries, %v", len(history.Leases), err)
		}
	})
}

func TestWaiterThatAsksAgainKeepsItsPlace(t *testing.T) {
	for how, interrupt := range map[string]func(*pending){
		"its wait ran out":       func(*pending) { pass(10 * time.Second) },
		"its connection was cut": func(p *pending) { p.hangUp(nil) },
		"its daemon stopped":     func(p *pending) { p.hangUp(ErrShutdown) },
	} {
		t.Run(how, func(t *testing.T) {
			inWorld(t, func(w *world) {
				holder, secret := w.acquire(Request{}), NewSecret()
				first := w.queue(w.another(nil), Request{Wait: Duration(10 * time.Second)}, secret)
				second := w.queue(w.daemon, Request{}, "")
				interrupt(first)
				pass(0)
				w.release(holder, Outcome{})
				pass(2 * time.Second)
				w.wantGranted("..", first, second)
				w.wantGranted("x.", w.queue(w.daemon, Request{}, secret), second)
			})
		})
	}
}

func TestWaiterThatWentAwayDropsOutWithinSeconds(t *testing.T) {
	for how, c := range map[string]struct {
		leave func(*world, *daemon, *pending, string)
		delay time.Duration
	}{
		"it hung up": {
			leave: func(_ *world, _ *daemon, p *pending, _ string) { p.hangUp(nil) },
			delay: reconnectGrace,
		},
		"it released": {
			leave: func(w *world, d *daemon, _ *pending, secret string) {
				_, _ = d.m.Release(w.Context(), name, secret, Outcome{})
			},
		},
		"its daemon died": {
			leave: func(_ *world, d *daemon, _ *pending, _ string) { d.store.Hung.Store(true) },
			delay: daemonpulse.TTL,
		},
	} {
		t.Run(how, func(t *testing.T) {
			inWorld(t, func(w *world) {
				holder, other, secret := w.acquire(Request{}), w.another(nil), NewSecret()
				first, second := w.queue(other, Request{}, secret), w.queue(w.daemon, Request{}, "")
				c.leave(w, other, first, secret)
				pass(0)
				w.release(holder, Outcome{})
				pass(c.delay)
				w.wantGranted(".x", first, second)
			})
		})
	}
}

func TestWaiterThatGaveUpDoesNotKeepAFreeNameIdle(t *testing.T) {
	inWorld(t, func(w *world) {
		holder := w.acquire(Request{})
		_, err := w.m.Acquire(w.Context(), name, Request{Wait: Duration(time.Second)}, Owner{Secret: NewSecret()})
		_ = wantError[*HeldError](w, err)
		w.release(holder, Outcome{})
		w.acquire(Request{})
		pass(reconnectGrace)
		_, waiters := w.m.Load()
		if waiters != 0 {
			w.Errorf("%d still wait", waiters)
		}
	})
}

func TestTwoOpenCallsWithOneSecretShareAPlaceAndAGrant(t *testing.T) {
	inWorld(t, func(w *world) {
		holder, secret := w.acquire(Request{}), NewSecret()
		stale, retry := w.queue(w.daemon, Request{}, secret), w.queue(w.another(nil), Request{}, secret)
		before := w.status()
		pass(time.Minute)
		stale.hangUp(nil)
		pass(time.Minute - time.Second)
		if len(before.Waiters) != 1 || w.status().Revision != before.Revision {
			w.Fatalf("the queue went from %+v to %+v", before, w.status())
		}
		w.release(holder, Outcome{})
		w.wantGranted(".x", stale, retry)
	})
}

func TestFullQueueRefusesNewcomersAndStillMoves(t *testing.T) {
	inWorld(t, func(w *world) {
		holder := w.acquire(Request{})
		// A control character takes six bytes in JSON, so these reach the limit on size long before that on number.
		bulky := Request{Who: strings.Repeat("\x01", MaxWho), Reason: strings.Repeat("\x01", MaxReason)}
		first := w.queue(w.daemon, bulky, "")
		for last := first; !errors.Is(last.err, ErrCrowded); {
			last = w.queue(w.daemon, bulky, "")
			if len(w.status().Waiters) > maxWaiters/2 {
				w.Fatal("the queue grows past what a commit can hold")
			}
		}
		w.release(holder, Outcome{End: EndCrashed})
		w.wantGranted("x", first)
	})
}

func TestReleaseGrantsToALocalWaiterInTheSameCommit(t *testing.T) {
	inWorld(t, func(w *world) {
		holder := w.acquire(Request{})
		a, b := w.queue(w.daemon, Request{}, ""), w.queue(w.daemon, Request{}, "")
		before := w.status().Revision
		w.release(holder, Outcome{End: EndCrashed})
		w.wantGranted("x.", a, b)
		if w.status().Revision != before+1 || a.Previous == nil || a.Previous.ID != holder.ID {
			w.Errorf("after %d commits, it was granted as %+v", w.status().Revision-before, a.Grant)
		}

		w.store.LoseAnswer(func(backend.Txn) bool { return true }, func() {})
		w.release(a.Grant, Outcome{})
		w.wantGranted("xx", a, b)
		if b.Token != 3 || w.status().Holders[0].ID != b.ID {
			w.Errorf("after a lost answer, it was granted as %+v", b.Grant)
		}
	})
}
