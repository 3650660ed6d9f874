// Package sweeper is a work queue of the names that may have a dead holder or waiter.
// Sweeping a name records its endings even if no call asks about that name.
package sweeper

import (
	"context"
	"log/slog"
	"sync"

	"github.com/lockd/lockd/pkg/lease/internal/background"
)

const (
	// maxWorkers is high enough for many endings to share one flush to disk, and low enough not to crowd out calls.
	maxWorkers = 64
	retryPause = 4 * background.RetryPause
)

// Sweeper sweeps each name that is added to it, and retries until that succeeds.
type Sweeper struct {
	sweep func(ctx context.Context, name string) error
	group *background.Group
	log   *slog.Logger

	mu sync.Mutex
	// queue is the names to sweep, oldest first, and queued is the same names as a set.
	queue   []string
	queued  map[string]bool
	workers int
}

// New returns a sweeper that calls sweep from goroutines of group.
func New(sweep func(ctx context.Context, name string) error, group *background.Group, log *slog.Logger) *Sweeper {
	return &Sweeper{sweep: sweep, group: group, log: log}
}

// Add queues a name, unless it is queued already. It does not wait for the sweep.
func (s *Sweeper) Add(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queued[name] {
		return
	}
	if s.queued == nil {
		s.queued = map[string]bool{}
	}
	s.queued[name] = true
	s.queue = append(s.queue, name)
	if s.workers < maxWorkers {
		s.workers++
		s.group.Go(s.work)
	}
}

func (s *Sweeper) work(ctx context.Context) {
	for {
		name, ok := s.next()
		if !ok {
			return
		}
		err := s.sweep(ctx, name)
		if err == nil {
			continue
		}
		if !background.Sleep(ctx, retryPause) {
			return
		}
		s.log.Warn("cannot free a lock yet; trying again", "name", name, "error", err)
		s.Add(name)
	}
}

// next takes the oldest name. If there is none, the calling worker is no longer counted and must return.
func (s *Sweeper) next() (name string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		s.workers--
		s.queue, s.queued = nil, nil
		return "", false
	}
	name, s.queue = s.queue[0], s.queue[1:]
	delete(s.queued, name)
	return name, true
}
