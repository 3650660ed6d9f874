package stores_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/pkg/backend"
)

func benchmarkEach(b *testing.B, run func(*testing.B, backend.Store)) {
	for _, kind := range cluster.Kinds {
		b.Run(string(kind), func(b *testing.B) { run(b, open(b, cluster.Start(b, kind, cluster.Options{}).Spec("lockd"))) })
	}
}

// BenchmarkCycle makes the calls of an acquire and a release.
func BenchmarkCycle(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, s backend.Store) {
		acquire := backend.Txn{Puts: []backend.Put{{Key: "record"}, {Key: "pulse", TTL: time.Minute}}}
		for b.Loop() {
			for _, txn := range []backend.Txn{acquire, {Deletes: []string{"record", "pulse"}}} {
				items, err := s.Get(b.Context(), "record", "pulse")
				must(b, err)
				txn.If = []backend.Condition{items[0].Unchanged()}
				commit(b, s, txn)
			}
		}
	})
}

func BenchmarkRenew(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, s backend.Store) {
		commit(b, s, putting("pulse", time.Minute))
		for b.Loop() {
			must(b, s.Renew(b.Context(), "pulse"))
		}
	})
}

// BenchmarkLapse reports how long after their TTL a watch shows that pulses are gone. They start over one second.
func BenchmarkLapse(b *testing.B) {
	benchmarkEach(b, func(b *testing.B, s backend.Store) {
		const pulses = 50
		w, pace := watch(b, s), time.Tick(time.Second/pulses)
		var late []time.Duration
		for b.Loop() {
			due := map[string]time.Time{}
			for i := range pulses {
				<-pace
				due[strconv.Itoa(i)] = time.Now().Add(ttl)
				commit(b, s, putting(strconv.Itoa(i), ttl))
			}
			for len(due) > 0 {
				if item := receive(b, w.changes); !item.Exists() {
					late = append(late, time.Since(due[item.Key]))
					delete(due, item.Key)
				}
			}
		}
		slices.Sort(late)
		b.ReportMetric(float64(late[len(late)/2].Milliseconds()), "median-ms-late")
		b.ReportMetric(float64(late[len(late)-1].Milliseconds()), "most-ms-late")
	})
}
