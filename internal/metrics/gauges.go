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

const (
	// pollInterval is how often a gauge is read from the store if this daemon knows of no change.
	pollInterval = 15 * time.Second
	// Counting the unclean endings lists them all. To spare the store, the pause after a count is countPauseFactor
	// times as long as the count took, within these limits.
	countPauseFactor = 20
	minCountPause    = time.Second
	maxCountPause    = time.Minute
)

// Observe adds the gauges that describe the whole store, and returns a function that keeps them fresh until its
// context ends. A scrape never waits for the store. While the store cannot answer, the gauges stay as they were.
func (m *Metrics) Observe(leases *lease.Manager, states *state.Store) func(context.Context) {
	factory := promauto.With(m.registry)
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "lockd_leases_held", Help: "Leases held, on all daemons that share the store.",
	}, func() float64 {
		held, _ := leases.Load()
		return float64(held)
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "lockd_waiters", Help: "Requests queued, on all daemons that share the store.",
	}, func() float64 {
		_, waiters := leases.Load()
		return float64(waiters)
	})
	size := factory.NewGauge(prometheus.GaugeOpts{
		Name: "lockd_state_bytes", Help: "Compressed size of all kept versions of all states.",
	})
	quota := factory.NewGauge(prometheus.GaugeOpts{
		Name: "lockd_state_quota_bytes", Help: "Limit on lockd_state_bytes; 0 for none.",
	})
	unclean := factory.NewGauge(prometheus.GaugeOpts{
		Name: "lockd_unclean_endings", Help: "Names whose last apply did not finish, and that nobody has acknowledged.",
	})
	return func(ctx context.Context) {
		var polls sync.WaitGroup
		polls.Go(func() { m.pollUsage(ctx, states, size, quota) })
		polls.Go(func() { m.pollUnclean(ctx, leases, unclean) })
		polls.Wait()
	}
}

// UncleanChanged asks for the unclean endings to be counted again soon.
func (m *Metrics) UncleanChanged() { wake(m.uncleanChanged) }

// wake never blocks, since one pending signal is enough.
func wake(changed chan<- struct{}) {
	select {
	case changed <- struct{}{}:
	default:
	}
}

func (m *Metrics) pollUsage(ctx context.Context, states *state.Store, size, quota prometheus.Gauge) {
	for ctx.Err() == nil {
		used, limit, err := states.Usage(ctx)
		if err == nil {
			size.Set(float64(used))
			quota.Set(float64(limit))
		}
		select {
		case <-time.After(pollInterval):
		case <-m.stateChanged:
		case <-ctx.Done():
		}
	}
}

func (m *Metrics) pollUnclean(ctx context.Context, leases *lease.Manager, gauge prometheus.Gauge) {
	for ctx.Err() == nil {
		start := time.Now()
		count, err := countUnclean(ctx, leases)
		pause := minCountPause
		if err == nil {
			gauge.Set(float64(count))
			pause = min(max(minCountPause, countPauseFactor*time.Since(start)), maxCountPause)
		}
		// A change may cut the rest of the interval short, but not the pause.
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		select {
		case <-time.After(pollInterval - pause):
		case <-m.uncleanChanged:
		case <-ctx.Done():
		}
	}
}

func countUnclean(ctx context.Context, leases *lease.Manager) (int, error) {
	count := 0
	page := lease.Page{Limit: 1000}
	for {
		locks, err := leases.Unclean(ctx, "", page)
		count += len(locks.Locks)
		if err != nil || locks.Next == "" {
			return count, err
		}
		page.After = locks.Next
	}
}
