// Package metrics is the daemon's Prometheus metrics. No label carries a lock's name.
package metrics

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/lease"
)

// Metrics counts what one daemon does.
type Metrics struct {
	registry *prometheus.Registry
	// These wake the loops of gauges.go, so that a gauge follows a change without waiting for the next poll.
	stateChanged, uncleanChanged chan struct{}

	acquires, renewals, endings *prometheus.CounterVec
	stateWrites, backups        *prometheus.CounterVec
	denials, notifications      *prometheus.CounterVec
	waits, holds                prometheus.Histogram

	storeErrors  *prometheus.CounterVec
	storeLatency *prometheus.HistogramVec
}

// New returns metrics with every series at zero, so that the first event shows as an increase.
func New(version string) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		vec := factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			vec.WithLabelValues(value)
		}
		return vec
	}
	runLengths := []float64{.01, .1, 1, 5, 15, 60, 180, 600, 1800, 3600, 4 * 3600}
	factory.NewGauge(prometheus.GaugeOpts{
		Name:        "lockd_build_info",
		Help:        "Always 1; the label is lockd's version.",
		ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	return &Metrics{
		registry:       registry,
		stateChanged:   make(chan struct{}, 1),
		uncleanChanged: make(chan struct{}, 1),

		acquires: counter("lockd_acquires_total", "Requests for a lease, by result.",
			"result", "granted", "held", "gone", "invalid", "abandoned", "error"),
		renewals: counter("lockd_renewals_total", "Renewals, by result.",
			"result", "renewed", "gone", "invalid", "abandoned", "error"),
		endings: counter("lockd_endings_total", "Leases whose end this daemon recorded, by kind.",
			"end", string(lease.EndReleased), string(lease.EndCrashed), string(lease.EndExpired),
			string(lease.EndTimedOut), string(lease.EndRevoked), holdOver),
		stateWrites: counter("lockd_state_writes_total", "Writes and deletes of state, by result.",
			"result", "stored", "refused", "invalid", "abandoned", "error"),
		backups: counter("lockd_backups_total", "Backups that this daemon was asked for, by result.",
			"result", "made", "abandoned", "error"),
		storeErrors: counter("lockd_store_errors_total", "Calls to the store that failed.",
			"operation", "get", "list", "commit", "renew", "watch"),
		denials: counter("lockd_denials_total",
			"Calls refused by access control or a limit, and connections closed to make room.",
			"reason", "unauthenticated", "forbidden", "throttled", "issuer_down", "busy", "connections"),
		notifications: counter("lockd_notifications_total",
			"Tries to deliver a notification, and those dropped, by result.",
			"result", "delivered", "failed", "dropped"),
		waits: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "lockd_wait_seconds", Help: "Time from a request to its grant.", Buckets: runLengths,
		}),
		holds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "lockd_hold_seconds", Help: "Time from a grant to its end.", Buckets: runLengths,
		}),
		storeLatency: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "lockd_store_seconds",
			Help:    "Time that calls to the store take.",
			Buckets: prometheus.ExponentialBuckets(.00025, 4, 9),
		}, []string{"operation"}),
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// result returns the value of the label "result". Each counter has its own words for a success and a refusal.
func result(err error, success, refusal string) string {
	var (
		held    *lease.HeldError
		gone    *lease.GoneError
		invalid *lease.InvalidError
	)
	switch {
	case err == nil:
		return success
	case errors.As(err, &held), errors.Is(err, lease.ErrCrowded):
		return refusal
	case errors.As(err, &gone):
		return "gone"
	case errors.As(err, &invalid), errors.Is(err, state.ErrTooLarge):
		return "invalid"
	case errors.Is(err, context.Canceled), errors.Is(err, lease.ErrShutdown):
		return "abandoned"
	}
	return "error"
}

// Acquired counts a request for a lease that began at start.
func (m *Metrics) Acquired(start time.Time, err error) {
	m.acquires.WithLabelValues(result(err, "granted", "held")).Inc()
	if err == nil {
		m.waits.Observe(time.Since(start).Seconds())
	}
}

// Renewed counts a renewal.
func (m *Metrics) Renewed(err error) {
	m.renewals.WithLabelValues(result(err, "renewed", "error")).Inc()
}

// Notified counts a try to deliver a notification, or one that was dropped.
func (m *Metrics) Notified(result string) { m.notifications.WithLabelValues(result).Inc() }

// Denied counts a call that was not let in.
func (m *Metrics) Denied(reason string) { m.denials.WithLabelValues(reason).Inc() }

// holdOver is the label for a hold that has run out. It is not "expired", since alerts take that for a dead run.
const holdOver = "hold_over"

// Ended counts an ending.
func (m *Metrics) Ended(e lease.Ended) {
	kind := string(e.End)
	if e.Hold && e.End == lease.EndExpired {
		kind = holdOver
	}
	m.endings.WithLabelValues(kind).Inc()
	m.holds.Observe(e.EndedAt.Sub(e.AcquiredAt).Seconds())
	if e.End != lease.EndReleased || e.Operation != lease.OperationPlan {
		m.UncleanChanged()
	}
}

// BackedUp counts a backup.
func (m *Metrics) BackedUp(err error) { m.backups.WithLabelValues(result(err, "made", "error")).Inc() }

// Wrote counts a write of state.
func (m *Metrics) Wrote(err error) {
	m.stateWrites.WithLabelValues(result(err, "stored", "refused")).Inc()
	wake(m.stateChanged)
}
