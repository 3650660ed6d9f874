// Package embedded is a [backend.Store] in one file, for one process at a time.
//
// A commit is on disk before it is acknowledged; commits that arrive together share one flush.
// Renewals are kept in memory only, so every pulse gets a whole TTL when the store is opened.
package embedded

import (
	"bytes"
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
	db      *bolt.DB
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
	ttls, err := prepare(db)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	s := &store{db: db, pulses: newPulses(), commits: make(chan *commit), closing: make(chan struct{})}
	for key, ttl := range ttls {
		s.pulses.set(key, ttl)
	}
	s.writer.Go(s.write)
	return s, nil
}

func (s *store) Close() error {
	s.closed.Do(func() { close(s.closing) })
	s.writer.Wait()
	s.pulses.stopAll()
	return s.db.Close()
}

func (*store) RoundTTL(ttl time.Duration) time.Duration { return max(ttl, minTTL) }

func (s *store) Get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	items := make([]backend.Item, len(keys))
	err := s.view(ctx, func(f file) {
		for i, key := range keys {
			items[i] = f.item([]byte(key), f.keys.Get([]byte(key)))
			items[i].Expires = s.pulses.expiry(key)
		}
	})
	return items, err
}

func (s *store) List(ctx context.Context, prefix, after string, limit int) (items []backend.Item, err error) {
	err = s.view(ctx, func(f file) {
		cursor := f.keys.Cursor()
		key, entry := cursor.Seek([]byte(max(prefix, after+"\x00")))
		for ; key != nil && bytes.HasPrefix(key, []byte(prefix)) && len(items) < limit; key, entry = cursor.Next() {
			items = append(items, f.item(key, entry))
		}
	})
	return items, err
}

func (s *store) Renew(ctx context.Context, key string) error {
	if err := s.usable(ctx); err != nil {
		return err
	}
	return s.pulses.renew(key)
}

func (s *store) view(ctx context.Context, read func(file)) error {
	if err := s.usable(ctx); err != nil {
		return err
	}
	return s.db.View(func(tx *bolt.Tx) error {
		read(fileOf(tx))
		return nil
	})
}

func (s *store) usable(ctx context.Context) error {
	select {
	case <-s.closing:
		return errClosed
	default:
		return ctx.Err()
	}
}
