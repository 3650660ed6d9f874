package storeutil

import (
	"context"
	"iter"

	"github.com/lockd/lockd/pkg/backend"
)

// Pages lists the keys that start with prefix and sort above after, in order, with one call to the store for each
// page of up to size items. It yields no empty page, and stops after an error.
// Each page is read at its own moment, so the caller may change keys as it goes.
func Pages(ctx context.Context, store backend.Store, prefix, after string, size int) iter.Seq2[[]backend.Item, error] {
	return func(yield func([]backend.Item, error) bool) {
		last := after
		for {
			page, err := store.List(ctx, prefix, last, size)
			if err != nil {
				yield(nil, err)
				return
			}
			if len(page) == 0 {
				return
			}
			last = page[len(page)-1].Key
			more := yield(page, nil)
			if !more || len(page) < size {
				return
			}
		}
	}
}

// Items is [Pages], one item at a time.
func Items(ctx context.Context, store backend.Store, prefix, after string, size int) iter.Seq2[backend.Item, error] {
	return func(yield func(backend.Item, error) bool) {
		for page, err := range Pages(ctx, store, prefix, after, size) {
			if err != nil {
				yield(backend.Item{}, err)
				return
			}
			for _, item := range page {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}
