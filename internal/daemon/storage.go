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

// repositoryMaker makes the repository of state on a store that is open.
type repositoryMaker func(backend.Store) *state.Repository

// prepareRepository checks the settings for state. It is a step of its own so that a mistake in them shows before a
// store is opened or created.
func (s Storage) prepareRepository(ctx context.Context, log *slog.Logger) (repositoryMaker, error) {
	limits := state.LocalLimits
	var bucket *state.Bucket
	var err error
	if s.StateS3 != "" {
		bucket, err = state.OpenBucket(ctx, s.StateS3)
	} else if stores.Shared(s.Store) {
		limits = state.SharedLimits
	}
	limits.Total = cmp.Or(int64(s.StateQuotaMiB)<<20, limits.Total)
	return func(store backend.Store) *state.Repository { return state.NewRepository(store, bucket, limits, log) }, err
}

// WithRepository opens the storage with no daemon, for a backup or a restore.
func (s Storage) WithRepository(ctx context.Context, use func(*state.Repository) error) error {
	newRepository, err := s.prepareRepository(ctx, slog.Default())
	if err != nil {
		return err
	}
	store, err := stores.Open(ctx, s.Store)
	if err != nil {
		return err
	}
	return errors.Join(use(newRepository(store)), store.Close())
}

// Inspect is [Storage.WithRepository] for reading a store that may be damaged. For an embedded store, the
// repository has whatever is still intact, and faults says what is wrong with the store's files.
func (s Storage) Inspect(ctx context.Context, use func(r *state.Repository, faults []error) error) error {
	if stores.Shared(s.Store) {
		return s.WithRepository(ctx, func(r *state.Repository) error { return use(r, nil) })
	}
	files, err := os.ReadDir(s.Store)
	if err != nil || len(files) == 0 {
		cause := cmp.Or(errors.Unwrap(err), errors.New("it is empty"))
		return fmt.Errorf("there is no store in that folder: %w", cause)
	}
	newRepository, err := s.prepareRepository(ctx, slog.Default())
	if err != nil {
		return err
	}
	store, faults, err := embedded.Inspect(s.Store)
	if err != nil {
		return err
	}
	return errors.Join(use(newRepository(store), faults), store.Close())
}

// openStore sets the daemon's store and repository.
func (d *daemon) openStore(ctx context.Context) error {
	newRepository, err := d.prepareRepository(ctx, d.Log)
	if err != nil {
		return err
	}
	d.store, err = stores.Open(ctx, d.Store)
	if err != nil {
		return err
	}
	d.repository = newRepository(d.metrics.Measure(d.store))
	return nil
}

func (d *daemon) closeStore() {
	err := d.store.Close()
	if err != nil {
		d.Log.Warn("the store was not closed cleanly; keep all of its files", "error", err)
	}
}

// storeContext ends when the store has stopped for good, as the embedded one does when its disk fails.
func (d *daemon) storeContext() context.Context {
	store, canStop := d.store.(interface{ Life() context.Context })
	if !canStop {
		return context.Background()
	}
	return store.Life()
}

// logStoreRisks logs what the store knows to be risky about its servers.
func (d *daemon) logStoreRisks(ctx context.Context) {
	store, knowsRisks := d.store.(interface {
		Risks(context.Context) []string
	})
	if !knowsRisks {
		return
	}
	for _, risk := range store.Risks(ctx) {
		d.Log.Warn(risk)
	}
}

// checkBucket fails only for wrong settings. A daemon may start while S3 is down, since locks do not need it.
func (d *daemon) checkBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	err := d.repository.CheckBucket(ctx)
	if err != nil && !errors.Is(err, state.ErrSettings) {
		d.Log.Warn("state cannot be read or written until its bucket answers", "error", err)
		return nil
	}
	return err
}
