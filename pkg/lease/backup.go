package lease

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/storeutil"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// Archive is what a backup keeps of one name's leases. A lease that was still held appears in it as revoked.
// Its JSON is part of the format of backups, which is independent of the format of a store.
type Archive struct {
	Name     string `json:"name"`
	Token    uint64 `json:"token"`
	HasState bool   `json:"has_state"`
	// Previous and RefusedVersion are as in [Grant].
	Previous       *Ended `json:"previous,omitempty"`
	RefusedVersion uint64 `json:"refused_version,omitempty"`
	// History is oldest first.
	History []ArchivedLease `json:"history"`
	// Held counts the leases at the end of History that were still held when the backup was made.
	Held int `json:"held,omitempty"`
}

// ArchivedLease is an ended lease, with what a restored store needs to identify its holder and refuse its writes.
type ArchivedLease struct {
	Ended
	SecretHash string `json:"secret_hash"`
	SawNoState bool   `json:"saw_no_state,omitempty"`
}

// Export passes the archive of every name to yield, in byte order, and changes nothing. Each comes with the item at
// the key that beside gives for the name, as of the same moment.
func Export(
	ctx context.Context, store backend.Store, beside func(name string) string, yield func(Archive, backend.Item) error,
) error {
	store = withStoreTimeout(store)
	found, _, err := readUsableMeta(ctx, store)
	if err != nil {
		return err
	}
	names, err := allNames(ctx, store)
	if err != nil {
		return err
	}
	for _, name := range names {
		items, err := store.Get(ctx, storekey.Active(name), storekey.Idle(name), beside(name))
		if err != nil {
			return err
		}
		archive, err := readArchive(ctx, store, name, currentRecord(items[0], items[1]))
		if err != nil {
			return err
		}
		archive.Token = max(archive.Token, found.TokenFloor)
		err = yield(archive, items[2])
		if err != nil {
			return err
		}
	}
	return nil
}

// ExportFreezes returns the freezes that a backup must keep beside the archives of [Export].
func ExportFreezes(ctx context.Context, store backend.Store) ([]Freeze, error) {
	stored := &freezes{store: withStoreTimeout(store)}
	list, err := stored.inForce(ctx)
	return list.Freezes, err
}

// allNames returns every name that has a record, in byte order.
func allNames(ctx context.Context, store backend.Store) ([]string, error) {
	names := map[string]bool{}
	for _, prefix := range storekey.RecordPrefixes() {
		for item, err := range storeutil.Items(ctx, store, prefix, "", maxPage) {
			if err != nil {
				return nil, err
			}
			names[strings.TrimPrefix(item.Key, prefix)] = true
		}
	}
	return slices.Sorted(maps.Keys(names)), nil
}

func readArchive(ctx context.Context, store backend.Store, name string, recordItem backend.Item) (Archive, error) {
	r, err := decode[record](recordItem)
	if err != nil {
		return Archive{}, err
	}
	entries, err := readHistoryUpTo(ctx, store, name, r.Endings)
	if err != nil {
		return Archive{}, err
	}

	// The holders are revoked in this copy only.
	c := change{record: r, name: name, now: time.Now().UTC(), policy: DefaultPolicy()}
	revoked := ending{end: EndRevoked, detail: "the store was restored from a backup that was made while it was held"}
	for len(c.Holders) > 0 {
		c.end(&c.Holders[0], revoked)
	}
	entries = append(entries, c.ended...)
	entries = entries[max(0, len(entries)-historyLength):]

	archive := Archive{
		Name:           name,
		Token:          c.Token,
		HasState:       c.HasState,
		Previous:       c.Previous,
		RefusedVersion: c.RefusedVersion,
		Held:           len(c.ended),
	}
	for _, entry := range entries {
		archived := ArchivedLease{Ended: entry.Ended, SecretHash: string(entry.Secret), SawNoState: entry.SawNoState}
		archive.History = append(archive.History, archived)
	}
	return archive, nil
}

// readHistoryUpTo returns a name's history up to the ending with that number, oldest first.
func readHistoryUpTo(ctx context.Context, store backend.Store, name string, number uint64) ([]historyEntry, error) {
	var entries []historyEntry
	newest := storekey.History(name, number)
	for item, err := range storeutil.Items(ctx, store, storekey.HistoryOf(name), "", maxPage) {
		if err != nil {
			return nil, err
		}
		if item.Key < newest {
			continue // this lease ended after the record was read
		}
		entry, err := decode[historyEntry](item)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	slices.Reverse(entries)
	return entries, nil
}
