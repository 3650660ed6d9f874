package remote

import "sync"

const hintsPerGeneration = 1 << 13

// Hints remembers, in bounded memory, what was lately seen of keys, to save reading them again.
// A hint may be stale or missing, so whatever is done on one must be checked by the store.
type Hints[V any] struct {
	mu         sync.Mutex
	young, old map[string]V
}

// Get returns the zero value for a key with no hint.
func (h *Hints[V]) Get(key string) V {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v, ok := h.young[key]; ok {
		return v
	}
	return h.old[key]
}

// Set records a hint.
func (h *Hints[V]) Set(key string, v V) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.young == nil || len(h.young) == hintsPerGeneration {
		h.young, h.old = map[string]V{}, h.young
	}
	h.young[key] = v
}

// Forget drops a key's hint.
func (h *Hints[V]) Forget(key string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.young, key)
	delete(h.old, key)
}
