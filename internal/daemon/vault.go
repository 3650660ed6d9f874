package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/internal/stores"
	"github.com/lockd/lockd/pkg/backend"
)

// Storage says where leases and state are kept.
type Storage struct {
	Store string
	// StateS3 is empty if state is kept in the store.
	StateS3 string
	// StateQuotaMiB replaces the default limit on all state, unless it is zero.
	StateQuotaMiB uint32
}

func (s Storage) open(ctx context.Context, measure func(backend.Store) backend.Store, log *slog.Logger) (backend.Store, *state.Vault, error) {
	limits := state.LocalLimits
	var bucket *state.Bucket
	if s.StateS3 != "" {
		var err error
		if bucket, err = state.OpenBucket(ctx, s.StateS3); err != nil {
			return nil, nil, err
		}
	} else if stores.Shared(s.Store) {
		limits = state.SharedLimits
	}
	limits.Total = cmp.Or(int64(s.StateQuotaMiB)<<20, limits.Total)
	store, err := stores.Open(ctx, s.Store)
	if err != nil {
		return nil, nil, err
	}
	store = measure(store)
	return store, state.NewVault(store, bucket, limits, log), nil
}

// WithVault opens the storage with no daemon, for a backup or a restore.
func (s Storage) WithVault(ctx context.Context, use func(*state.Vault) error) error {
	store, vault, err := s.open(ctx, func(store backend.Store) backend.Store { return store }, slog.Default())
	if err != nil {
		return err
	}
	return errors.Join(use(vault), store.Close())
}

// CheckExists fails for a folder that opening would make a new store of.
func (s Storage) CheckExists() error {
	if stores.Shared(s.Store) {
		return nil
	}
	if files, err := os.ReadDir(s.Store); err != nil || len(files) == 0 {
		return fmt.Errorf("there is no store in that folder: %w", cmp.Or(errors.Unwrap(err), errors.New("it is empty")))
	}
	return nil
}

// loadKeys returns no keys if there is no file.
func (d *daemon) loadKeys() (*state.Keys, error) {
	if d.StateKeyFile == "" {
		return &state.Keys{}, nil
	}
	return state.LoadKeys(d.StateKeyFile)
}

func (d *daemon) useKeys(ctx context.Context, keys *state.Keys) error {
	err := d.vault.UseKeys(ctx, keys)
	if err == nil && d.StateKeyFile != "" {
		d.Log.Info("state keys loaded; new versions use the first", "keys", keys.IDs())
	}
	return err
}

func (d *daemon) reloadKeys(ctx context.Context) {
	keys, err := d.loadKeys()
	if err == nil {
		err = d.useKeys(ctx, keys)
	}
	if err != nil {
		d.Log.Error("the key file was refused, and the old keys stay in force", "error", err)
	}
}

// checkBucket lets a daemon start while S3 is down, since locks do not need it.
func (d *daemon) checkBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	err := d.vault.CheckBucket(ctx)
	if err != nil && !errors.Is(err, state.ErrSettings) {
		d.Log.Warn("state cannot be read or written until its bucket answers", "error", err)
		return nil
	}
	return err
}
