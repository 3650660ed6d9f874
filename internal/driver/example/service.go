package example

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/cell"
)

// service stands for the client of a real service, and is what a real backend replaces. Processes do not share it.
type service struct {
	mu      sync.Mutex
	objects map[string]object
	writes  int
}

// object is what the service stores for one state.
type object struct {
	lock, note []byte
	version    cell.Version
	written    time.Time
}

var defaultService = newService()

func newService() *service { return &service{objects: map[string]object{}} }

// call changes one object atomically, and returns the service's time.
func (s *service) call(key string, change func(*object) error) (time.Time, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.objects[key]
	err := change(&o)
	s.objects[key] = o
	if o.lock == nil && o.note == nil {
		delete(s.objects, key)
	}
	return time.Now(), err
}

// keys lists the states that have a lock or a note.
func (s *service) keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}
