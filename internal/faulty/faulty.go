// Package faulty gives tests a real embedded store whose calls can be made to fail.
package faulty

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/embedded"
)

// ErrDown is what a failing call returns. Like a real one, it wraps [io.EOF], which must not pass for a clean end.
var ErrDown = fmt.Errorf("connection refused: %w", io.EOF)

// Store is one daemon's way to a store.
type Store struct {
	backend.Store
	// Down fails every call but Watch, and Hung makes those calls wait for their contexts.
	Down, Hung atomic.Bool
	// Gets counts the calls to Get.
	Gets atomic.Int64
	// OnCommit, if set, is called in place of Commit.
	OnCommit atomic.Pointer[func(backend.Txn, func() error) error]
}

// Open opens the store in dir until the test ends.
func Open(t testing.TB, dir string) *Store {
	t.Helper()
	store, err := embedded.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return &Store{Store: store}
}

// LoseAnswer makes the next commit that matches take effect, and then fail.
func (s *Store) LoseAnswer(matches func(backend.Txn) bool, meanwhile func()) {
	hook := func(txn backend.Txn, commit func() error) error {
		if err := commit(); err != nil || !matches(txn) {
			return err
		}
		s.OnCommit.Store(nil)
		meanwhile()
		return ErrDown
	}
	s.OnCommit.Store(&hook)
}

func (s *Store) fault(ctx context.Context) error {
	if s.Hung.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	if s.Down.Load() {
		return ErrDown
	}
	return nil
}

// Get implements [backend.Store].
func (s *Store) Get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	s.Gets.Add(1)
	if err := s.fault(ctx); err != nil {
		return nil, err
	}
	return s.Store.Get(ctx, keys...)
}

// List implements [backend.Store].
func (s *Store) List(ctx context.Context, prefix, after string, limit int) ([]backend.Item, error) {
	if err := s.fault(ctx); err != nil {
		return nil, err
	}
	return s.Store.List(ctx, prefix, after, limit)
}

// Renew implements [backend.Store].
func (s *Store) Renew(ctx context.Context, key string) error {
	if err := s.fault(ctx); err != nil {
		return err
	}
	return s.Store.Renew(ctx, key)
}

// Commit implements [backend.Store].
func (s *Store) Commit(ctx context.Context, txn backend.Txn) (revision backend.Revision, err error) {
	if err := s.fault(ctx); err != nil {
		return 0, err
	}
	commit := func() (err error) {
		revision, err = s.Store.Commit(ctx, txn)
		return err
	}
	if hook := s.OnCommit.Load(); hook != nil {
		err = (*hook)(txn, commit)
	} else {
		err = commit()
	}
	return revision, err
}
