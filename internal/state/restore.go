package state

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/backup"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// Restore fills an empty store from a backup, as [lease.Import] describes. It needs no key.
func (r *Repository) Restore(ctx context.Context, from io.Reader) error {
	file, err := backup.NewReader(from)
	if err != nil {
		return err
	}
	return lease.Import(ctx, r.backend, func(add func(lease.Archive) error, commit func(backend.Txn) error) error {
		restore := &restoration{Repository: r, ctx: ctx, file: file, commit: commit}
		err := restore.run(add)
		if err != nil {
			return fmt.Errorf("%w; the store serves nothing until a restore has finished", err)
		}
		return nil
	})
}

// restoration is one restore in progress.
type restoration struct {
	*Repository
	ctx  context.Context
	file *backup.Reader
	// commit fails once another restore has taken over. Chunks can bypass it, since no two uploads share a blob.
	commit func(backend.Txn) error
	// used counts the bytes restored so far.
	used int64
}

func (r *restoration) run(add func(lease.Archive) error) error {
	err := r.CheckBucket(r.ctx)
	if err != nil {
		return err
	}
	err = r.clear()
	if err != nil {
		return err
	}
	for {
		name, err := r.file.Next()
		if err == io.EOF { //nolint:errorlint // a broken connection wraps EOF too
			return errors.Join(r.addFreezes(), r.requireKey())
		}
		if err == nil {
			err = r.addVersions(name)
		}
		if err == nil {
			err = add(name.Archive)
		}
		if err != nil {
			return err
		}
	}
}

// clear removes what an earlier restore has left, so that the store need not have room for both.
func (r *restoration) clear() error {
	for item, err := range r.items(r.ctx, manifestPrefix) {
		if err != nil {
			return err
		}
		err = r.clearName(item)
		if err != nil {
			return err
		}
	}
	err := r.commit(backend.Txn{Deletes: usageKeys()})
	if err != nil {
		return err
	}
	return r.collectDue(r.ctx)
}

// clearName gives all the blobs of a manifest tombstones. Each commit also takes its blobs off the manifest, so that
// a blob is always either listed or has a tombstone, and never both.
func (r *restoration) clearName(manifestItem backend.Item) error {
	m, err := decode[manifest](manifestItem)
	if err != nil {
		return err
	}
	group := groupOf(strings.TrimPrefix(manifestItem.Key, manifestPrefix))
	for len(m.Entries) > 0 {
		var txn backend.Txn
		n := min(len(m.Entries), backend.MaxOperations/2)
		for _, e := range m.Entries[:n] {
			txn.Puts = append(txn.Puts, put(e.tombstoneKey(), tombstone{blob: e.blob, Group: group}))
		}
		m.Entries = m.Entries[n:]
		if len(m.Entries) > 0 {
			txn.Puts = append(txn.Puts, put(manifestItem.Key, m))
		} else {
			txn.Deletes = []string{manifestItem.Key}
		}
		err = r.commit(txn)
		if err != nil {
			return err
		}
	}
	return nil
}

// versionsPerCommit keeps a commit within the store's limits.
const versionsPerCommit = 12

// addVersions keeps every version, even past this store's limit for a name: the name's next write prunes them.
func (r *restoration) addVersions(name backup.Name) error {
	unpin := r.pin(r.ctx, groupOf(name.Name))
	defer unpin()
	m := manifest{Current: name.Current}
	for batch := range slices.Chunk(name.Versions, versionsPerCommit) {
		err := r.addBatch(name.Name, &m, batch)
		if err != nil {
			return err
		}
	}
	return nil
}

// addBatch uploads the versions, appends them to m, and publishes them in one commit.
func (r *restoration) addBatch(name string, m *manifest, versions []backup.Version) error {
	var published backend.Txn
	before := m.bytes()
	for _, version := range versions {
		u, err := r.upload(name, version)
		if err != nil {
			return fmt.Errorf("version %d of %s: %w", version.Number, name, err)
		}
		m.Entries = append(m.Entries, u.entryFor(version.Version))
		u.publish(&published, metadata{Version: version.Version, Name: name, Salt: version.Salt, CRC: u.crc})
	}
	items, err := r.get(r.ctx, manifestKey(name), usageKey(shardOf(name)))
	if err != nil {
		return err
	}
	txn, err := replaceManifest(items[0], *m, items[1], m.bytes()-before)
	if err != nil {
		return err
	}
	txn.If = append(txn.If, published.If...)
	txn.Puts = append(txn.Puts, published.Puts...)
	txn.Deletes = published.Deletes
	return r.commit(txn)
}

func (r *restoration) upload(name string, version backup.Version) (*upload, error) {
	u := r.newUpload(r.ctx, name)
	if version.Stored == 0 {
		return u, nil
	}
	if r.limits.Total > 0 && r.used+version.Stored > r.limits.Total {
		return nil, r.overQuota(r.used)
	}
	r.used += version.Stored
	content, err := r.file.Content()
	if err != nil {
		return nil, err
	}
	chunks := u.chunkWriter()
	_, err = io.Copy(chunks, content)
	if err != nil {
		return nil, err
	}
	return u, chunks.Close()
}

func (r *restoration) addFreezes() error {
	txn, err := lease.ImportFreezes(r.ctx, r.backend, r.file.Freezes)
	if err != nil {
		return err
	}
	return r.commit(txn)
}

// requireKey makes a daemon that lacks the backup's key refuse the state, as it did in the store that was backed up.
func (r *restoration) requireKey() error {
	required, item, err := r.readSettings(r.ctx)
	if err != nil {
		return err
	}
	required.Key = r.file.Key
	return r.commit(replaceSettings(item, required))
}
