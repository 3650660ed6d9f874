package state

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lockd/lockd/pkg/backend"
)

// Rekey rewrites each of a name's versions as a new one would be stored: under the active key, and in the bucket if
// there is one. It changes no content, so it needs no lease. It returns how many it rewrote. It skips those that it
// cannot read, and returns the first such error.
func (s *Store) Rekey(ctx context.Context, name string) (count int, err error) {
	unpin := s.pin(ctx, groupOf(name))
	defer unpin()
	m, err := s.readManifestIfWritable(ctx, name)
	if err != nil {
		return 0, err
	}
	var unreadable error
	for _, e := range slices.Backward(m.Entries) {
		upToDate := e.Key == s.keys.Load().activeID() && e.S3 == (s.bucket != nil)
		if upToDate || e.Stored == 0 {
			continue
		}
		err := s.rekeyVersion(ctx, name, e)
		switch {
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

func (s *Store) rekeyVersion(ctx context.Context, name string, old entry) error {
	content, err := s.content(ctx, name, old)
	if err != nil {
		return err
	}
	u := s.newUpload(ctx, name)
	defer s.discard(ctx, u.tombstoneKey())
	err = u.fill(content.open(ctx))
	if err != nil {
		return err
	}
	for {
		err = u.replace(old, content.metadata)
		if !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

// replace puts the upload in the place of old, unless that has been pruned or replaced meanwhile.
func (u *upload) replace(old entry, oldMeta metadata) error {
	items, err := u.repo.get(u.ctx, manifestKey(u.name), usageKey(shardOf(u.name)), u.tombstoneKey())
	if err != nil {
		return err
	}
	manifestItem, shard, tombstoneItem := items[0], items[1], items[2]
	m, err := decode[manifest](manifestItem)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(m.Entries, func(e entry) bool { return e.ID == old.ID })
	if i < 0 {
		return nil
	}
	if u.collected(tombstoneItem) {
		return errStalled
	}
	replacement, meta := u.describe(oldMeta.Version)
	m.Entries[i] = replacement
	txn, err := replaceManifest(manifestItem, m, shard, u.Stored-old.Stored)
	if err != nil {
		return err
	}
	u.publish(&txn, meta)
	txn.Puts = append(txn.Puts, old.putTombstone(u.name))
	_, err = u.repo.backend.Commit(u.ctx, txn)
	return err
}
