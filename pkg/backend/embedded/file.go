package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
)

// format is the version of the folder's layout, which is these buckets and the journal.
const format = 1

var (
	metaBucket   = []byte("meta")   // "format": the version, in decimal; "journal": its mark, until the store is closed
	keysBucket   = []byte("keys")   // key: an 8-byte revision, a byte that is 1 for a large value, then a small value
	largeBucket  = []byte("large")  // key: a large value, kept apart since bbolt rewrites a key's neighbours with it
	pulsesBucket = []byte("pulses") // key: a pulse's TTL in nanoseconds, in 8 bytes
	formatKey    = []byte("format")
	markKey      = []byte("journal")
)

const (
	headerBytes = 9
	largeValue  = 16 << 10
)

// lastCheckpoint is what opening a store needs of its database.
type lastCheckpoint struct {
	mark     []byte
	revision backend.Revision
	pulses   map[string]time.Duration
}

// prepare lays out a new file or checks an old one.
func prepare(db *bolt.DB) (found lastCheckpoint, err error) {
	err = db.View(func(tx *bolt.Tx) error {
		if first, _ := tx.Cursor().First(); first == nil {
			return nil
		}
		if err := checkFormat(tx); err != nil {
			return err
		}
		f := fileOf(tx)
		found = lastCheckpoint{bytes.Clone(tx.Bucket(metaBucket).Get(markKey)), backend.Revision(f.keys.Sequence()), map[string]time.Duration{}}
		return f.pulses.ForEach(func(key, ttl []byte) error {
			found.pulses[string(key)] = time.Duration(order.Uint64(ttl))
			return nil
		})
	})
	if err != nil || found.pulses != nil {
		return found, err
	}
	return found, layOut(db)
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
	return syncFolder(db.Path())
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
	return backend.Revision(order.Uint64(entry))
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

func (f file) store(key []byte, w write) error {
	err := errors.Join(f.large.Delete(key), f.pulses.Delete(key))
	if w.revision == 0 {
		return errors.Join(err, f.keys.Delete(key))
	}
	if w.ttl > 0 {
		err = errors.Join(err, f.pulses.Put(key, order.AppendUint64(nil, uint64(w.ttl))))
	}
	entry := order.AppendUint64(nil, uint64(w.revision))
	if len(w.value) >= largeValue {
		return errors.Join(err, f.large.Put(key, w.value), f.keys.Put(key, append(entry, 1)))
	}
	return errors.Join(err, f.keys.Put(key, append(append(entry, 0), w.value...)))
}

func setMark(tx *bolt.Tx, mark []byte) error {
	if mark == nil {
		return tx.Bucket(metaBucket).Delete(markKey)
	}
	return tx.Bucket(metaBucket).Put(markKey, mark)
}
