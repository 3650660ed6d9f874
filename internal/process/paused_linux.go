package process

import "github.com/lockd/lockd/pkg/lease"

// Paused reports whether a signal has suspended the process.
func (w *Watcher) Paused(p lease.Process) bool {
	id, local := w.local(p)
	if !local {
		return false
	}
	now, err := Inspect(id.PID)
	return err == nil && now.ID == id && now.Paused
}
