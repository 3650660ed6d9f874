package lease

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/internal/glob"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

const maxFreezes = 100

// freezes reads and edits the one key that holds all freezes.
// Every grant is committed on condition that this key is unchanged, so no grant slips past a new freeze.
type freezes struct {
	store backend.Store
	log   *slog.Logger

	// last is nil until the key has been read with a value.
	last atomic.Pointer[storedFreezes]
}

// storedFreezes is the key at one revision. Readers share it, so it is never modified.
type storedFreezes struct {
	// all is sorted by pattern, and may include freezes that have ended.
	all  []Freeze
	item backend.Item
}

var noFreezes = &storedFreezes{item: backend.Item{Key: storekey.Freezes}}

// add implements [Manager.Freeze].
func (f *freezes) add(ctx context.Context, pattern string, r FreezeRequest) (Freeze, error) {
	now := time.Now().UTC()
	freeze := Freeze{
		Pattern:  pattern,
		Who:      r.Who,
		Identity: r.Identity,
		Reason:   r.Reason,
		Since:    now,
		Until:    now.Add(time.Duration(r.For)),
	}
	err := f.update(ctx, func(all []Freeze) ([]Freeze, error) {
		i, found := findFreeze(all, pattern)
		switch {
		case found:
			freeze.Since = all[i].Since
			all[i] = freeze
			return all, nil
		case len(all) >= maxFreezes:
			return nil, invalid("there are %d freezes, which is the limit; thaw some, or use a wider pattern", len(all))
		}
		return slices.Insert(all, i, freeze), nil
	})
	if err != nil {
		return Freeze{}, err
	}
	by := authorOf(r.Who, r.Identity)
	f.log.Info("names frozen", "pattern", pattern, "until", freeze.Until, "by", by, "reason", r.Reason)
	return freeze, nil
}

// remove implements [Manager.Thaw].
func (f *freezes) remove(ctx context.Context, pattern string, r ThawRequest) (Freezes, error) {
	removed := []Freeze{}
	err := f.update(ctx, func(all []Freeze) ([]Freeze, error) {
		i, found := findFreeze(all, pattern)
		if !found {
			return all, nil
		}
		removed = []Freeze{all[i]}
		return slices.Delete(all, i, i+1), nil
	})
	if err != nil {
		return Freezes{}, err
	}
	if len(removed) > 0 {
		f.log.Info("names thawed", "pattern", pattern, "by", authorOf(r.Who, r.Identity), "reason", r.Reason)
	}
	return Freezes{removed}, nil
}

// update commits what edit makes of the freezes in force, and starts again after a conflict.
func (f *freezes) update(ctx context.Context, edit func([]Freeze) ([]Freeze, error)) error {
	for {
		stored, err := f.read(ctx)
		if err != nil {
			return err
		}
		all, err := edit(stored.inForce(time.Now()))
		if err != nil {
			return err
		}
		_, err = f.store.Commit(ctx, stored.replaceWith(all))
		if !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

// inForce implements [Manager.Freezes].
func (f *freezes) inForce(ctx context.Context) (Freezes, error) {
	stored, err := f.read(ctx)
	if err != nil {
		return Freezes{}, err
	}
	return Freezes{stored.inForce(time.Now())}, nil
}

// cached returns the freezes as last read, which may be stale.
func (f *freezes) cached() *storedFreezes {
	return cmp.Or(f.last.Load(), noFreezes)
}

func (f *freezes) read(ctx context.Context) (*storedFreezes, error) {
	items, err := f.store.Get(ctx, storekey.Freezes)
	if err != nil {
		return nil, err
	}
	return f.decode(items[0])
}

// decode returns the freezes in item, and caches them.
func (f *freezes) decode(item backend.Item) (*storedFreezes, error) {
	cached := f.cached()
	if cached.item.Revision == item.Revision && bytes.Equal(cached.item.Value, item.Value) {
		return cached, nil
	}
	stored := &storedFreezes{item: item}
	if item.Exists() {
		list, err := decode[Freezes](item)
		if err != nil {
			return nil, err
		}
		stored.all = list.Freezes
	}
	f.last.Store(stored)
	return stored, nil
}

// findFreeze returns the index at which the freeze of a pattern is, or would have to be inserted.
func findFreeze(all []Freeze, pattern string) (index int, found bool) {
	return slices.BinarySearchFunc(all, pattern, func(f Freeze, p string) int { return cmp.Compare(f.Pattern, p) })
}

// inForce returns a copy of the freezes that have not ended. It is never nil.
func (s *storedFreezes) inForce(now time.Time) []Freeze {
	all := append([]Freeze{}, s.all...)
	return slices.DeleteFunc(all, func(f Freeze) bool { return reached(f.Until, now) })
}

// matching returns the freeze in force on a name, or nil. Of several, it returns the one that ends last.
func (s *storedFreezes) matching(name string, now time.Time) (last *Freeze) {
	for _, freeze := range s.all {
		endsLater := last == nil || freeze.Until.After(last.Until)
		if endsLater && !reached(freeze.Until, now) && glob.Match(freeze.Pattern, name) {
			last = &freeze
		}
	}
	return last
}

// replaceWith returns the commit that stores all, on condition that the key is still as it was read.
func (s *storedFreezes) replaceWith(all []Freeze) backend.Txn {
	return backend.Txn{
		If:   []backend.Condition{s.item.Unchanged()},
		Puts: []backend.Put{{Key: storekey.Freezes, Value: encode(Freezes{all})}},
	}
}
