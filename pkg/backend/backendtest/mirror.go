package backendtest

import (
	"context"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// waitTimeout bounds every wait, so that a broken store fails a test instead of hanging it.
const waitTimeout = time.Minute

// mirror is a copy of the keys under "w/", kept by a watch.
type mirror struct {
	storeTest
	values  map[string]string
	batches chan []backend.Item
	ended   chan error
}

// watch returns once the watch has delivered its first batch.
func (s storeTest) watch(ctx context.Context) *mirror {
	m := &mirror{s, map[string]string{}, make(chan []backend.Item), make(chan error, 1)}
	go func() {
		m.ended <- s.store.Watch(ctx, "w/", func(batch []backend.Item) {
			select {
			case m.batches <- batch:
			case <-ctx.Done():
			}
		})
	}()
	m.next()
	return m
}

func (m *mirror) next() {
	m.Helper()
	select {
	case batch := <-m.batches:
		m.apply(batch)
	case err := <-m.ended:
		m.Fatalf("the watch ended: %v", err)
	case <-time.After(waitTimeout):
		m.Fatalf("the watch is silent; it has shown %v", m.values)
	}
}

func (m *mirror) apply(batch []backend.Item) {
	for _, item := range batch {
		if item.Exists() {
			m.values[item.Key] = string(item.Value)
		} else {
			delete(m.values, item.Key)
		}
	}
}

func (m *mirror) followUntil(tick <-chan time.Time) time.Time {
	for {
		select {
		case batch := <-m.batches:
			m.apply(batch)
		case now := <-tick:
			return now
		}
	}
}

func (m *mirror) awaitGone(key string) {
	m.Helper()
	for {
		_, there := m.values[key]
		if !there {
			return
		}
		m.next()
	}
}

func (m *mirror) awaitEnd() {
	m.Helper()
	select {
	case err := <-m.ended:
		if err == nil {
			m.Error("Watch returned no reason")
		}
	case <-time.After(waitTimeout):
		m.Error("Watch goes on")
	}
}
