package metrics

import (
	"context"
	"errors"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// Measure returns store with its calls timed and its failures counted.
func (m *Metrics) Measure(store backend.Store) backend.Store { return measured{store, m} }

type measured struct {
	backend.Store
	metrics *Metrics
}

func (s measured) observe(operation string, start time.Time, err *error) {
	s.metrics.storeLatency.WithLabelValues(operation).Observe(time.Since(start).Seconds())
	s.countFailure(operation, *err)
}

// countFailure leaves out the store's answers, and callers that hung up.
func (s measured) countFailure(operation string, err error) {
	if err != nil && !errors.Is(err, backend.ErrConflict) && !errors.Is(err, backend.ErrLapsed) && !errors.Is(err, context.Canceled) {
		s.metrics.storeErrors.WithLabelValues(operation).Inc()
	}
}

func (s measured) Get(ctx context.Context, keys ...string) (_ []backend.Item, err error) {
	defer s.observe("get", time.Now(), &err)
	return s.Store.Get(ctx, keys...)
}

func (s measured) List(ctx context.Context, prefix, after string, limit int) (_ []backend.Item, err error) {
	defer s.observe("list", time.Now(), &err)
	return s.Store.List(ctx, prefix, after, limit)
}

func (s measured) Commit(ctx context.Context, txn backend.Txn) (_ backend.Revision, err error) {
	defer s.observe("commit", time.Now(), &err)
	return s.Store.Commit(ctx, txn)
}

func (s measured) Renew(ctx context.Context, key string) (err error) {
	defer s.observe("renew", time.Now(), &err)
	return s.Store.Renew(ctx, key)
}

func (s measured) Watch(ctx context.Context, prefix string, apply func([]backend.Item)) error {
	err := s.Store.Watch(ctx, prefix, apply)
	s.countFailure("watch", err)
	return err
}
