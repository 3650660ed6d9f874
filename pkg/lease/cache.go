package lease

import (
	"bytes"
	"math"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// cacheBytes bounds a [recordCache], by the size of its records when encoded.
const cacheBytes = 768 << 10

// cachedRecord is a record at one revision. Readers share it, so it is never modified.
type cachedRecord struct {
	record
	encoded []byte
	// conditions hold while this is the name's current record. It is empty while the commit that writes the record
	// is not known to have succeeded.
	conditions []backend.Condition
}

// conditionsFor returns the conditions under which item, an active or an idle key, is still the name's record.
func conditionsFor(item backend.Item) []backend.Condition {
	name, idle := strings.CutPrefix(item.Key, storekey.IdlePrefix)
	if !idle {
		return []backend.Condition{item.Unchanged()}
	}
	activeIsAbsent := backend.Condition{Key: storekey.Active(name)}
	return []backend.Condition{activeIsAbsent, item.Unchanged()}
}

// recordCache holds the records that were most recently read or written, to save reading and decoding them again.
// An entry may be stale, so it may only be used for a commit that carries its conditions.
type recordCache struct {
	mu      sync.Mutex
	records *simplelru.LRU[string, *cachedRecord]
	bytes   int
}

func newRecordCache() *recordCache {
	c := &recordCache{}
	onRemove := func(_ string, r *cachedRecord) { c.bytes -= len(r.encoded) }
	// The library bounds only the number of entries, so put does the evicting.
	c.records, _ = simplelru.NewLRU(math.MaxInt, onRemove) // it fails only for a size below 1
	return c
}

// get returns nil if the name is not cached. It does not count as a use, so that an entry which put refuses to
// replace is evicted in the end.
func (c *recordCache) get(name string) *cachedRecord {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, _ := c.records.Peek(name)
	return r
}

// put never replaces a later revision, because the watch can deliver a record after a commit has superseded it.
func (c *recordCache) put(name string, r *cachedRecord) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old, found := c.records.Peek(name)
	if found && old.Revision > r.Revision {
		return
	}
	c.records.Remove(name)
	c.records.Add(name, r)
	c.bytes += len(r.encoded)
	for c.bytes > cacheBytes {
		c.records.RemoveOldest()
	}
}

// clear is for when the store may have been replaced by another, whose revisions could happen to match.
func (c *recordCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records.Purge()
}

// decode returns the record in item, and caches it. An absent item gives an empty record.
func (c *recordCache) decode(name string, item backend.Item) (_ *cachedRecord, err error) {
	r := &cachedRecord{encoded: item.Value, conditions: conditionsFor(item)}
	if !item.Exists() {
		return r, nil
	}
	cached := c.get(name)
	if cached != nil && bytes.Equal(cached.encoded, item.Value) {
		r.record = cached.record
	} else {
		r.record, err = decode[record](item)
	}
	if err != nil {
		return nil, err
	}
	c.put(name, r)
	return r, nil
}
