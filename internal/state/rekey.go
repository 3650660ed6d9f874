package state

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lockd/lockd/pkg/backend"
)

// Rekey stores each of a name's versions as a new one would be: under the first key, and in the bucket if there is
// one. It changes no content, so it needs no lease. It returns how many it stored anew, and goes on past those that
// it cannot read.
func (s *Store) Rekey(ctx context.Context, name string) (count int, err error) {
	defer s.pin(ctx, groupOf(name))()
	h, err := s.usableHead(ctx, name)
	if err != nil {
		return 0, err
	}
	var unreadable error
	for _, e := range slices.Backward(h.Entries) {
		if e.Stored == 0 || e.Key == s.keys.Load().writing() && e.S3 == (s.bucket != nil) {
			continue
		}
		switch err := s.rekey(ctx, name, e); {
		case err == nil:
			count++
		case errors.Is(err, ErrDamaged), errors.Is(err, ErrSettings):
			unreadable = cmp.Or(unreadable, err)
		default:
			return count, err
		}
	}
	return count, unreadable
}

func (s *Store) rekey(ctx context.Context, name string, old entry) error {
	content, err := s.content(ctx, name, old)
	if err != nil {
		return err
	}
	u := s.newUpload(ctx, name)
	defer s.discard(ctx, u.marked.Key)
	if err := u.fill(content.open(ctx)); err != nil {
		return err
	}
	for {
		if err := u.replace(old, content.info); !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

// replace puts the upload in the place of old, unless that has been pruned or replaced meanwhile.
func (u *upload) replace(old entry, about info) error {
	items, err := u.vault.get(u.ctx, headKey(u.name), usageKey(shardOf(u.name)), u.marked.Key)
	if err != nil {
		return err
	}
	h, err := decode[head](items[0])
	i := slices.IndexFunc(h.Entries, func(e entry) bool { return e.ID == old.ID })
	if err != nil || i < 0 {
		return err
	}
	if items[2].Revision != u.marked.Revision {
		return errStalled
	}
	h.Entries[i], about = u.entry(about.Version)
	txn, err := replaceHead(items[0], h, items[1], u.Stored-old.Stored)
	if err != nil {
		return err
	}
	u.publish(&txn, about)
	txn.Puts = append(txn.Puts, old.mark(u.name))
	_, err = u.vault.backend.Commit(u.ctx, txn)
	return err
}
