package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/lease"
)

const usageInterval = 15 * time.Second

// Observe adds the gauges that describe the whole store, and returns a function that keeps them fresh until its
// context ends. A scrape never waits for the store.
func (m *Metrics) Observe(leases *lease.Manager, states *state.Store) func(context.Context) {
	factory := promauto.With(m.registry)
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "lockd_leases_held", Help: "Leases held, on all daemons that share the store."},
		func() float64 { held, _ := leases.Load(); return float64(held) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "lockd_waiters", Help: "Requests queued, on all daemons that share the store."},
		func() float64 { _, waiters := leases.Load(); return float64(waiters) })
	size := factory.NewGauge(prometheus.GaugeOpts{Name: "lockd_state_bytes", Help: "Compressed size of all kept versions of all states."})
	quota := factory.NewGauge(prometheus.GaugeOpts{Name: "lockd_state_quota_bytes", Help: "Limit on lockd_state_bytes; 0 for none."})
	unclean := factory.NewGauge(prometheus.GaugeOpts{
		Name: "lockd_unclean_endings", Help: "Names whose last apply did not finish, and that nobody has acknowledged.",
	})
	return func(ctx context.Context) {
		var counting sync.WaitGroup
		defer counting.Wait()
		counting.Go(func() { m.countUnclean(ctx, leases, unclean) })
		for ctx.Err() == nil {
			if used, limit, err := states.Usage(ctx); err == nil {
				size.Set(float64(used))
				quota.Set(float64(limit))
			}
			select {
			case <-time.After(usageInterval):
			case <-m.stateChanged:
			case <-ctx.Done():
			}
		}
	}
}
