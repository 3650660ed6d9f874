package remote

import lru "github.com/hashicorp/golang-lru/v2"

const maxHints = 1 << 14

// Hints is an LRU cache of what was last seen of each key, which saves a read before a write or a renewal.
// A hint may be stale or missing, so a request that relies on one must have the store check it.
type Hints[V any] struct{ cache *lru.Cache[string, V] }

// NewHints returns an empty cache.
func NewHints[V any]() Hints[V] {
	cache, err := lru.New[string, V](maxHints)
	if err != nil {
		panic(err) // only a size below one is refused
	}
	return Hints[V]{cache}
}

// Get returns the zero value for a key with no hint.
func (h Hints[V]) Get(key string) V {
	hint, _ := h.cache.Get(key)
	return hint
}

// Set records a hint.
func (h Hints[V]) Set(key string, hint V) { h.cache.Add(key, hint) }

// Forget drops a key's hint.
func (h Hints[V]) Forget(key string) { h.cache.Remove(key) }
