// Package backendtest is the suite that every [backend.Store] passes, with no cases per store.
package backendtest

import (
	"context"
	"testing"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// patience bounds every wait, so that a broken store fails a test instead of hanging it.
const patience = time.Minute

// Run checks a store's promises. Each call of open must return an empty store of its own, which Run closes, perhaps twice.
// The cases run in parallel, and some last three of the store's shortest TTLs.
func Run(t *testing.T, open func(t *testing.T) backend.Store) {
	for name, check := range map[string]func(subject){
		"AbsentKeyHasNoRevision":         absentKeyHasNoRevision,
		"KeysAndValuesComeBackUnchanged": keysAndValuesComeBackUnchanged,
		"RevisionsRiseEvenAfterADelete":  revisionsRiseEvenAfterADelete,
		"StaleRevisionWritesNothing":     staleRevisionWritesNothing,
		"ConditionsAloneAreChecked":      conditionsAloneAreChecked,
		"BurstOfCallsSucceeds":           burstOfCallsSucceeds,
		"CommitsInABurstAreJudgedApart":  commitsInABurstAreJudgedApart,
		"ClosedStoreNeverSaysAbsent":     closedStoreNeverSaysAbsent,
		"PlainPutsReplaceManyPulses":     plainPutsReplaceManyPulses,
		"OneOfManyRacersWins":            oneOfManyRacersWins,
		"ReadsNeverSeeHalfACommit":       readsNeverSeeHalfACommit,
		"ListIsOrderedAndPaged":          listIsOrderedAndPaged,
		"CommitsAtTheLimitsFit":          commitsAtTheLimitsFit,
		"CommitsPastTheLimitsAreRefused": commitsPastTheLimitsAreRefused,
		"EndedContextIsAnError":          endedContextIsAnError,
		"PulseLapsesButNeverEarly":       pulseLapsesButNeverEarly,
		"RenewedPulseOutlivesItsTTL":     renewedPulseOutlivesItsTTL,
		"OnlyALivePulseRenews":           onlyALivePulseRenews,
		"PutReplacesAPulse":              putReplacesAPulse,
		"RefusedCommitStartsNoPulse":     refusedCommitStartsNoPulse,
		"WatchStartsWithWhatIsThere":     watchStartsWithWhatIsThere,
		"WatchNeverSplitsACommit":        watchNeverSplitsACommit,
		"WatchEndsWithItsContext":        watchEndsWithItsContext,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := open(t)
			t.Cleanup(func() {
				if err := store.Close(); err != nil {
					t.Errorf("Close: %v", err)
				}
			})
			check(subject{t, store})
		})
	}
}

// subject is a store under test, with helpers that fail the test on any error.
type subject struct {
	*testing.T
	store backend.Store
}

func put(key, value string) backend.Put { return backend.Put{Key: key, Value: []byte(value)} }

func (s subject) commit(txn backend.Txn) backend.Revision {
	s.Helper()
	revision, err := s.store.Commit(s.Context(), txn)
	if err != nil {
		s.Fatalf("Commit: %v", err)
	}
	return revision
}

func (s subject) write(puts ...backend.Put) backend.Revision {
	s.Helper()
	return s.commit(backend.Txn{Puts: puts})
}

func (s subject) get(key string) backend.Item {
	s.Helper()
	items, err := s.store.Get(s.Context(), key)
	if err != nil || len(items) != 1 || items[0].Key != key {
		s.Fatalf("Get(%q) = %v, %v", key, items, err)
	}
	return items[0]
}

// mirror is a copy of the keys under "w/", kept by a watch.
type mirror struct {
	subject
	values  map[string]string
	batches chan []backend.Item
	ended   chan error
}

// watch returns once the watch has delivered its first batch.
func (s subject) watch(ctx context.Context) *mirror {
	m := &mirror{s, map[string]string{}, make(chan []backend.Item), make(chan error, 1)}
	go func() {
		m.ended <- s.store.Watch(ctx, "w/", func(batch []backend.Item) {
			select {
			case m.batches <- batch:
			case <-ctx.Done():
			}
		})
	}()
	m.next()
	return m
}

func (m *mirror) next() {
	m.Helper()
	select {
	case batch := <-m.batches:
		m.apply(batch)
	case err := <-m.ended:
		m.Fatalf("the watch ended: %v", err)
	case <-time.After(patience):
		m.Fatalf("the watch is silent; it has shown %v", m.values)
	}
}

func (m *mirror) apply(batch []backend.Item) {
	for _, item := range batch {
		if item.Exists() {
			m.values[item.Key] = string(item.Value)
		} else {
			delete(m.values, item.Key)
		}
	}
}

func (m *mirror) followUntil(tick <-chan time.Time) time.Time {
	for {
		select {
		case batch := <-m.batches:
			m.apply(batch)
		case now := <-tick:
			return now
		}
	}
}

func (m *mirror) awaitGone(key string) {
	m.Helper()
	for {
		if _, there := m.values[key]; !there {
			return
		}
		m.next()
	}
}

func (m *mirror) awaitEnd() {
	m.Helper()
	select {
	case err := <-m.ended:
		if err == nil {
			m.Error("Watch returned no reason")
		}
	case <-time.After(patience):
		m.Error("Watch goes on")
	}
}
