package daemon

import (
	"context"
	"errors"

	"github.com/lockd/lockd/internal/state"
)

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
