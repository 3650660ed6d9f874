package lease

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// fillWithEndings gives each name one ending, as a commit writes it. perDay of them end on each day, back from now.
func fillWithEndings(b *testing.B, store backend.Store, names, perDay int) {
	now := time.Now().UTC()
	txn := backend.Txn{Puts: []backend.Put{{Key: storekey.Indexed, Value: encode(indexState{})}}}
	for i := range names {
		at := now.Add(-time.Duration(i) * (24 * time.Hour / time.Duration(perDay)))
		c := change{name: fmt.Sprintf("stack/%07d", i), now: at}
		t := terms{holder: holder{Secret: hashOf(NewSecret()), Lease: Lease{
			Witness: WitnessNone, Who: "ci@runner", Operation: OperationApply, URL: "https://ci.example/jobs/7",
		}}}
		c.release(c.grant(t), Outcome{})
		addPulsesAndHistory(&txn, &c)
		txn.Puts = append(txn.Puts, backend.Put{Key: storekey.Idle(c.name), Value: encode(c.record)})
		if len(txn.Puts)+3 > backend.MaxOperations || i == names-1 {
			_, err := store.Commit(b.Context(), txn)
			if err != nil {
				b.Fatal(err)
			}
			txn = backend.Txn{}
		}
	}
}

// BenchmarkADaysEndings reads the 10,000 endings of the last day, among more and more names.
func BenchmarkADaysEndings(b *testing.B) {
	const perDay = 10_000
	for _, names := range []int{2 * perDay, 1_000_000} {
		b.Run(fmt.Sprint(names, "-names"), func(b *testing.B) {
			store := faulty.Open(b, b.TempDir())
			m, err := Open(b.Context(), store, Options{})
			if err != nil {
				b.Fatal(err)
			}
			defer m.Close()
			filter := Filter{Since: time.Now().Add(-24*time.Hour + time.Second)}
			fillWithEndings(b, store, names, perDay)
			b.ReportAllocs()
			for b.Loop() {
				found := 0
				for page := (Page{Limit: maxPage}); found == 0 || page.After != ""; {
					history, err := m.Endings(b.Context(), filter, page)
					if err != nil || len(history.Leases) == 0 {
						b.Fatal(found, err)
					}
					found, page.After = found+len(history.Leases), history.Next
				}
				if found != perDay {
					b.Fatalf("found %d endings", found)
				}
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "heap-MiB")
		})
	}
}
