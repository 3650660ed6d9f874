package lease

import "sync"

// maxSweepers is enough for many endings to share one flush, and too few to crowd out calls.
const maxSweepers = 64

// sweeps is the names that may have something dead in them. Sweeping records an ending even if nobody waits.
type sweeps struct {
	mu      sync.Mutex
	pending map[string]bool
	order   []string
	workers int
}

func (m *Manager) sweep(name string) {
	w := &m.sweeps
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending[name] {
		return
	}
	if w.pending == nil {
		w.pending = map[string]bool{}
	}
	w.pending[name], w.order = true, append(w.order, name)
	if w.workers < maxSweepers {
		w.workers++
		m.spawn(m.sweepPending)
	}
}

func (m *Manager) sweepPending() {
	for name, ok := m.sweeps.next(); ok; name, ok = m.sweeps.next() {
		if err := m.update(m.life, name, func(*snapshot) error { return nil }); err != nil {
			if !pause(m.life, 4*retryPause) {
				return
			}
			m.options.Log.Warn("cannot free a lock yet; trying again", "name", name, "error", err)
			m.sweep(name)
		}
	}
}

// next retires the calling worker if nothing is pending.
func (w *sweeps) next() (name string, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.order) == 0 {
		w.workers, w.pending, w.order = w.workers-1, nil, nil
		return "", false
	}
	name, w.order = w.order[0], w.order[1:]
	delete(w.pending, name)
	return name, true
}
