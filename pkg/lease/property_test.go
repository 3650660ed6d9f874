package lease

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"
)

// modelLease is what a client knows of its own lease.
type modelLease struct {
	Grant
	until    time.Time
	released bool
}

func (l *modelLease) live() bool { return !l.released && time.Now().Before(l.until) }

// TestRandomCallsAgreeWithAModel checks every answer of two daemons against rules small enough to read.
func TestRandomCallsAgreeWithAModel(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			inWorld(t, func(w *world) { compareWithModel(w, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func compareWithModel(w *world, random *rand.Rand) {
	daemons := []*daemon{w.daemon, w.another(nil)}
	leases := []*modelLease{{Grant: w.acquire(Request{}), until: time.Now().Add(ttl)}}
	for step := range 200 {
		w.daemon = daemons[random.IntN(2)]
		newest := leases[len(leases)-1]
		l := leases[max(0, len(leases)-1-random.IntN(3))]
		var want, got bool
		switch random.IntN(5) {
		case 0:
			r := Request{Shared: random.IntN(2) == 0, TTL: Duration(time.Duration(1+random.IntN(4)) * time.Second)}
			conflicts := func(l *modelLease) bool { return l.live() && (!l.Shared || !r.Shared) }
			want = !slices.ContainsFunc(leases, conflicts)
			g, err := w.m.Acquire(w.Context(), name, r, Owner{})
			_, held := errors.AsType[*HeldError](err)
			if !held {
				w.ok(err)
				got = g.Token > newest.Token
				leases = append(leases, &modelLease{Grant: g, until: time.Now().Add(time.Duration(r.TTL))})
			}
		case 1:
			_, err := w.m.Renew(w.Context(), name, l.Secret)
			want, got = l.live(), err == nil
			if got {
				l.until = time.Now().Add(time.Duration(l.TTL))
			}
		case 2:
			l.released = l.released || l.live()
			w.release(l.Grant, Outcome{})
		case 3:
			want = !l.Shared && !l.released && l == newest
			got = w.write(Claim{Run: l.Secret})
		case 4:
			pass(time.Duration(random.IntN(3)) * time.Second)
		}
		live := len(slices.DeleteFunc(slices.Clone(leases), func(l *modelLease) bool { return !l.live() }))
		holders := w.status().Holders
		if got != want || len(holders) != live {
			w.Fatalf("step %d: got %v, want %v; %d should hold, and the holders are %+v",
				step, got, want, live, holders)
		}
	}
}

// TestRandomQueuesKeepTheirOrder lets holders release or die at random: nobody is granted before an earlier
// waiter that it conflicts with has had its turn, and everybody is served in the end.
func TestRandomQueuesKeepTheirOrder(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			inWorld(t, func(w *world) {
				random, daemons := rand.New(rand.NewPCG(seed, 1)), []*daemon{w.daemon, w.another(nil), w.another(nil)}
				var calls []*pending
				for range 25 {
					r := Request{Shared: random.IntN(2) == 0, TTL: Duration(2 * time.Second)}
					calls = append(calls, w.queue(daemons[random.IntN(3)], r, ""))
					pass(50*time.Millisecond + time.Duration(random.IntN(500))*time.Millisecond)
					p := calls[random.IntN(len(calls))]
					if p.granted() {
						w.release(p.Grant, Outcome{})
						pass(50 * time.Millisecond)
					}
				}
				pass(time.Minute)
				w.wantServedInOrder(calls)
			})
		})
	}
}

func (w *world) wantServedInOrder(calls []*pending) {
	history, err := w.m.History(w.Context(), name, Page{})
	w.ok(err)
	for i, earlier := range calls {
		granted := earlier.granted()
		at := slices.IndexFunc(history.Leases, func(e Ended) bool { return granted && e.ID == earlier.ID })
		if at < 0 {
			w.Fatalf("waiter %d was never served: %v", i, earlier.err)
		}
		for j, later := range calls[i+1:] {
			conflict := !earlier.Shared || !later.Shared
			passed := later.Token < earlier.Token
			overlapped := later.AcquiredAt.Before(history.Leases[at].EndedAt)
			if conflict && (passed || overlapped) {
				w.Errorf("waiter %d passed or overlapped waiter %d", i+1+j, i)
			}
		}
	}
}
