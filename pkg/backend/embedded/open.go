package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
)

// Open opens the store in dir, and makes both if need be. It refuses a store that another process has open.
// One that is damaged or of a newer format is refused too, and left untouched.
func Open(dir string) (backend.Store, error) {
	err := os.MkdirAll(dir, 0o700)
	if err != nil {
		return nil, fmt.Errorf("making the store's folder: %w", err)
	}
	database, found, err := openVerified(dir)
	if err != nil {
		return nil, err
	}
	db, err := bolt.Open(database.Name(), 0o600, &bolt.Options{
		FreelistType: bolt.FreelistMapType,
		OpenFile:     func(string, int, os.FileMode) (*os.File, error) { return database, nil },
	})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", database.Name(), err)
	}
	s := &store{db: db, memtable: writes{}, pulses: newPulses(), commits: make(chan *commit)}
	s.pageSize = db.Info().PageSize
	s.lifetime, s.stop = context.WithCancelCause(context.Background())
	err = s.load(found)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", database.Name(), err), s.closeFiles())
	}
	s.writer.Go(s.runWriter)
	return s, nil
}

// openVerified locks and scans the database, and returns its file if it is new or has no fault.
func openVerified(dir string) (*os.File, *scan, error) {
	found := newScan(dir)
	database, err := openDatabase(dir, os.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		database, err = openDatabase(dir, os.O_RDWR|os.O_CREATE)
		if err == nil && isEmpty(database) {
			return database, found, nil
		}
	}
	if err != nil {
		return nil, nil, err
	}
	if isEmpty(database) {
		err = damaged(dir, fmt.Errorf("%s is empty (if this store has never served, delete the folder)", fileName))
	} else {
		err = found.read(database)
	}
	if err == nil && len(found.faults) > 0 {
		err = damaged(dir, found.faults[0])
	}
	if err != nil {
		return nil, nil, errors.Join(err, database.Close())
	}
	return database, found, nil
}

func isEmpty(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Size() == 0
}

// load takes over what the scan has found, and brings the files to the current format.
func (s *store) load(found *scan) error {
	if found.id == nil {
		found.id = randomID(idBytes)
	}
	s.id, s.journal = found.id, found.journal
	s.revision, s.sum = found.revision, found.sum
	// The last process may have been killed between a write and its flush. The receipt must not be ahead of the disk.
	err := errors.Join(s.db.Sync(), s.journal.resume())
	if err != nil {
		return err
	}
	// A crash between these steps must leave a folder that opens. So a new database gets its buckets before the
	// receipt exists, and one of format 1 gets its receipt before it becomes format 2, which requires one.
	if found.format == 0 {
		err = upgrade(s.db, found)
	}
	if err == nil {
		s.receipt, err = receipt{s.id, s.revision}.create(filepath.Join(found.dir, receiptName))
	}
	if err == nil && found.format == 1 {
		err = upgrade(s.db, found)
	}
	if err != nil {
		return explainFull(err)
	}
	for key, ttl := range found.pulses {
		s.pulses.set(key, ttl)
	}
	s.publish(found.replayed)
	return nil
}
