package lease

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/lockd/lockd/pkg/backend"
)

// edition is a record as one commit left it. It is never modified.
type edition struct {
	record
	encoded []byte
	// unchanged is the conditions that it is still current. It is empty until the commit is known to have succeeded.
	unchanged []backend.Condition
}

// whileStoredAs returns the conditions that item, an active or an idle key, is still the name's record.
func whileStoredAs(item backend.Item) []backend.Condition {
	if name, idle := strings.CutPrefix(item.Key, idlePrefix); idle {
		return []backend.Condition{{Key: activePrefix + name}, item.Unchanged()}
	}
	return []backend.Condition{item.Unchanged()}
}

// clone can share what a holder points to, since rules replace that and never edit it.
func (r record) clone() record {
	r.Holders, r.Queue = slices.Clone(r.Holders), slices.Clone(r.Queue)
	return r
}

// memoBytes bounds each of a memo's two generations, by the size of their records when encoded.
const memoBytes = 384 << 10

// memo remembers the records that were lately seen, to save decoding them and reading them.
// One may be stale, so nothing may be done on it but a commit that checks.
type memo struct {
	mu         sync.Mutex
	young, old map[string]*edition
	youngBytes int
}

func (m *memo) get(name string) *edition {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.young[name]; e != nil {
		return e
	}
	return m.old[name]
}

// set keeps what it has if that is later: a watch can lag behind a commit.
func (m *memo) set(name string, e *edition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if had := m.young[name]; had != nil && had.Revision > e.Revision {
		return
	} else if had != nil {
		m.youngBytes -= len(had.encoded)
	}
	if m.youngBytes += len(e.encoded); m.young == nil || m.youngBytes > memoBytes {
		m.young, m.old, m.youngBytes = map[string]*edition{}, m.young, len(e.encoded)
	}
	m.young[name] = e
}

// clear is for when the store may have been replaced by another, whose revisions could happen to match.
func (m *memo) clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.young, m.old = nil, nil
}

// decode returns the record that item holds.
func (m *memo) decode(name string, item backend.Item) (_ *edition, err error) {
	e := &edition{encoded: item.Value, unchanged: whileStoredAs(item)}
	if !item.Exists() {
		return e, nil
	}
	if known := m.get(name); known != nil && bytes.Equal(known.encoded, item.Value) {
		e.record = known.record
	} else if e.record, err = decode[record](item); err != nil {
		return nil, err
	}
	m.set(name, e)
	return e, nil
}
