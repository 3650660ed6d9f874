package embedded

import (
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/lockd/lockd/pkg/backend"
)

// An entry of the keys bucket is an 8-byte revision, a byte of these flags, a checksum if it has one, and then the
// value unless that is large.
const (
	flagLarge = 1 << iota
	// flagChecked is missing only on entries that format 1 wrote.
	flagChecked

	headerBytes = 9
	largeValue  = 16 << 10
)

// castagnoli is made on first use, since every start of lockd would otherwise pay for it.
var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

func checksum(parts ...[]byte) (sum uint32) {
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli(), part)
	}
	return sum
}

func revisionOf(entry []byte) backend.Revision {
	if entry == nil {
		return 0
	}
	return backend.Revision(bigEndian.Uint64(entry))
}

func isLarge(entry []byte) bool {
	return len(entry) >= headerBytes && entry[headerBytes-1]&flagLarge != 0
}

func encodeEntry(key []byte, w write) []byte {
	flags, small := byte(flagChecked), w.value
	if len(w.value) >= largeValue {
		flags, small = flagChecked|flagLarge, nil
	}
	entry := bigEndian.AppendUint64(make([]byte, 0, headerBytes+crc32.Size+len(small)), uint64(w.revision))
	entry = append(entry, flags)
	entry = bigEndian.AppendUint32(entry, checksum(key, entry, w.value))
	return append(entry, small...)
}

// decodeEntry returns a key's value, given its entry and what the large bucket has for it.
func decodeEntry(key, entry, large []byte) ([]byte, error) {
	if len(entry) < headerBytes || isLarge(entry) && len(large) < largeValue {
		return nil, damagedValue(key)
	}
	header, rest := entry[:headerBytes], entry[headerBytes:]
	checked := header[headerBytes-1]&flagChecked != 0
	var sum []byte
	if checked && len(rest) >= crc32.Size {
		sum, rest = rest[:crc32.Size], rest[crc32.Size:]
	}
	if isLarge(entry) {
		rest = large
	}
	if checked && (sum == nil || bigEndian.Uint32(sum) != checksum(key, header, rest)) {
		return nil, damagedValue(key)
	}
	return rest, nil
}

func damagedValue(key []byte) error {
	return fmt.Errorf("%w: the value of %.300q is not what was written", backend.ErrDamaged, key)
}

// contentSum adds up the checksums of all entries and pulses. Unlike an entry's own checksum, it also detects an entry
// that is missing or old.
type contentSum uint64

func sumOf(key, value []byte) contentSum {
	if value == nil {
		return 0
	}
	return contentSum(len(key))<<32 | contentSum(checksum(key, value))
}

// digest is what a checkpoint stores: the sum, and a checksum of all else that opening the store relies on.
func (c contentSum) digest(id, epoch []byte, revision backend.Revision) []byte {
	sum := checksum(id, epoch, bigEndian.AppendUint64(nil, uint64(revision)))
	return bigEndian.AppendUint32(bigEndian.AppendUint64(nil, uint64(c)), sum)
}
