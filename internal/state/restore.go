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
func (v *Vault) Restore(ctx context.Context, from io.Reader) error {
	file, err := backup.NewReader(from)
	if err != nil {
		return err
	}
	return lease.Import(ctx, v.backend, func(add func(lease.Archive) error, commit func(backend.Txn) error) error {
		r := &restoration{Vault: v, ctx: ctx, file: file, commit: commit}
		if err := r.run(add); err != nil {
			return fmt.Errorf("%w; the store serves nothing until a restore has finished", err)
		}
		return nil
	})
}

type restoration struct {
	*Vault
	ctx  context.Context
	file *backup.Reader
	// commit fails once another restore has taken over. Chunks need none of that: no two uploads share a blob.
	commit func(backend.Txn) error
	used   int64
}

func (r *restoration) run(add func(lease.Archive) error) error {
	if err := r.CheckBucket(r.ctx); err != nil {
		return err
	}
	if err := r.clear(); err != nil {
		return err
	}
	for {
		name, err := r.file.Next()
		if err == io.EOF { //nolint:errorlint // a broken connection wraps EOF too
			return errors.Join(r.addFreezes(), r.noteKey())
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

// clear removes what an earlier try has left, so that the store need not have room for both.
func (r *restoration) clear() error {
	for item, err := range r.items(r.ctx, headPrefix) {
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

// clearName turns all the blobs of a head into garbage. Each commit takes from the head the blobs that it makes
// garbage, so that no blob is ever both listed and garbage, or neither.
func (r *restoration) clearName(headItem backend.Item) error {
	h, err := decode[head](headItem)
	if err != nil {
		return err
	}
	group := groupOf(strings.TrimPrefix(headItem.Key, headPrefix))
	for len(h.Entries) > 0 {
		var txn backend.Txn
		n := min(len(h.Entries), backend.MaxOperations/2)
		for _, e := range h.Entries[:n] {
			txn.Puts = append(txn.Puts, put(e.markKey(), garbage{blob: e.blob, Group: group}))
		}
		h.Entries = h.Entries[n:]
		if len(h.Entries) > 0 {
			txn.Puts = append(txn.Puts, put(headItem.Key, h))
		} else {
			txn.Deletes = []string{headItem.Key}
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
	defer r.pin(r.ctx, groupOf(name.Name))()
	h := head{Current: name.Current}
	for batch := range slices.Chunk(name.Versions, versionsPerCommit) {
		var published backend.Txn
		before := h.bytes()
		for _, version := range batch {
			u, err := r.upload(name.Name, version)
			if err != nil {
				return fmt.Errorf("version %d of %s: %w", version.Number, name.Name, err)
			}
			h.Entries = append(h.Entries, u.listedAs(version.Version))
			u.publish(&published, info{version.Version, name.Name, version.Salt, u.crc})
		}
		items, err := r.get(r.ctx, headKey(name.Name), usageKey(shardOf(name.Name)))
		if err != nil {
			return err
		}
		txn, err := replaceHead(items[0], h, items[1], h.bytes()-before)
		if err == nil {
			err = r.commit(backend.Txn{If: append(txn.If, published.If...), Puts: append(txn.Puts, published.Puts...), Deletes: published.Deletes})
		}
		if err != nil {
			return err
		}
	}
	return nil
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
	chunks := u.chunker()
	if _, err := io.Copy(chunks, content); err != nil {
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

// noteKey makes daemons that lack the backup's key keep off the state, as they did in its first store.
func (r *restoration) noteKey() error {
	kept, item, err := r.storage(r.ctx)
	if err != nil {
		return err
	}
	kept.Key = r.file.Key
	return r.commit(backend.Txn{If: []backend.Condition{item.Unchanged()}, Puts: []backend.Put{put(storageKey, kept)}})
}
