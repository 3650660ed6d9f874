package embedded

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// write is what a commit made of a key. The zero value is a deletion.
type write struct {
	value    []byte
	revision backend.Revision
	ttl      time.Duration
}

func (w write) item(key string) backend.Item {
	return backend.Item{Key: key, Value: w.value, Revision: w.revision}
}

// writes holds the last write of each key that some commits have changed.
type writes map[string]write

func (ws writes) add(txn backend.Txn, revision backend.Revision) {
	for _, key := range txn.Deletes {
		ws[key] = write{}
	}
	for _, put := range txn.Puts {
		ws[put.Key] = write{put.Value, revision, put.TTL}
	}
}

// A write is encoded as its revision and TTL in 8 bytes each, the lengths of its key and value in 4 each, and those two.
const writeHeader = 24

func encodedSize(txn backend.Txn) (size int) {
	for _, key := range txn.Deletes {
		size += writeHeader + len(key)
	}
	for _, put := range txn.Puts {
		size += writeHeader + len(put.Key) + len(put.Value)
	}
	return size
}

var order = binary.BigEndian

func (ws writes) appendTo(data []byte) []byte {
	for key, w := range ws {
		data = order.AppendUint64(order.AppendUint64(data, uint64(w.revision)), uint64(w.ttl))
		data = order.AppendUint32(order.AppendUint32(data, uint32(len(key))), uint32(len(w.value)))
		data = append(append(data, key...), w.value...)
	}
	return data
}

func (ws writes) decode(data []byte) error {
	for len(data) > 0 {
		if len(data) < writeHeader {
			return errCutShort
		}
		keyEnd := writeHeader + int(order.Uint32(data[16:]))
		end := keyEnd + int(order.Uint32(data[20:]))
		if len(data) < end {
			return errCutShort
		}
		ws[string(data[writeHeader:keyEnd])] = write{data[keyEnd:end:end], backend.Revision(order.Uint64(data)), time.Duration(order.Uint64(data[8:]))}
		data = data[end:]
	}
	return nil
}

var errCutShort = errors.New("a write is cut short")
