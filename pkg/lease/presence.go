package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// presenceTTL is how long the waiters of a daemon that has died keep their places.
const presenceTTL = 5 * time.Second

// presence is one pulse for all of a daemon's waiters.
type presence struct {
	waiting atomic.Int64
	renewed atomic.Pointer[time.Time]
}

func (p *presence) need() (done func()) {
	p.waiting.Add(1)
	return func() { p.waiting.Add(-1) }
}

// ensurePresent makes sure that the pulse has most of its TTL left.
func (m *Manager) ensurePresent(ctx context.Context) error {
	now := time.Now()
	if last := m.presence.renewed.Load(); last != nil && now.Sub(*last) < presenceTTL/4 {
		return nil
	}
	key := daemonPrefix + m.id
	err := m.renewPulse(ctx, key)
	if errors.Is(err, backend.ErrLapsed) {
		_, err = m.write(ctx, backend.Txn{Puts: []backend.Put{{Key: key, TTL: presenceTTL}}})
	}
	if err == nil {
		m.presence.renewed.Store(&now)
	}
	return err
}

func (m *Manager) stayPresent() {
	for pause(m.life, presenceTTL/10) {
		// A call that will be granted at once needs no pulse, so the first to queue starts it.
		if m.presence.waiting.Load() > 0 && m.presence.renewed.Load() != nil {
			if err := m.ensurePresent(m.life); err != nil && m.life.Err() == nil {
				m.options.Log.Warn("cannot keep the waiters' places", "error", err)
			}
		}
	}
}
