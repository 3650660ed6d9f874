package metrics

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/docstest"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/embedded"
	"github.com/lockd/lockd/pkg/lease"
)

func TestMetricsPageIsCurrent(t *testing.T) {
	families, err := metricsWithEverySeries(t).registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	table := docstest.Header("Metric", "Type", "Labels", "Meaning")
	for _, family := range families {
		if !strings.HasPrefix(family.GetName(), "lockd_") {
			continue
		}
		values := map[string][]string{}
		for _, series := range family.GetMetric() {
			for _, label := range series.GetLabel() {
				values[label.GetName()] = append(values[label.GetName()], label.GetValue())
			}
		}
		var labels []string
		for _, name := range slices.Sorted(maps.Keys(values)) {
			labels = append(labels, docstest.Code(name)+": "+docstest.Code(values[name]...))
		}
		kind := strings.ToLower(family.GetType().String())
		table += docstest.Row(docstest.Code(family.GetName()), kind, strings.Join(labels, "; "), family.GetHelp())
	}
	docstest.Check(t, "../../docs/reference/metrics.md", table)
}

// metricsWithEverySeries returns the metrics of a daemon that has made each kind of call to its store.
func metricsWithEverySeries(t *testing.T) *Metrics {
	store, err := embedded.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	leases, err := lease.Open(t.Context(), store, lease.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(leases.Close)
	m := New("VERSION")
	m.Observe(leases, nil)

	// A call is timed whether or not it succeeds.
	measured := m.Measure(store)
	_, _ = measured.Get(t.Context(), "key")
	_, _ = measured.List(t.Context(), "key", "", 1)
	_, _ = measured.Commit(t.Context(), backend.Txn{})
	_ = measured.Renew(t.Context(), "key")
	return m
}
