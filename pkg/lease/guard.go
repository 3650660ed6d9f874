package lease

import (
	"context"
	"time"
)

// guardKey identifies the goroutine that watches one process for one lease.
type guardKey struct {
	lease   string
	process Process
}

// A duty is done for a watched process: at once, when it dies, when its lock changes, and after the pause that
// the duty last asked for.
type duty func(context.Context) (pause time.Duration, over bool)

// guardProcesses watches every process in r that this daemon can see, whichever daemon granted its lease.
// That is also how a restarted sidecar adopts its runs.
func (m *Manager) guardProcesses(name string, r *record) {
	for i := range r.Holders {
		h := &r.Holders[i]
		if key := (guardKey{h.ID, h.Process}); m.claimGuard(key) {
			m.guard(name, key, m.newWitness(*h).tend)
		}
		if key := (guardKey{h.ID, h.InnerProcess}); m.claimGuard(key) {
			m.guard(name, key, m.innerDuty(name, key))
		}
	}
}

func (m *Manager) claimGuard(key guardKey) bool {
	if _, guarded := m.guards.Load(key); guarded || m.liveness(key.process) == Unseen {
		return false
	}
	_, guarded := m.guards.LoadOrStore(key, struct{}{})
	return !guarded
}

func (m *Manager) guard(name string, key guardKey, do duty) {
	ctx, cancel := context.WithCancel(m.life)
	l := m.listeners.add(name, nil, nil)
	m.spawn(func() {
		for ctx.Err() == nil {
			m.options.Processes.Await(ctx, key.process)
			l.wake()
			pause(ctx, retryPause)
		}
	})
	m.spawn(func() {
		defer m.guards.Delete(key)
		defer m.listeners.remove(l)
		defer cancel()
		for next, over := do(ctx); !over; next, over = do(ctx) {
			select {
			case <-l.woken:
			case <-time.After(next):
			case <-ctx.Done():
				return
			}
		}
	})
}

// innerDuty only reads the name, which ends the inner lock of a Terraform that has died.
func (m *Manager) innerDuty(name string, key guardKey) duty {
	return func(ctx context.Context) (time.Duration, bool) {
		s, err := m.read(ctx, name)
		if err != nil {
			return retryPause, false
		}
		h := s.holderByID(key.lease)
		return time.Minute, h == nil || h.InnerProcess != key.process
	}
}
