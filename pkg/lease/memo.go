package lease

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/lockd/lockd/pkg/backend"
)

// memoFrom is the size from which decoding a record costs more than flushing it.
const memoFrom = 16 << 10

// memo remembers the last large record, so that a long queue is not decoded anew for each of its waiters.
type memo struct{ last atomic.Pointer[memoEntry] }

type memoEntry struct {
	encoded []byte
	record  record
}

// clone can share what a holder points to, since rules replace that and never edit it.
func (r record) clone() record {
	r.Holders, r.Queue = slices.Clone(r.Holders), slices.Clone(r.Queue)
	return r
}

func (m *memo) note(encoded []byte, r record) {
	if len(encoded) >= memoFrom {
		m.last.Store(&memoEntry{encoded, r.clone()})
	}
}

func (m *memo) decode(item backend.Item) (record, error) {
	if last := m.last.Load(); last != nil && bytes.Equal(last.encoded, item.Value) {
		return last.record.clone(), nil
	}
	r, err := decode[record](item)
	if err == nil {
		m.note(item.Value, r)
	}
	return r, err
}
