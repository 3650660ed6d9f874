package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
)

// format is the version of the file's layout, which is these buckets.
const format = 1

var (
	metaBucket   = []byte("meta")   // "format": the version, in decimal
	keysBucket   = []byte("keys")   // key: an 8-byte revision, a byte that is 1 for a large value, then a small value
	largeBucket  = []byte("large")  // key: a large value, kept apart since bbolt rewrites a key's neighbours with it
	pulsesBucket = []byte("pulses") // key: a pulse's TTL in nanoseconds, in 8 bytes
	formatKey    = []byte("format")
)

const (
	headerBytes = 9
	largeValue  = 16 << 10
)

// prepare lays out a new file or checks an old one, and returns the TTL of each pulse in it.
func prepare(db *bolt.DB) (map[string]time.Duration, error) {
	ttls := map[string]time.Duration{}
	empty := false
	err := db.View(func(tx *bolt.Tx) error {
		if first, _ := tx.Cursor().First(); first == nil {
			empty = true
			return nil
		}
		if err := checkFormat(tx); err != nil {
			return err
		}
		return tx.Bucket(pulsesBucket).ForEach(func(key, ttl []byte) error {
			ttls[string(key)] = time.Duration(binary.BigEndian.Uint64(ttl))
			return nil
		})
	})
	if err != nil || !empty {
		return ttls, err
	}
	return nil, layOut(db)
}

func checkFormat(tx *bolt.Tx) error {
	var stored []byte
	if meta := tx.Bucket(metaBucket); meta != nil {
		stored = meta.Get(formatKey)
	}
	version, err := strconv.Atoi(string(stored))
	if err != nil {
		return errors.New("it is not a lockd store")
	}
	if version > format {
		return fmt.Errorf("it has format %d and this lockd reads up to %d: upgrade lockd", version, format)
	}
	return nil
}

func layOut(db *bolt.DB) error {
	err := db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{metaBucket, keysBucket, largeBucket, pulsesBucket} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(format)))
	})
	if err != nil {
		return err
	}
	// A new file survives a power cut only once its folder is flushed too.
	dir, err := os.Open(filepath.Dir(db.Path()))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// file is the store's content within one bbolt transaction.
type file struct{ keys, large, pulses *bolt.Bucket }

func fileOf(tx *bolt.Tx) file {
	return file{tx.Bucket(keysBucket), tx.Bucket(largeBucket), tx.Bucket(pulsesBucket)}
}

func revisionOf(entry []byte) backend.Revision {
	if entry == nil {
		return 0
	}
	return backend.Revision(binary.BigEndian.Uint64(entry))
}

func (f file) item(key, entry []byte) backend.Item {
	item := backend.Item{Key: string(key), Revision: revisionOf(entry)}
	switch {
	case entry == nil:
	case entry[headerBytes-1] == 1:
		item.Value = bytes.Clone(f.large.Get(key))
	default:
		item.Value = bytes.Clone(entry[headerBytes:])
	}
	return item
}

func (f file) holds(conditions []backend.Condition) bool {
	for _, c := range conditions {
		if revisionOf(f.keys.Get([]byte(c.Key))) != c.Revision {
			return false
		}
	}
	return true
}

func (f file) apply(txn backend.Txn) (backend.Revision, error) {
	revision, err := f.keys.NextSequence()
	for _, key := range txn.Deletes {
		err = errors.Join(err, f.keys.Delete([]byte(key)), f.deleteExtras([]byte(key)))
	}
	for _, put := range txn.Puts {
		err = errors.Join(err, f.put(put, revision))
	}
	return backend.Revision(revision), err
}

func (f file) put(put backend.Put, revision uint64) error {
	key := []byte(put.Key)
	err := f.deleteExtras(key)
	if put.TTL > 0 {
		err = errors.Join(err, f.pulses.Put(key, binary.BigEndian.AppendUint64(nil, uint64(put.TTL))))
	}
	entry := binary.BigEndian.AppendUint64(nil, revision)
	if len(put.Value) >= largeValue {
		return errors.Join(err, f.large.Put(key, put.Value), f.keys.Put(key, append(entry, 1)))
	}
	return errors.Join(err, f.keys.Put(key, append(append(entry, 0), put.Value...)))
}

func (f file) deleteExtras(key []byte) error {
	return errors.Join(f.large.Delete(key), f.pulses.Delete(key))
}
