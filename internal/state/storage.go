package state

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	storageKey = "storage"
	// signObject lies in a store's folder, so that a daemon knows the right bucket under any name or endpoint.
	signObject = "README"
	signText   = "This folder holds the state of one lockd store, which points into it. Change nothing here.\n"
)

// storage is how a store's state is kept. A daemon that could not keep it so must not touch it: it would write
// what the others cannot read, or leave unencrypted what they encrypt.
type storage struct {
	// Key is the one under which state was last written.
	Key string `json:"key,omitempty"`
	// Folder is this store's own, so that a store and one restored from it never delete each other's objects.
	Folder string `json:"folder,omitempty"`
	// Bucket is where the folder was made, for messages.
	Bucket string `json:"bucket,omitempty"`
}

func (v *Vault) storage(ctx context.Context) (storage, backend.Item, error) {
	items, err := v.get(ctx, storageKey)
	if err != nil {
		return storage{}, backend.Item{}, err
	}
	s, err := decode[storage](items[0])
	return s, items[0], err
}

// changeStorage commits what change does, if it does anything.
func (v *Vault) changeStorage(ctx context.Context, change func(*storage) error) error {
	for {
		old, item, err := v.storage(ctx)
		if err != nil {
			return err
		}
		changed := old
		if err := change(&changed); err != nil || changed == old {
			return err
		}
		_, err = v.backend.Commit(ctx, backend.Txn{If: []backend.Condition{item.Unchanged()}, Puts: []backend.Put{put(storageKey, changed)}})
		if !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

func (v *Vault) suits(s storage, keys *Keys) error {
	if s.Key != "" && keys.byID[s.Key] == nil && !slices.Contains(keys.lost, s.Key) {
		return keys.lacking("the store's state", s.Key)
	}
	return v.hasBucketFor(s)
}

func (v *Vault) hasBucketFor(s storage) error {
	if s.Folder != "" && v.bucket == nil {
		return s.noBucket()
	}
	return nil
}

func (s storage) noBucket() error {
	return fmt.Errorf("%w: the store keeps its state in %s; give --state-s3", ErrSettings, s.Bucket)
}

// keysToWrite returns the keys for a new blob, once the store has noted which of them is in use.
func (v *Vault) keysToWrite(ctx context.Context) (*Keys, error) {
	keys := v.keys.Load()
	return keys, v.changeStorage(ctx, func(s *storage) error {
		err := v.suits(*s, keys)
		s.Key = keys.writing()
		return err
	})
}

// UseKeys puts keys in force, unless they lack the one that the store needs.
func (v *Vault) UseKeys(ctx context.Context, keys *Keys) error {
	s, _, err := v.storage(ctx)
	if err == nil {
		err = v.suits(s, keys)
	}
	if err == nil {
		v.keys.Store(keys)
	}
	return err
}

// CheckBucket returns [ErrSettings] if the bucket is not the store's, or if the store has none yet and cannot use
// this one. Any other error is an outage.
func (v *Vault) CheckBucket(ctx context.Context) error {
	s, _, err := v.storage(ctx)
	if err != nil || v.bucket == nil {
		return errors.Join(err, v.hasBucketFor(s))
	}
	if _, err = v.folder(ctx); err != nil && s.Folder == "" {
		return fmt.Errorf("%w: cannot write to %w", ErrSettings, err)
	}
	return err
}

// folder returns the store's folder in the bucket, with its slash, and makes one for a store that has none.
func (v *Vault) folder(ctx context.Context) (string, error) {
	var folder string
	err := v.changeStorage(ctx, func(s *storage) error {
		if v.bucket == nil {
			return s.noBucket()
		}
		if seen := v.seenFolder.Load(); seen != nil && *seen == s.Folder {
			folder = s.Folder
			return nil
		}
		if s.Folder == "" {
			s.Folder, s.Bucket = rand.Text()[:12]+"/", v.bucket.String()
			if err := v.bucket.put(ctx, s.Folder+signObject, []byte(signText)); err != nil {
				return err
			}
		}
		sign, err := v.bucket.get(ctx, s.Folder+signObject)
		if folder = s.Folder; err == nil && sign == nil {
			return fmt.Errorf("%w: the store keeps its state in the folder %s, which was made in %s and is not in %s; "+
				"check --state-s3 and the endpoint", ErrSettings, s.Folder, s.Bucket, v.bucket)
		}
		return err
	})
	if err == nil {
		v.seenFolder.Store(&folder)
	}
	return folder, err
}
