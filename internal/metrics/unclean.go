package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	// Between two counts lies at least shortestRest, and restFactor times as long as the last one took.
	shortestRest = time.Second
	restFactor   = 20
)

// UncleanChanged asks for the unclean endings to be counted again soon.
func (m *Metrics) UncleanChanged() {
	select {
	case m.uncleanChanged <- struct{}{}:
	default:
	}
}

// countUnclean keeps the gauge fresh until ctx ends. While the store cannot answer, the gauge stays as it was.
func (m *Metrics) countUnclean(ctx context.Context, leases *lease.Manager, gauge prometheus.Gauge) {
	for ctx.Err() == nil {
		start := time.Now()
		count, err := uncleanNames(ctx, leases)
		rest := shortestRest
		if err == nil {
			gauge.Set(float64(count))
			rest = min(max(rest, restFactor*time.Since(start)), time.Minute)
		}
		select {
		case <-time.After(rest):
		case <-ctx.Done():
		}
		select {
		case <-time.After(usageInterval - rest):
		case <-m.uncleanChanged:
		case <-ctx.Done():
		}
	}
}

func uncleanNames(ctx context.Context, leases *lease.Manager) (count int, err error) {
	for page := (lease.Page{Limit: 1000}); ; {
		locks, err := leases.Unclean(ctx, "", page)
		count, page.After = count+len(locks.Locks), locks.Next
		if err != nil || locks.Next == "" {
			return count, err
		}
	}
}
