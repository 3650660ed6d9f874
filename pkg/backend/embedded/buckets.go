package embedded

import (
	"bytes"
	"errors"
	"strconv"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
)

// format is the version of the folder's layout: these buckets, the journal and the receipt.
// Format 1 had no receipt, no id, no digest and no checksums in its entries.
const format = 2

var (
	metaBucket   = []byte("meta")   // the four keys below
	keysBucket   = []byte("keys")   // key: its entry
	largeBucket  = []byte("large")  // key: a large value, kept apart since bbolt rewrites a key's neighbours with it
	pulsesBucket = []byte("pulses") // key: a pulse's TTL in nanoseconds, in 8 bytes

	formatKey = []byte("format")  // the version, in decimal
	epochKey  = []byte("journal") // the journal's epoch, until the store is closed
	idKey     = []byte("id")      // random, and also in the receipt
	digestKey = []byte("seal")    // see [contentSum.digest]
)

// upgrade gives a new file, or one of format 1, the current format. It changes no key.
func upgrade(db *bolt.DB, found *scan) error {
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
			meta.Put(digestKey, found.sum.digest(found.id, found.epoch, found.checkpointed)),
		)
	})
	if err != nil {
		return err
	}
	return syncFolder(db.Path())
}

// buckets is the store's content within one bbolt transaction.
type buckets struct{ keys, large, pulses *bolt.Bucket }

func bucketsOf(tx *bolt.Tx) buckets {
	return buckets{tx.Bucket(keysBucket), tx.Bucket(largeBucket), tx.Bucket(pulsesBucket)}
}

func (b buckets) item(key, entry []byte) (backend.Item, error) {
	if entry == nil {
		return backend.Item{Key: string(key)}, nil
	}
	var large []byte
	if isLarge(entry) {
		large = b.large.Get(key)
	}
	value, err := decodeEntry(key, entry, large)
	if err != nil {
		return backend.Item{}, err
	}
	return backend.Item{Key: string(key), Value: bytes.Clone(value), Revision: revisionOf(entry)}, nil
}

// store writes a key, and returns by how much that changes the [contentSum].
func (b buckets) store(key []byte, w write) (contentSum, error) {
	change := -sumOf(key, b.keys.Get(key)) - sumOf(key, b.pulses.Get(key))
	err := errors.Join(b.large.Delete(key), b.pulses.Delete(key))
	if w.revision == 0 {
		return change, errors.Join(err, b.keys.Delete(key))
	}
	if w.ttl > 0 {
		ttl := bigEndian.AppendUint64(nil, uint64(w.ttl))
		change += sumOf(key, ttl)
		err = errors.Join(err, b.pulses.Put(key, ttl))
	}
	entry := encodeEntry(key, w)
	if isLarge(entry) {
		err = errors.Join(err, b.large.Put(key, w.value))
	}
	return change + sumOf(key, entry), errors.Join(err, b.keys.Put(key, entry))
}

func setEpoch(tx *bolt.Tx, epoch []byte) error {
	if epoch == nil {
		return tx.Bucket(metaBucket).Delete(epochKey)
	}
	return tx.Bucket(metaBucket).Put(epochKey, epoch)
}
