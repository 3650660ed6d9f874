package embedded

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/lockd/lockd/pkg/backend"
)

// watches hands changes to every watch. A slow watch costs memory per key, not per change, and delays nobody.
type watches struct {
	mu  sync.Mutex
	all []*watch
}

type watch struct {
	prefix  string
	pending map[string]backend.Item
	ready   chan struct{}
}

func (s *store) Watch(ctx context.Context, prefix string, apply func([]backend.Item)) error {
	w := &watch{prefix: prefix, ready: make(chan struct{}, 1)}
	defer s.watches.remove(w)
	// No flush can come between the listing and the subscription, so the watch neither misses nor repeats a change.
	s.flushMu.Lock()
	items, err := s.List(ctx, prefix, "", math.MaxInt)
	s.watches.add(w)
	s.flushMu.Unlock()
	if err != nil {
		return err
	}
	apply(items)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.lifetime.Done():
			return context.Cause(s.lifetime)
		case <-w.ready:
			changes := s.watches.take(w)
			if len(changes) > 0 {
				apply(changes)
			}
		}
	}
}

func (ws *watches) add(w *watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all = append(ws.all, w)
}

func (ws *watches) remove(w *watch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.all = slices.DeleteFunc(ws.all, func(other *watch) bool { return other == w })
}

func (ws *watches) send(changed writes) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.all {
		for key, change := range changed {
			if !strings.HasPrefix(key, w.prefix) {
				continue
			}
			if w.pending == nil {
				w.pending = map[string]backend.Item{}
			}
			w.pending[key] = change.item(key)
			signal(w.ready)
		}
	}
}

func (ws *watches) take(w *watch) []backend.Item {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	changes := slices.Collect(maps.Values(w.pending))
	w.pending = nil
	return changes
}
