package state

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/lockd/lockd/pkg/backend"
)

// The sentinel object lies in a store's folder, so that a daemon knows the right bucket under any name or endpoint.
const (
	sentinelObject = "README"
	sentinelText   = "This folder holds the state of one lockd store, which points into it. Change nothing here.\n"
)

// settings records the key and the bucket that a store's state needs. A daemon that lacks either must not touch the
// state: it would write what the others cannot read, or leave unencrypted what they encrypt.
type settings struct {
	// Key is the ID of the key under which state was last written.
	Key string `json:"key,omitempty"`
	// Folder is the store's own folder in the bucket. A store that is restored from this one gets another, so that
	// the two never delete each other's objects.
	Folder string `json:"folder,omitempty"`
	// Bucket is where the folder was made, for messages.
	Bucket string `json:"bucket,omitempty"`
}

func (r *Repository) readSettings(ctx context.Context) (settings, backend.Item, error) {
	items, err := r.get(ctx, settingsKey)
	if err != nil {
		return settings{}, backend.Item{}, err
	}
	s, err := decode[settings](items[0])
	return s, items[0], err
}

// replaceSettings returns a commit that writes s over the settings that were read.
func replaceSettings(old backend.Item, s settings) backend.Txn {
	return backend.Txn{If: []backend.Condition{old.Unchanged()}, Puts: []backend.Put{put(settingsKey, s)}}
}

// updateSettings commits what change does, if it does anything, and calls it again after a conflict.
func (r *Repository) updateSettings(ctx context.Context, change func(*settings) error) error {
	for {
		old, item, err := r.readSettings(ctx)
		if err != nil {
			return err
		}
		changed := old
		err = change(&changed)
		if err != nil || changed == old {
			return err
		}
		_, err = r.backend.Commit(ctx, replaceSettings(item, changed))
		if !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

// checkSettings returns [ErrSettings] if a daemon with those keys lacks what s requires.
func (r *Repository) checkSettings(s settings, keys *Keys) error {
	if s.Key != "" && keys.byID[s.Key] == nil && !slices.Contains(keys.lost, s.Key) {
		return keys.missingKeyError("the store's state", s.Key)
	}
	return r.checkHasBucket(s)
}

func (r *Repository) checkHasBucket(s settings) error {
	if s.Folder != "" && r.bucket == nil {
		return s.missingBucketError()
	}
	return nil
}

func (s settings) missingBucketError() error {
	return fmt.Errorf("%w: the store keeps its state in %s; give --state-s3", ErrSettings, s.Bucket)
}

// keysToWrite returns the keys for a new blob, once the settings record which of them is active.
func (r *Repository) keysToWrite(ctx context.Context) (*Keys, error) {
	keys := r.keys.Load()
	return keys, r.updateSettings(ctx, func(s *settings) error {
		err := r.checkSettings(*s, keys)
		s.Key = keys.activeID()
		return err
	})
}

// UseKeys puts keys in force, unless they lack the one that the store needs.
func (r *Repository) UseKeys(ctx context.Context, keys *Keys) error {
	s, _, err := r.readSettings(ctx)
	if err != nil {
		return err
	}
	err = r.checkSettings(s, keys)
	if err != nil {
		return err
	}
	r.keys.Store(keys)
	return nil
}

// CheckBucket returns [ErrSettings] if the bucket is not the store's, or if the store has none yet and cannot use
// this one. Any other error is an outage.
func (r *Repository) CheckBucket(ctx context.Context) error {
	s, _, err := r.readSettings(ctx)
	if err != nil || r.bucket == nil {
		return errors.Join(err, r.checkHasBucket(s))
	}
	_, err = r.folder(ctx)
	if err != nil && s.Folder == "" {
		return fmt.Errorf("%w: cannot write to %w", ErrSettings, err)
	}
	return err
}

// folder returns the store's folder in the bucket, with its slash, and makes one for a store that has none.
func (r *Repository) folder(ctx context.Context) (string, error) {
	var folder string
	err := r.updateSettings(ctx, func(s *settings) error {
		err := r.ensureFolder(ctx, s)
		folder = s.Folder
		return err
	})
	if err != nil {
		return "", err
	}
	r.checkedFolder.Store(&folder)
	return folder, nil
}

// ensureFolder gives s a new folder if it has none, and checks that its folder is in this daemon's bucket.
func (r *Repository) ensureFolder(ctx context.Context, s *settings) error {
	if r.bucket == nil {
		return s.missingBucketError()
	}
	checked := r.checkedFolder.Load()
	if checked != nil && *checked == s.Folder {
		return nil
	}
	if s.Folder == "" {
		s.Folder, s.Bucket = rand.Text()[:12]+"/", r.bucket.String()
		err := r.bucket.put(ctx, s.Folder+sentinelObject, []byte(sentinelText))
		if err != nil {
			return err
		}
	}
	sentinel, err := r.bucket.get(ctx, s.Folder+sentinelObject)
	if err == nil && sentinel == nil {
		return fmt.Errorf("%w: the store keeps its state in the folder %s, which was made in %s and is not in %s; "+
			"check --state-s3 and the endpoint", ErrSettings, s.Folder, s.Bucket, r.bucket)
	}
	return err
}
