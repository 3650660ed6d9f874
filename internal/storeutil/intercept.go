// Package storeutil has what the users of a [backend.Store] share: running code around each of its calls, and paging
// through a listing.
package storeutil

import (
	"context"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// Op names a method of a store. The values are also labels of the store's metrics, so they must not change.
type Op string

// The methods that an [Interceptor] sees.
const (
	Get    Op = "get"
	List   Op = "list"
	Commit Op = "commit"
	Renew  Op = "renew"
	Watch  Op = "watch"
)

// Call describes one call to a store.
type Call struct {
	Op Op
	// Txn is set if Op is Commit.
	Txn backend.Txn
}

// Interceptor runs around a call. It passes the call on to the store by calling next, and the caller gets its error.
type Interceptor func(ctx context.Context, call Call, next func(context.Context) error) error

// Intercept returns store with around applied to every method that takes a context.
// The result has only the methods of [backend.Store], so look for optional ones on store itself.
func Intercept(store backend.Store, around Interceptor) backend.Store {
	return &intercepted{Store: store, around: around}
}

// WithTimeout returns store with a time limit on every call but Watch, so that a store that hangs fails instead.
func WithTimeout(store backend.Store, timeout time.Duration) backend.Store {
	return Intercept(store, func(ctx context.Context, call Call, next func(context.Context) error) error {
		if call.Op == Watch {
			return next(ctx)
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return next(ctx)
	})
}

type intercepted struct {
	backend.Store
	around Interceptor
}

func (s *intercepted) Get(ctx context.Context, keys ...string) (items []backend.Item, err error) {
	err = s.around(ctx, Call{Op: Get}, func(ctx context.Context) (err error) {
		items, err = s.Store.Get(ctx, keys...)
		return err
	})
	return items, err
}

func (s *intercepted) List(ctx context.Context, prefix, after string, limit int) (items []backend.Item, err error) {
	err = s.around(ctx, Call{Op: List}, func(ctx context.Context) (err error) {
		items, err = s.Store.List(ctx, prefix, after, limit)
		return err
	})
	return items, err
}

func (s *intercepted) Commit(ctx context.Context, txn backend.Txn) (revision backend.Revision, err error) {
	err = s.around(ctx, Call{Op: Commit, Txn: txn}, func(ctx context.Context) (err error) {
		revision, err = s.Store.Commit(ctx, txn)
		return err
	})
	return revision, err
}

func (s *intercepted) Renew(ctx context.Context, key string) error {
	return s.around(ctx, Call{Op: Renew}, func(ctx context.Context) error {
		return s.Store.Renew(ctx, key)
	})
}

func (s *intercepted) Watch(ctx context.Context, prefix string, apply func([]backend.Item)) error {
	return s.around(ctx, Call{Op: Watch}, func(ctx context.Context) error {
		return s.Store.Watch(ctx, prefix, apply)
	})
}
