package state

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// manifest lists the versions that a name keeps, oldest first.
type manifest struct {
	// Current is the version that is the state, or 0.
	Current uint64  `json:"current"`
	Entries []entry `json:"entries"`
	// Highest is the last number that had been given when versions were purged, so that none is given twice.
	Highest uint64 `json:"highest,omitempty"`
}

// entry is one version in a manifest. One that stores no bytes records a deletion, or came damaged from a backup.
type entry struct {
	Number uint64 `json:"n"`
	blob
	// Refused is set if the fence refused the write. Its content is kept, but it never was the state.
	Refused bool `json:"refused,omitempty"`
	// Key is the ID of the key that the blob is encrypted with, if it is.
	Key string `json:"key,omitempty"`
	// Fingerprint is a hash of the content and its lease. A retry of the write has the same one.
	Fingerprint string `json:"write"`
	// At is when it was written, in Unix microseconds.
	At int64 `json:"at"`
}

// fingerprint is keyed with the entry's key, or whoever can read the store could test guesses at encrypted content.
func fingerprint(k key, digest, leaseID string) string {
	return base64.RawURLEncoding.EncodeToString(k.derive(digest+"/"+leaseID, "write")[:15])
}

// newest returns the last version number that was given, or 0.
func (m *manifest) newest() uint64 {
	if len(m.Entries) == 0 {
		return m.Highest
	}
	return max(m.Highest, m.Entries[len(m.Entries)-1].Number)
}

func (m *manifest) find(match func(entry) bool) (entry, bool) {
	i := slices.IndexFunc(m.Entries, match)
	if i < 0 {
		return entry{}, false
	}
	return m.Entries[i], true
}

func (m *manifest) bytes() (total int64) {
	for _, e := range m.Entries {
		total += e.Stored
	}
	return total
}

// readManifest returns a name's manifest, and the store's settings as of the same moment.
func (s *Store) readManifest(ctx context.Context, name string) (manifest, settings, error) {
	err := lease.CheckName(name)
	if err != nil {
		return manifest{}, settings{}, err
	}
	// In a store that is half restored, a name with no manifest may well have a state.
	err = s.leases.Ready(ctx)
	if err != nil {
		return manifest{}, settings{}, err
	}
	items, err := s.get(ctx, manifestKey(name), settingsKey)
	if err != nil {
		return manifest{}, settings{}, err
	}
	m, manifestErr := decode[manifest](items[0])
	required, settingsErr := decode[settings](items[1])
	return m, required, cmp.Or(manifestErr, settingsErr)
}

// readManifestIfWritable fails on a daemon that lacks the key or the bucket for a write, so that Terraform stops
// before it has changed anything.
func (s *Store) readManifestIfWritable(ctx context.Context, name string) (manifest, error) {
	m, required, err := s.readManifest(ctx, name)
	if err != nil {
		return m, err
	}
	return m, s.checkSettings(required, s.keys.Load())
}

// replaceManifest returns a commit that writes m over the manifest that was read, and adds growth to the name's shard
// of the usage.
func replaceManifest(old backend.Item, m manifest, shard backend.Item, growth int64) (backend.Txn, error) {
	used, err := decode[usage](shard)
	return backend.Txn{
		If:   []backend.Condition{old.Unchanged(), shard.Unchanged()},
		Puts: []backend.Put{put(old.Key, m), put(shard.Key, used+usage(growth))},
	}, err
}
