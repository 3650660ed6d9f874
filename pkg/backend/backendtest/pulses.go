package backendtest

import (
	"errors"
	"strconv"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// shortTTL leaves a busy test machine time to act before a pulse lapses.
func (s storeTest) shortTTL() time.Duration { return s.store.RoundTTL(3 * time.Second) }

func pulse(key string, ttl time.Duration) backend.Put {
	return backend.Put{Key: key, Value: []byte("beat"), TTL: ttl}
}

func pulseLapsesButNeverEarly(s storeTest) {
	for _, asked := range []time.Duration{1, 2500 * time.Millisecond, time.Hour + 1} {
		got := s.store.RoundTTL(asked)
		if got < asked || s.store.RoundTTL(got) != got {
			s.Errorf("RoundTTL(%v) = %v", asked, got)
		}
	}
	ttl, start := s.shortTTL(), time.Now()
	s.write(pulse("w/pulse", ttl), put("w/plain", "stays"))
	// A store that counts whole seconds may be one short.
	item := s.get("w/pulse")
	if item.Expires.Before(start.Add(ttl-time.Second)) || item.Expires.After(time.Now().Add(ttl)) {
		s.Errorf("a pulse of %v is said to expire after %v", ttl, item.Expires.Sub(start))
	}
	s.watch(s.Context()).awaitGone("w/pulse")
	lived := time.Since(start)
	if lived < ttl {
		s.Errorf("a pulse of %v lapsed after %v", ttl, lived)
	}
	plain := s.get("w/plain")
	if s.get("w/pulse").Exists() || !plain.Exists() || !plain.Expires.IsZero() {
		s.Error("the pulse, and only the pulse, should be gone")
	}
	err := s.store.Renew(s.Context(), "w/pulse")
	if !errors.Is(err, backend.ErrLapsed) {
		s.Errorf("renewing a lapsed pulse gave %v", err)
	}
}

func renewedPulseOutlivesItsTTL(s storeTest) {
	ttl := s.shortTTL()
	s.write(pulse("w/pulse", ttl))
	m := s.watch(s.Context()) // a store may end the pulses that it watches
	var renewed time.Time
	ticker := time.NewTicker(ttl / 4)
	defer ticker.Stop()
	for range 6 {
		renewed = m.followUntil(ticker.C)
		err := s.store.Renew(s.Context(), "w/pulse")
		if err != nil {
			s.Fatalf("Renew: %v", err)
		}
	}
	item := s.get("w/pulse")
	if string(item.Value) != "beat" || item.Expires.Before(renewed.Add(ttl-time.Second)) {
		s.Errorf("after a renewal at %v the pulse is %+v", renewed, item)
	}
	m.awaitGone("w/pulse")
	lived := time.Since(renewed)
	if lived < ttl {
		s.Errorf("a pulse of %v lapsed %v after a renewal", ttl, lived)
	}
}

func onlyALivePulseRenews(s storeTest) {
	s.write(pulse("deleted", time.Hour), pulse("live", time.Hour), put("plain", ""))
	s.commit(backend.Txn{Deletes: []string{"deleted"}})
	for _, key := range []string{"deleted", "plain", "absent"} {
		err := s.store.Renew(s.Context(), key)
		if !errors.Is(err, backend.ErrLapsed) {
			s.Errorf("renewing %q gave %v", key, err)
		}
	}
	if s.get("deleted").Exists() {
		s.Error("a renewal brought a deleted pulse back")
	}
	results := make(chan error, 8)
	for range cap(results) {
		go func() { results <- s.store.Renew(s.Context(), "live") }()
	}
	for range cap(results) {
		err := <-results
		if err != nil {
			s.Errorf("one of several renewals at once gave %v", err)
		}
	}
}

// awaitShortTTL returns when a pulse of the short TTL, started now, has lapsed.
func (s storeTest) awaitShortTTL() {
	s.write(pulse("w/clock", s.shortTTL()+time.Second))
	s.watch(s.Context()).awaitGone("w/clock")
}

func putReplacesAPulse(s storeTest) {
	s.write(pulse("w/longer", s.shortTTL()), pulse("w/durable", s.shortTTL()))
	s.write(pulse("w/longer", time.Hour), put("w/durable", ""))
	s.awaitShortTTL()
	if !s.get("w/longer").Exists() || !s.get("w/durable").Exists() {
		s.Error("a key lapsed with the pulse that it had replaced")
	}
}

func plainPutsReplaceManyPulses(s storeTest) {
	var plain []backend.Put
	for i := range backend.MaxOperations {
		key := strconv.Itoa(i)
		s.write(pulse(key, time.Hour))
		plain = append(plain, put(key, "beat"))
	}
	revision := s.write(plain...)
	for _, p := range plain {
		err := s.store.Renew(s.Context(), p.Key)
		if !errors.Is(err, backend.ErrLapsed) || s.get(p.Key).Revision != revision {
			s.Errorf("%q is %+v, and renewing it gave %v", p.Key, s.get(p.Key), err)
		}
	}
}

func refusedCommitStartsNoPulse(s storeTest) {
	s.write(put("w/key", "durable"))
	_, err := s.store.Commit(s.Context(), backend.Txn{
		If: []backend.Condition{{Key: "w/key"}}, Puts: []backend.Put{pulse("w/key", s.shortTTL())},
	})
	if !errors.Is(err, backend.ErrConflict) {
		s.Fatalf("Commit gave %v", err)
	}
	s.awaitShortTTL()
	got := s.get("w/key").Value
	if string(got) != "durable" {
		s.Errorf("the key is now %q", got)
	}
}
