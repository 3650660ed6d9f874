package embedded

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// write is a key's state after a commit. The zero value is a deletion.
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

// In the journal, a write is its revision (8 bytes), its TTL (8), the lengths of its key (4) and value (4), and then
// the key and the value.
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

var bigEndian = binary.BigEndian

func (ws writes) appendTo(data []byte) []byte {
	for key, w := range ws {
		data = bigEndian.AppendUint64(data, uint64(w.revision))
		data = bigEndian.AppendUint64(data, uint64(w.ttl))
		data = bigEndian.AppendUint32(data, uint32(len(key)))
		data = bigEndian.AppendUint32(data, uint32(len(w.value)))
		data = append(data, key...)
		data = append(data, w.value...)
	}
	return data
}

func (ws writes) decode(data []byte) error {
	for len(data) > 0 {
		if len(data) < writeHeader {
			return errCutShort
		}
		keyEnd := writeHeader + int(bigEndian.Uint32(data[16:]))
		end := keyEnd + int(bigEndian.Uint32(data[20:]))
		if len(data) < end {
			return errCutShort
		}
		ws[string(data[writeHeader:keyEnd])] = write{
			value:    data[keyEnd:end:end],
			revision: backend.Revision(bigEndian.Uint64(data)),
			ttl:      time.Duration(bigEndian.Uint64(data[8:])),
		}
		data = data[end:]
	}
	return nil
}

var errCutShort = errors.New("a write is cut short")
