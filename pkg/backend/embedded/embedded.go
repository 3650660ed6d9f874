// Package embedded is a [backend.Store] in one folder, for one process at a time.
//
// A commit is on disk before it is acknowledged; commits that arrive together share one flush.
// Renewals are kept in memory only, so every pulse gets a whole TTL when the store is opened.
//
// A folder whose files are damaged, or do not belong together, is refused with [backend.ErrDamaged]. An older copy
// of the whole folder cannot be told from the store itself.
//
// The folder has three files. One goroutine appends each group of commits to lockd.journal, a write-ahead log, and
// keeps their writes in a memtable. When the journal is full, a checkpoint moves the memtable into lockd.db, a bbolt
// database, and starts the journal afresh. lockd.receipt has the last revision that was acknowledged, so that the loss
// of a commit is detected.
package embedded

import (
	"context"
	"errors"
	"fmt"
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

	// flushMu is held from the start of a flush until pulses and watches know of it. It guards the next four fields.
	flushMu  sync.Mutex
	journal  journal
	receipt  *os.File
	revision backend.Revision
	sum      contentSum

	// memtable has the writes that are in the journal and not yet in the database. Changing it takes both mutexes.
	memtable   writes
	memtableMu sync.RWMutex

	pulses  *pulses
	watches watches

	// commits leads to the writer, the one goroutine that commits.
	commits chan *commit
	writer  sync.WaitGroup
	// lifetime ends when the store is closed or can no longer be trusted, and its cause says which.
	lifetime context.Context
	stop     context.CancelCauseFunc
}

// Life ends when the store is closed, or stops because its disk or its file has failed. Only opening it again helps.
func (s *store) Life() context.Context { return s.lifetime }

// Close makes a last checkpoint, if the disk allows, so that the database is complete without its journal.
func (s *store) Close() (err error) {
	s.stop(errClosed)
	s.writer.Wait()
	s.pulses.stopAll()
	s.flushMu.Lock()
	defer s.flushMu.Unlock()
	healthy := errors.Is(context.Cause(s.lifetime), errClosed) && !s.journal.flushFailed
	if healthy && s.receipt != nil && s.journal.epoch != nil {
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

// usable returns an error if the store has stopped or ctx has ended.
func (s *store) usable(ctx context.Context) error {
	if s.lifetime.Err() != nil {
		return context.Cause(s.lifetime)
	}
	return ctx.Err()
}

// catchDamage runs work on the database, and stops the store if the file has been damaged since it was opened.
// bbolt then panics, or faults on its map of the file.
func (s *store) catchDamage(work func() error) (err error) {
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
