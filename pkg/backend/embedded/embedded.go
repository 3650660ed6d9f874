// Package embedded is a [backend.Store] in one folder, for one process at a time.
//
// A commit is on disk before it is acknowledged; commits that arrive together share one flush.
// Renewals are kept in memory only, so every pulse gets a whole TTL when the store is opened.
//
// A folder whose files are damaged, or do not belong together, is refused with [backend.ErrDamaged]. An older copy
// of the whole folder cannot be told from the store itself.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	fileName = "lockd.db"
	minTTL   = time.Second
)

var errClosed = errors.New("the store is closed")

type store struct {
	db       *bolt.DB
	pageSize int
	id       []byte
	// These four change only under flushing.
	journal  journal
	receipt  *os.File
	revision backend.Revision
	total    total
	// recent is what the journal holds. It changes under both flushing and reading.
	recent  writes
	reading sync.RWMutex

	pulses  *pulses
	watches watches

	// flushing is held from the start of a flush until pulses and watches know of it.
	flushing sync.Mutex

	commits chan *commit
	// life ends when the store is closed or can no longer be trusted, and its cause says which.
	life   context.Context
	stop   context.CancelCauseFunc
	writer sync.WaitGroup
}

// Open opens the store in dir, and makes both if need be. It refuses a store that another process has open.
// One that is damaged or of a newer format is refused too, and left untouched.
func Open(dir string) (backend.Store, error) {
	err := os.MkdirAll(dir, 0o700)
	if err != nil {
		return nil, fmt.Errorf("making the store's folder: %w", err)
	}
	database, found, err := openWhole(dir)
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
	s := &store{db: db, recent: writes{}, pulses: newPulses(), commits: make(chan *commit)}
	s.pageSize = db.Info().PageSize
	s.life, s.stop = context.WithCancelCause(context.Background())
	err = s.load(found)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", database.Name(), err), s.closeFiles())
	}
	s.writer.Go(s.write)
	return s, nil
}

// openWhole returns the locked file of a database that is new, or in which a survey has found no fault.
func openWhole(dir string) (*os.File, *survey, error) {
	found := newSurvey(dir)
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

func (s *store) load(found *survey) error {
	if found.id == nil {
		found.id = newMark()
	}
	s.id, s.journal, s.revision, s.total = found.id, found.journal, found.revision, found.total
	// A predecessor may have been killed between a write and its flush, and the receipt must not get ahead of the disk.
	err := errors.Join(s.db.Sync(), s.journal.resume())
	if err != nil {
		return err
	}
	// A new database gets its buckets before it has a companion, and an old one its receipt before it needs that.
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

// Life ends when the store is closed, or stops because its disk or its file has failed. Only opening it again helps.
func (s *store) Life() context.Context { return s.life }

// Close leaves everything in the database's file, if the disk allows.
func (s *store) Close() (err error) {
	s.stop(errClosed)
	s.writer.Wait()
	s.pulses.stopAll()
	s.flushing.Lock()
	defer s.flushing.Unlock()
	sound := errors.Is(context.Cause(s.life), errClosed) && !s.journal.unflushed
	if sound && s.receipt != nil && s.journal.mark != nil {
		err = errors.Join(s.checkpoint(nil), s.receipt.Sync())
	}
	return errors.Join(err, s.closeFiles())
}

func (s *store) closeFiles() error {
	err := s.journal.close()
	if s.receipt != nil {
		err = errors.Join(err, s.receipt.Close())
		s.receipt = nil
	}
	return errors.Join(err, s.db.Close())
}

func (*store) RoundTTL(ttl time.Duration) time.Duration { return max(ttl, minTTL) }

func (s *store) Renew(ctx context.Context, key string) error {
	err := s.usable(ctx)
	if err != nil {
		return err
	}
	return s.pulses.renew(key)
}

func (s *store) usable(ctx context.Context) error {
	if s.life.Err() != nil {
		return context.Cause(s.life)
	}
	return ctx.Err()
}

// guarded runs work on the database, and stops the store if the file has been damaged since it was opened.
// bbolt then panics, or faults on its map of the file.
func (s *store) guarded(work func() error) (err error) {
	before := debug.SetPanicOnFault(true)
	defer debug.SetPanicOnFault(before)
	defer func() {
		cause := recover()
		if cause != nil {
			err = damaged(filepath.Dir(s.db.Path()), fmt.Errorf("%s has become unreadable: %.200v", fileName, cause))
			s.stop(err)
		}
	}()
	return work()
}
