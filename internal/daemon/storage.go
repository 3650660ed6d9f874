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
	"github.com/lockd/lockd/pkg/backend/embedded"
)

// Storage says where leases and state are kept.
type Storage struct {
	Store string
	// StateS3 is empty if state is kept in the store.
	StateS3 string
	// StateQuotaMiB replaces the default limit on all state, unless it is zero.
	StateQuotaMiB uint32
}

// vaultMaker checks the settings for state, so that a mistake in them shows before a store is opened or made.
func (s Storage) vaultMaker(ctx context.Context, log *slog.Logger) (func(backend.Store) *state.Vault, error) {
	limits := state.LocalLimits
	var bucket *state.Bucket
	var err error
	if s.StateS3 != "" {
		bucket, err = state.OpenBucket(ctx, s.StateS3)
	} else if stores.Shared(s.Store) {
		limits = state.SharedLimits
	}
	limits.Total = cmp.Or(int64(s.StateQuotaMiB)<<20, limits.Total)
	return func(store backend.Store) *state.Vault { return state.NewVault(store, bucket, limits, log) }, err
}

// WithVault opens the storage with no daemon, for a backup or a restore.
func (s Storage) WithVault(ctx context.Context, use func(*state.Vault) error) error {
	newVault, err := s.vaultMaker(ctx, slog.Default())
	if err != nil {
		return err
	}
	store, err := stores.Open(ctx, s.Store)
	if err != nil {
		return err
	}
	return errors.Join(use(newVault(store)), store.Close())
}

// Inspect is [Storage.WithVault] for reading a store that may be damaged. The vault of a folder has what is still
// whole in it, and faults says what is wrong with its files.
func (s Storage) Inspect(ctx context.Context, use func(v *state.Vault, faults []error) error) error {
	if stores.Shared(s.Store) {
		return s.WithVault(ctx, func(v *state.Vault) error { return use(v, nil) })
	}
	files, err := os.ReadDir(s.Store)
	if err != nil || len(files) == 0 {
		return fmt.Errorf("there is no store in that folder: %w", cmp.Or(errors.Unwrap(err), errors.New("it is empty")))
	}
	newVault, err := s.vaultMaker(ctx, slog.Default())
	if err != nil {
		return err
	}
	store, faults, err := embedded.Inspect(s.Store)
	if err != nil {
		return err
	}
	return errors.Join(use(newVault(store), faults), store.Close())
}

// openStore sets the daemon's store and vault.
func (d *daemon) openStore(ctx context.Context) error {
	newVault, err := d.vaultMaker(ctx, d.Log)
	if err != nil {
		return err
	}
	d.store, err = stores.Open(ctx, d.Store)
	if err != nil {
		return err
	}
	d.vault = newVault(d.metrics.Measure(d.store))
	return nil
}

// storeLife ends when the store has stopped for good, as the embedded one does when its disk fails.
func (d *daemon) storeLife() context.Context {
	mortal, ok := d.store.(interface{ Life() context.Context })
	if !ok {
		return context.Background()
	}
	return mortal.Life()
}

// warnOfStore logs what the store knows to be risky about its servers.
func (d *daemon) warnOfStore(ctx context.Context) {
	wary, ok := d.store.(interface {
		Risks(context.Context) []string
	})
	if !ok {
		return
	}
	for _, risk := range wary.Risks(ctx) {
		d.Log.Warn(risk)
	}
}
