// Package backendtest is the suite that every [backend.Store] passes, with no cases per store.
package backendtest

import (
	"testing"

	"github.com/lockd/lockd/pkg/backend"
)

// Run checks a store's promises. Each call of open must return an empty store of its own, which Run closes,
// perhaps twice. The cases run in parallel, and some last three of the store's shortest TTLs.
func Run(t *testing.T, open func(t *testing.T) backend.Store) {
	for name, check := range map[string]func(storeTest){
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
				err := store.Close()
				if err != nil {
					t.Errorf("Close: %v", err)
				}
			})
			check(storeTest{t, store})
		})
	}
}

// storeTest is a store under test, with helpers that fail the test on any error.
type storeTest struct {
	*testing.T
	store backend.Store
}

func put(key, value string) backend.Put { return backend.Put{Key: key, Value: []byte(value)} }

func (s storeTest) commit(txn backend.Txn) backend.Revision {
	s.Helper()
	revision, err := s.store.Commit(s.Context(), txn)
	if err != nil {
		s.Fatalf("Commit: %v", err)
	}
	return revision
}

func (s storeTest) write(puts ...backend.Put) backend.Revision {
	s.Helper()
	return s.commit(backend.Txn{Puts: puts})
}

func (s storeTest) get(key string) backend.Item {
	s.Helper()
	items, err := s.store.Get(s.Context(), key)
	if err != nil || len(items) != 1 || items[0].Key != key {
		s.Fatalf("Get(%q) = %v, %v", key, items, err)
	}
	return items[0]
}
