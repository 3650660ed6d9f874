package embedded

import (
	"bytes"
	"errors"
	"strconv"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
)

// format is the version of the folder's layout: these buckets, the journal and the receipt.
// Format 1 had no receipt, no id, no seal and no checksums in its entries.
const format = 2

var (
	metaBucket   = []byte("meta")   // the four keys below
	keysBucket   = []byte("keys")   // key: its entry
	largeBucket  = []byte("large")  // key: a large value, kept apart since bbolt rewrites a key's neighbours with it
	pulsesBucket = []byte("pulses") // key: a pulse's TTL in nanoseconds, in 8 bytes

	formatKey = []byte("format")  // the version, in decimal
	markKey   = []byte("journal") // the journal's mark, until the store is closed
	idKey     = []byte("id")      // random, and also in the receipt
	sealKey   = []byte("seal")    // see [total.seal]
)

// upgrade gives a new file, or one of format 1, the current format. It changes no key.
func upgrade(db *bolt.DB, found *survey) error {
	err := db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{metaBucket, keysBucket, largeBucket, pulsesBucket} {
			_, err := tx.CreateBucketIfNotExists(name)
			if err != nil {
				return err
			}
		}
		meta := tx.Bucket(metaBucket)
		return errors.Join(
			meta.Put(formatKey, []byte(strconv.Itoa(format))),
			meta.Put(idKey, found.id),
			meta.Put(sealKey, found.total.seal(found.id, found.mark, found.checkpointed)),
		)
	})
	if err != nil {
		return err
	}
	return syncFolder(db.Path())
}

// file is the store's content within one bbolt transaction.
type file struct{ keys, large, pulses *bolt.Bucket }

func fileOf(tx *bolt.Tx) file {
	return file{tx.Bucket(keysBucket), tx.Bucket(largeBucket), tx.Bucket(pulsesBucket)}
}

func (f file) item(key, entry []byte) (backend.Item, error) {
	if entry == nil {
		return backend.Item{Key: string(key)}, nil
	}
	var large []byte
	if isLarge(entry) {
		large = f.large.Get(key)
	}
	value, err := decodeEntry(key, entry, large)
	if err != nil {
		return backend.Item{}, err
	}
	return backend.Item{Key: string(key), Value: bytes.Clone(value), Revision: revisionOf(entry)}, nil
}

// store writes a key, and returns what that adds to the total.
func (f file) store(key []byte, w write) (total, error) {
	growth := -totalOf(key, f.keys.Get(key)) - totalOf(key, f.pulses.Get(key))
	err := errors.Join(f.large.Delete(key), f.pulses.Delete(key))
	if w.revision == 0 {
		return growth, errors.Join(err, f.keys.Delete(key))
	}
	if w.ttl > 0 {
		ttl := order.AppendUint64(nil, uint64(w.ttl))
		growth += totalOf(key, ttl)
		err = errors.Join(err, f.pulses.Put(key, ttl))
	}
	entry := encodeEntry(key, w)
	if isLarge(entry) {
		err = errors.Join(err, f.large.Put(key, w.value))
	}
	return growth + totalOf(key, entry), errors.Join(err, f.keys.Put(key, entry))
}

func setMark(tx *bolt.Tx, mark []byte) error {
	if mark == nil {
		return tx.Bucket(metaBucket).Delete(markKey)
	}
	return tx.Bucket(metaBucket).Put(markKey, mark)
}
