package lease

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// Archive is what a backup keeps of one name's leases, all of which have ended in it.
// Its JSON is part of the format of backups, and owes nothing to that of a store.
type Archive struct {
	Name     string `json:"name"`
	Token    uint64 `json:"token"`
	HasState bool   `json:"has_state"`
	// Previous and RefusedVersion are as in [Grant].
	Previous       *Ended `json:"previous,omitempty"`
	RefusedVersion uint64 `json:"refused_version,omitempty"`
	// History is oldest first.
	History []ArchivedLease `json:"history"`
	// Held counts those at the end of History that were still held, and that only the archive ends.
	Held int `json:"held,omitempty"`
}

// ArchivedLease is an ended lease, with what it takes to know its holder and refuse it.
type ArchivedLease struct {
	Ended
	SecretHash string `json:"secret_hash"`
	SawNoState bool   `json:"saw_no_state,omitempty"`
}

// Export passes the archive of every name to yield, in byte order, and changes nothing. Each comes with the item at
// the key that beside gives for the name, as of the same moment.
func Export(ctx context.Context, store backend.Store, beside func(name string) string, yield func(Archive, backend.Item) error) error {
	m := &Manager{store: store}
	found, _, err := m.wholeMeta(ctx)
	if err != nil {
		return err
	}
	names := map[string]bool{}
	// In this order, a record that moves meanwhile is still found.
	for _, prefix := range []string{activePrefix, idlePrefix} {
		err := m.walk(ctx, prefix, func(items []backend.Item) error {
			for _, item := range items {
				names[strings.TrimPrefix(item.Key, prefix)] = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		items, err := m.get(ctx, activePrefix+name, idlePrefix+name, beside(name))
		if err != nil {
			return err
		}
		archive, err := m.archive(ctx, name, recordAmong(items[0], items[1]))
		if archive.Token = max(archive.Token, found.TokenFloor); err == nil {
			err = yield(archive, items[2])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) archive(ctx context.Context, name string, source backend.Item) (Archive, error) {
	r, err := decode[record](source)
	if err != nil {
		return Archive{}, err
	}
	var history []pastLease
	err = m.walk(ctx, historyPrefix(name), func(items []backend.Item) error {
		for _, item := range items {
			if item.Key < historyKey(name, r.Endings) {
				continue // it has ended since the record was read
			}
			past, err := decode[pastLease](item)
			if err != nil {
				return err
			}
			history = append(history, past)
		}
		return nil
	})
	c := change{record: r, name: name, now: time.Now().UTC(), policy: DefaultPolicy()}
	for len(c.Holders) > 0 {
		c.end(&c.Holders[0], ending{end: EndRevoked, detail: "the store was restored from a backup that was made while it was held"})
	}
	slices.Reverse(history)
	history = append(history, c.ended...)
	a := Archive{Name: name, Token: c.Token, HasState: c.HasState, Previous: c.Previous, RefusedVersion: c.RefusedVersion, Held: len(c.ended)}
	for _, past := range history[max(0, len(history)-historyLength):] {
		a.History = append(a.History, ArchivedLease{past.Ended, string(past.Secret), past.SawNoState})
	}
	return a, err
}

// walk visits all the keys under prefix, as many at a time as a commit with one condition can delete.
func (m *Manager) walk(ctx context.Context, prefix string, visit func([]backend.Item) error) error {
	for after := ""; ; {
		items, err := m.list(ctx, prefix, after, maxPage)
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(items, backend.MaxOperations-1) {
			if err := visit(batch); err != nil {
				return err
			}
		}
		if len(items) < maxPage {
			return nil
		}
		after = items[len(items)-1].Key
	}
}
