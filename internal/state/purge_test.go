package state

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

func (w world) wantKept(want ...uint64) {
	w.Helper()
	m, _, err := w.readManifest(w.Context(), name)
	w.ok(err)
	if !slices.EqualFunc(m.Entries, want, func(e entry, number uint64) bool { return e.Number == number }) {
		w.Fatalf("the versions are %+v, want %v", m.Entries, want)
	}
}

func (w world) purge(p Purge) Purged {
	w.Helper()
	purged, err := w.Purge(w.Context(), name, p)
	w.ok(err)
	return purged
}

func TestPurgeFreesRoomAtOnceAndSparesWhatIsNeeded(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		for n := range 40 {
			w.mustPut(fmt.Append(nil, n))
		}
		refused, _ := w.put(lease.Claim{Lock: "a lock that nobody holds"}, []byte("late"))
		purged := w.purge(Purge{Keep: 2})
		w.wantKept(38, 39, 40, refused)
		if purged.Versions != 37 || purged.Bytes == 0 || len(w.keys("blob/")) != 2*4 {
			w.Errorf("%+v were purged, and %d keys are left", purged, len(w.keys("blob/")))
		}

		_, err := w.Purge(w.Context(), name, Purge{Version: 40})
		if err == nil || !strings.Contains(err.Error(), "is the current state") {
			w.Errorf("purging the current version gave %v", err)
		}
		w.purge(Purge{Version: 39})
		w.wantKept(38, 40, refused)
		w.purge(Purge{Refused: true})
		w.wantKept(40)
		w.want(0, []byte("39"))
		if w.mustPut([]byte("next")) != refused+1 {
			w.Error("a version's number was given twice")
		}
		w.wantNoLeak()
	})
}

func TestPurgeOfADeletedStateLeavesNothing(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		_, err := w.Purge(w.Context(), name, Purge{})
		if !errors.Is(err, ErrNone) {
			w.Errorf("purging a name with no state gave %v", err)
		}
		w.mustPut([]byte("one"))
		w.ok(w.Delete(w.Context(), name, lease.Claim{}))
		w.purge(Purge{Refused: true})
		w.wantKept()
		listed, err := w.List(w.Context(), "", "", 10, func(string) bool { return true })
		if err != nil || len(listed) != 0 || w.mustPut([]byte("two")) != 3 {
			w.Errorf("the list is %v, %v, or a number was given twice", listed, err)
		}
		w.wantNoLeak()
	})
}

func TestBadBlobStopsOnlyItsOwnCollection(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.mustPut([]byte("the state"))
		m, _, err := w.readManifest(w.Context(), name)
		w.ok(err)
		// The first three sort before the good one: unreadable, in a bucket that is not there, and naming a live blob.
		good := blob{ID: "Z", Stored: 1}
		_, err = w.store.Commit(w.Context(), backend.Txn{Puts: []backend.Put{
			{Key: tombstonePrefix + "0", Value: []byte("{")},
			blob{ID: "1", Stored: 1, S3: true}.putTombstone(name),
			{Key: tombstonePrefix + "2", Value: m.Entries[0].putTombstone(name).Value},
			good.putTombstone(name), {Key: good.chunkKey(0), Value: []byte("x")},
		}})
		w.ok(err)
		time.Sleep(3 * gracePeriod)
		synctest.Wait()
		if len(w.keys(good.chunkKey(0))) != 0 || len(w.keys(tombstonePrefix)) != 3 {
			w.Errorf("the tombstones left are %v", w.keys(tombstonePrefix))
		}
		w.want(0, []byte("the state"))
	})
}
