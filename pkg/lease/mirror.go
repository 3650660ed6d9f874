package lease

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// retryPause is the pause before work in the background tries a failing store again.
const retryPause = 250 * time.Millisecond

// mirror is a daemon's picture of what is in use, kept by its one watch. It may lag, so it only says when to
// look at a name: nothing is decided on it.
type mirror struct {
	mu     sync.Mutex
	names  map[string]*mirrored
	pulses map[string]bool
	// bySecret gives the name on which each live secret was granted.
	bySecret map[secretHash]string
	holders  int
	waiters  int
	// blind is set while the watch is broken.
	blind bool
}

type mirrored struct {
	revision         uint64
	holders, waiters int
	needs            []string
	secrets          []secretHash
	alarm            *time.Timer
}

// Load counts the leases and the waiters in the whole store, as this manager last saw them.
func (m *Manager) Load() (holders, waiters int) {
	m.mirror.mu.Lock()
	defer m.mirror.mu.Unlock()
	return m.mirror.holders, m.mirror.waiters
}

// shows reports whether the name is in use at that revision, as far as a working watch has told.
func (v *mirror) shows(name string, revision uint64) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return !v.blind && v.names[name] != nil && v.names[name].revision == revision
}

func (m *Manager) follow() {
	for delay := retryPause; ; delay = min(2*delay, 4*retryPause) {
		first := true
		err := m.store.Watch(m.life, livePrefix, func(items []backend.Item) {
			if first {
				first, delay = false, retryPause
				m.mirror.reset()
				defer m.listeners.wakeAll()
			}
			m.observe(items)
		})
		m.mirror.loseSight()
		if m.memo.clear(); m.life.Err() == nil && (!first || delay == retryPause) {
			m.options.Log.Warn("lost sight of the store; trying again", "error", err)
		}
		if !pause(m.life, delay) {
			return
		}
	}
}

func (v *mirror) loseSight() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.blind = true
}

func (v *mirror) reset() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for name := range v.names {
		v.forget(name)
	}
	v.names, v.pulses, v.bySecret = map[string]*mirrored{}, map[string]bool{}, map[secretHash]string{}
	v.blind = false
}

func (v *mirror) forget(name string) {
	if old := v.names[name]; old != nil {
		if old.alarm != nil {
			old.alarm.Stop()
		}
		v.holders, v.waiters = v.holders-old.holders, v.waiters-old.waiters
		for _, secret := range old.secrets {
			delete(v.bySecret, secret)
		}
		delete(v.names, name)
	}
}

// observe takes in whole commits, so a release, which deletes a pulse too, does not look like a lapse.
func (m *Manager) observe(items []backend.Item) {
	v := &m.mirror
	v.mu.Lock()
	defer v.mu.Unlock()
	var suspects []string
	for _, item := range items {
		if name, ok := strings.CutPrefix(item.Key, activePrefix); ok {
			m.observeRecord(name, item)
			suspects = append(suspects, name)
		} else if item.Exists() {
			v.pulses[item.Key] = true
		} else {
			delete(v.pulses, item.Key)
			suspects = append(suspects, v.dependants(item.Key)...)
		}
	}
	for _, name := range suspects {
		if seen := v.names[name]; seen != nil && slices.ContainsFunc(seen.needs, func(key string) bool { return !v.pulses[key] }) {
			m.sweep(name)
		}
	}
}

func (v *mirror) dependants(pulse string) (names []string) {
	if name, ok := nameOfPulse(pulse); ok {
		return []string{name}
	}
	for name, seen := range v.names {
		if seen.waiters > 0 {
			names = append(names, name)
		}
	}
	return names
}

func (m *Manager) observeRecord(name string, item backend.Item) {
	v := &m.mirror
	v.forget(name)
	if !item.Exists() {
		m.listeners.changed(name, &record{})
		return
	}
	r, err := m.memo.decode(name, item)
	if err != nil {
		m.options.Log.Error("cannot read a lock", "name", name, "error", err)
		return
	}
	seen := &mirrored{revision: r.Revision, holders: len(r.Holders), waiters: len(r.Queue), needs: r.pulseKeys(name, m.id)}
	v.names[name], v.holders, v.waiters = seen, v.holders+seen.holders, v.waiters+seen.waiters
	for _, h := range r.Holders {
		seen.secrets, v.bySecret[h.Secret] = append(seen.secrets, h.Secret), name
	}
	if due := r.due(); !due.IsZero() {
		m.setAlarm(name, seen, due)
	}
	m.listeners.changed(name, &r.record)
	m.guardProcesses(name, &r.record)
}

// setAlarm sweeps a name at due. It looks at the wall clock each minute, as timers stand still while a machine sleeps.
func (m *Manager) setAlarm(name string, seen *mirrored, due time.Time) {
	seen.alarm = time.AfterFunc(min(time.Until(due), time.Minute), func() {
		m.mirror.mu.Lock()
		defer m.mirror.mu.Unlock()
		switch {
		case m.mirror.names[name] != seen:
		case time.Now().Before(due):
			m.setAlarm(name, seen, due)
		default:
			m.sweep(name)
		}
	})
}
