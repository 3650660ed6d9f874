// Package embedded is a [backend.Store] in one folder, for one process at a time.
//
// A commit is on disk before it is acknowledged; commits that arrive together share one flush.
// Renewals are kept in memory only, so every pulse gets a whole TTL when the store is opened.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	fileName = "lockd.db"
	minTTL   = time.Second
	// openWait covers a predecessor that was killed a moment ago and still holds the file's lock.
	openWait = time.Second
)

var errClosed = errors.New("the store is closed, or stopped after its disk failed to flush")

type store struct {
	db *bolt.DB
	// journal and revision are the writer's alone.
	journal  journal
	revision backend.Revision
	// recent is what the journal holds. The writer changes it under reading.
	recent  writes
	reading sync.RWMutex

	pulses  *pulses
	watches watches

	// flushing is held from the start of a flush until pulses and watches know of it.
	flushing sync.Mutex

	commits chan *commit
	closing chan struct{}
	closed  sync.Once
	writer  sync.WaitGroup
}

// Open opens the store in dir, and makes both if need be. It refuses a store that another process has open,
// and one of a newer format, which it leaves untouched.
func Open(dir string) (backend.Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the store's folder: %w", err)
	}
	path := filepath.Join(dir, fileName)
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: openWait, NoFreelistSync: true, FreelistType: bolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("the store in %s is in use by another process: a folder serves one daemon, "+
			"so use that daemon, or stop it, or choose another folder", dir)
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	s := &store{
		db: db, journal: journal{path: filepath.Join(dir, journalName)}, recent: writes{}, pulses: newPulses(),
		commits: make(chan *commit), closing: make(chan struct{}),
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	s.writer.Go(s.write)
	return s, nil
}

func (s *store) load() error {
	found, err := prepare(s.db)
	if err != nil {
		return err
	}
	// Without a stored list of free pages, opening reads the whole file. Asking for one at once would write to a foreign file.
	s.db.NoFreelistSync = false
	// A predecessor may have been killed between writing a checkpoint and flushing it.
	if err := s.db.Sync(); err != nil {
		return err
	}
	replayed := writes{}
	revision, err := s.journal.replay(found.mark, replayed)
	if err != nil {
		return err
	}
	for key, ttl := range found.pulses {
		s.pulses.set(key, ttl)
	}
	s.revision = max(found.revision, revision)
	s.publish(replayed)
	return nil
}

// stop refuses all further calls. It reports whether the store was sound until now.
func (s *store) stop() (sound bool) {
	s.closed.Do(func() { sound = true; close(s.closing) })
	return sound
}

// Close leaves everything in the database's file, if the disk allows.
func (s *store) Close() (err error) {
	sound := s.stop()
	s.writer.Wait()
	s.pulses.stopAll()
	if sound && s.journal.mark != nil {
		err = s.checkpoint(nil)
	}
	return errors.Join(err, s.journal.close(), s.db.Close())
}

func (*store) RoundTTL(ttl time.Duration) time.Duration { return max(ttl, minTTL) }

func (s *store) Renew(ctx context.Context, key string) error {
	if err := s.usable(ctx); err != nil {
		return err
	}
	return s.pulses.renew(key)
}

func (s *store) usable(ctx context.Context) error {
	select {
	case <-s.closing:
		return errClosed
	default:
		return ctx.Err()
	}
}
