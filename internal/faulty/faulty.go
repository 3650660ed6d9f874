// Package faulty gives tests a real embedded store whose calls can be made to fail.
package faulty

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/internal/storeutil"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/embedded"
)

// ErrDown is what a failing call returns. Like a real one, it wraps [io.EOF], which must not pass for a clean end.
var ErrDown = fmt.Errorf("connection refused: %w", io.EOF)

// intercepted is the name under which [Store] embeds its methods.
type intercepted = backend.Store

// Store is one daemon's connection to a store. Make one with [Open] or [Wrap].
type Store struct {
	intercepted
	// Store is the store underneath, which the faults do not affect.
	Store backend.Store
	// Down fails every call but Watch, and Hung makes those calls wait for their contexts.
	Down, Hung atomic.Bool
	// Gets counts the calls to Get.
	Gets atomic.Int64
	// OnCommit, if set, is called in place of Commit, with a function that makes the real commit.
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
	return Wrap(store)
}

// Wrap returns a connection to store that has faults of its own.
func Wrap(store backend.Store) *Store {
	s := &Store{Store: store}
	s.intercepted = storeutil.Intercept(store, s.inject)
	return s
}

// LoseAnswer makes the next commit that matches take effect, call meanwhile, and then fail.
func (s *Store) LoseAnswer(matches func(backend.Txn) bool, meanwhile func()) {
	hook := func(txn backend.Txn, commit func() error) error {
		err := commit()
		if err != nil || !matches(txn) {
			return err
		}
		s.OnCommit.Store(nil)
		meanwhile()
		return ErrDown
	}
	s.OnCommit.Store(&hook)
}

func (s *Store) inject(ctx context.Context, call storeutil.Call, next func(context.Context) error) error {
	if call.Op == storeutil.Get {
		s.Gets.Add(1)
	}
	hook := s.OnCommit.Load()
	switch {
	case call.Op == storeutil.Watch:
		return next(ctx)
	case s.Hung.Load():
		<-ctx.Done()
		return ctx.Err()
	case s.Down.Load():
		return ErrDown
	case call.Op == storeutil.Commit && hook != nil:
		return (*hook)(call.Txn, func() error { return next(ctx) })
	}
	return next(ctx)
}
