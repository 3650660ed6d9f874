package embedded

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/backendtest"
)

func mustOpen(t *testing.T, dir string) backend.Store {
	t.Helper()
	s, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestCompliance(t *testing.T) {
	backendtest.Run(t, func(t *testing.T) backend.Store { return mustOpen(t, t.TempDir()) })
}

func TestReopeningGivesEveryPulseAWholeTTL(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		s := mustOpen(t, dir)
		_, err := s.Commit(t.Context(), backend.Txn{Puts: []backend.Put{{Key: "pulse", TTL: time.Minute}}})
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(59 * time.Second)
		s.Close()
		time.Sleep(time.Hour)

		s = mustOpen(t, dir)
		for _, step := range []struct {
			after time.Duration
			alive bool
		}{{time.Minute - 1, true}, {1, false}} {
			time.Sleep(step.after)
			synctest.Wait()
			items, err := s.Get(t.Context(), "pulse")
			if err != nil || items[0].Exists() != step.alive {
				t.Errorf("want alive=%v, got %+v, %v", step.alive, items, err)
			}
		}
	})
}

func TestSecondOpenerIsToldWhy(t *testing.T) {
	dir := t.TempDir()
	mustOpen(t, dir)
	_, err := Open(dir)
	if err == nil || !strings.Contains(err.Error(), "in use by another process") {
		t.Errorf("got %v", err)
	}
}

func TestClosedStoreNeverSaysAbsent(t *testing.T) {
	s := mustOpen(t, t.TempDir())
	s.Close()
	_, err := s.Get(t.Context(), "k")
	renewErr := s.Renew(t.Context(), "k")
	if !errors.Is(err, errClosed) || !errors.Is(renewErr, errClosed) {
		t.Errorf("Get gave %v, Renew %v", err, renewErr)
	}
}

func TestForeignFilesAreRefusedUntouched(t *testing.T) {
	withKey := func(bucket []byte, value string) func(string) error {
		return func(path string) error {
			db, err := bolt.Open(path, 0o600, nil)
			if err != nil {
				return err
			}
			defer db.Close()
			return db.Update(func(tx *bolt.Tx) error {
				b, err := tx.CreateBucket(bucket)
				return errors.Join(err, b.Put(formatKey, []byte(value)))
			})
		}
	}
	for want, create := range map[string]func(string) error{
		"has format 3":      withKey(metaBucket, "3"),
		"not a lockd store": withKey([]byte("other"), "1"),
		"invalid database": func(path string) error {
			return os.WriteFile(path, bytes.Repeat([]byte("text"), 9000), 0o600)
		},
	} {
		path := filepath.Join(t.TempDir(), fileName)
		err := create(path)
		if err != nil {
			t.Fatal(err)
		}
		before, _ := os.ReadFile(path)
		_, err = Open(filepath.Dir(path))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		after, err := os.ReadFile(path)
		if err != nil || !bytes.Equal(before, after) {
			t.Errorf("%s: the file was changed (%v)", want, err)
		}
	}
}
