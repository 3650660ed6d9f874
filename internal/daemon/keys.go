package daemon

import (
	"context"

	"github.com/lockd/lockd/internal/state"
)

// loadKeys reads the keys that encrypt state. It returns no keys if there is no key file.
func (d *daemon) loadKeys() (*state.Keys, error) {
	if d.StateKeyFile == "" {
		return &state.Keys{}, nil
	}
	return state.LoadKeys(d.StateKeyFile)
}

func (d *daemon) useKeys(ctx context.Context, keys *state.Keys) error {
	err := d.repository.UseKeys(ctx, keys)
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
