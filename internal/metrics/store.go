package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/lockd/lockd/internal/storeutil"
	"github.com/lockd/lockd/pkg/backend"
)

// Measure returns store with its calls timed and its failures counted.
func (m *Metrics) Measure(store backend.Store) backend.Store {
	return storeutil.Intercept(store, m.measureCall)
}

func (m *Metrics) measureCall(ctx context.Context, call storeutil.Call, next func(context.Context) error) error {
	start := time.Now()
	err := next(ctx)
	if call.Op != storeutil.Watch { // a watch lasts until something ends it
		m.storeLatency.WithLabelValues(string(call.Op)).Observe(time.Since(start).Seconds())
	}
	if isStoreFailure(err) {
		m.storeErrors.WithLabelValues(string(call.Op)).Inc()
	}
	return err
}

// isStoreFailure is false for the ordinary answers of a healthy store, and for a caller that hung up.
func isStoreFailure(err error) bool {
	answered := err == nil || errors.Is(err, backend.ErrConflict) || errors.Is(err, backend.ErrLapsed)
	return !answered && !errors.Is(err, context.Canceled)
}
