package drivers

// This file is the worked example of docs/internals/adding-a-backend.md: a whole backend, whose service is a map in
// memory, and the tests that one row is all that it needs.

import (
	"context"
	"errors"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/cell/celltest"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/settings"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
)

// toyService stands for the client of a real service.
type toyService struct {
	mu      sync.Mutex
	objects map[string]toyObject
	writes  int
}

type toyObject struct {
	lock, note []byte
	version    cell.Version
	written    time.Time
}

func newToyService() *toyService { return &toyService{objects: map[string]toyObject{}} }

// call changes one object atomically, and returns the service's time.
func (s *toyService) call(key string, change func(*toyObject) error) (time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object := s.objects[key]
	err := change(&object)
	s.objects[key] = object
	return time.Now(), err
}

func (s *toyService) keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// toyCell is the lock of one state.
type toyCell struct {
	service *toyService
	key     string
}

func (c toyCell) Describe() cell.Description {
	return cell.Description{
		Name: driver.Name("toy/" + c.key), Address: "toy://" + c.key, Path: c.key,
		ConditionalSwap: true, ConditionalDelete: true,
	}
}

func (c toyCell) Read(context.Context) (found cell.Record, err error) {
	now, err := c.service.call(c.key, func(o *toyObject) error {
		found = cell.Record{Version: o.version, Content: cell.Split(o.lock), Written: o.written}
		return nil
	})
	found.Now = now
	return found, err
}

func (c toyCell) Swap(_ context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	var version cell.Version
	now, err := c.service.call(c.key, func(o *toyObject) error {
		if o.version != old {
			return cell.ErrChanged
		}
		c.service.writes++
		version = cell.Version(strconv.Itoa(c.service.writes))
		*o = toyObject{lock: cell.Join(content), note: o.note, version: version, written: time.Now()}
		return nil
	})
	return cell.Receipt{Version: version, Now: now}, err
}

func (c toyCell) Delete(_ context.Context, found cell.Record, _ time.Time) error {
	_, err := c.service.call(c.key, func(o *toyObject) error {
		if o.version != "" && o.version != found.Version {
			return cell.ErrChanged
		}
		*o = toyObject{note: o.note}
		return nil
	})
	return err
}

func (c toyCell) ReadNote(context.Context) (note []byte, err error) {
	_, err = c.service.call(c.key, func(o *toyObject) error {
		note = o.note
		return nil
	})
	return note, err
}

func (c toyCell) WriteNote(_ context.Context, note []byte) error {
	_, err := c.service.call(c.key, func(o *toyObject) error {
		o.note = note
		return nil
	})
	return err
}

func (c toyCell) DeleteNote(ctx context.Context) error { return c.WriteNote(ctx, nil) }

// open is the backend's [driver.Open].
func (s *toyService) open(r driver.Request) (driver.Target, error) {
	block := settings.Read(r)
	key := block.Required("key")
	err := block.Err()
	if err != nil {
		return driver.Target{}, err
	}
	return marker.Target(r, toyCell{s, key + "/" + r.Workspace}), nil
}

// list is the backend's [marker.Place.List].
func (s *toyService) list(_ context.Context, prefix string, looked func(int)) iter.Seq2[marker.Entry, error] {
	return func(yield func(marker.Entry, error) bool) {
		keys := s.keys()
		looked(len(keys))
		for _, key := range keys {
			if !strings.HasPrefix(key, prefix) {
				continue
			}
			more := yield(&marker.Marker{Cell: toyCell{s, key}}, nil)
			if !more {
				return
			}
		}
	}
}

func TestToyCellPassesTheSuite(t *testing.T) {
	celltest.Run(t, func(*testing.T) cell.Cell { return toyCell{newToyService(), "state"} })
}

func TestOneRowServesRunDoctorAndLocks(t *testing.T) {
	toy := newToyService()
	place := marker.Place{Scheme: "toy", Form: "toy://[PREFIX]", List: toy.list}
	table := backends
	t.Cleanup(func() { backends = table })
	backends = append(slices.Clone(table), backend{kind: "toy", open: toy.open, places: []marker.Place{place}})

	dir := t.TempDir()
	t.Setenv("TF_DATA_DIR", dir)
	t.Setenv("TF_WORKSPACE", "blue")
	initialised := `{"backend": {"type": "toy", "config": {"key": "network"}}}`
	err := os.WriteFile(filepath.Join(dir, "terraform.tfstate"), []byte(initialised), 0o600)
	if err != nil {
		t.Fatal(err)
	}

	// lockd run
	found, err := Inspect([]string{"terraform", "apply"}).FindLock(time.Minute)
	if err != nil || found.Name != "toy/network/blue" || !slices.Contains(found.Argv, "-lock=false") {
		t.Fatalf("got the name %q and the command %q, %v", found.Name, found.Argv, err)
	}
	if !IsStateName(found.Name) {
		t.Errorf("%s does not count as a state's name", found.Name)
	}
	session, err := found.Lock.Take(t.Context(), leaser.Holder{ID: "run", Who: "ci@runner", TTL: time.Minute})
	if err != nil {
		t.Fatal(err)
	}

	// lockd doctor
	health, checkErr := found.Check(t.Context())
	if !strings.Contains(health.Lock, "ci@runner") {
		t.Errorf("the check found the lock %q", health.Lock)
	}

	// lockd locks
	places := Places()
	findings, surveyErr := marker.Survey{Place: places[len(places)-1], Where: "network"}.Run(t.Context())
	if len(findings) != 1 || findings[0].Name != found.Name || findings[0].Verdict != marker.Alive {
		t.Errorf("the listing found %+v", findings)
	}

	err = errors.Join(checkErr, surveyErr, session.Release(t.Context(), leaser.Ending{}))
	if err != nil {
		t.Error(err)
	}
}
