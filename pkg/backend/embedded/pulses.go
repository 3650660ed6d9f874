package embedded

import (
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// pulses times the keys that have a TTL. A lapsed one refuses renewals at once, and the writer then deletes it.
type pulses struct {
	// anyLapsed wakes the writer.
	anyLapsed chan struct{}

	mu     sync.Mutex
	live   map[string]*pulse
	lapsed map[string]bool
}

type pulse struct {
	ttl     time.Duration
	expires time.Time
	timer   *time.Timer
}

func newPulses() *pulses {
	return &pulses{anyLapsed: make(chan struct{}, 1), live: map[string]*pulse{}, lapsed: map[string]bool{}}
}

// set forgets any pulse at key, and starts a new one unless ttl is zero.
func (ps *pulses) set(key string, ttl time.Duration) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	old := ps.live[key]
	if old != nil {
		old.timer.Stop()
	}
	delete(ps.live, key)
	delete(ps.lapsed, key)
	if ttl == 0 {
		return
	}
	ttl = max(ttl, minTTL)
	p := &pulse{ttl: ttl, expires: time.Now().Add(ttl)}
	p.timer = time.AfterFunc(ttl, func() { ps.lapseIfDue(key, p) })
	ps.live[key] = p
}

func (ps *pulses) lapseIfDue(key string, p *pulse) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.live[key] != p {
		return
	}
	left := time.Until(p.expires)
	if left > 0 {
		p.timer.Reset(left)
		return
	}
	delete(ps.live, key)
	ps.lapsed[key] = true
	signal(ps.anyLapsed)
}

func (ps *pulses) renew(key string) error {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.live[key]
	if p == nil {
		return backend.ErrLapsed
	}
	p.expires = time.Now().Add(p.ttl)
	return nil
}

func (ps *pulses) expiry(key string) time.Time {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p := ps.live[key]
	if p != nil {
		return p.expires
	}
	return time.Time{}
}

func (ps *pulses) lapsedKeys(limit int) (keys []string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for key := range ps.lapsed {
		keys = append(keys, key)
		if len(keys) == limit {
			break
		}
	}
	return keys
}

func (ps *pulses) stopAll() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.live {
		p.timer.Stop()
	}
	clear(ps.live)
}

// signal wakes the receiver of a channel of capacity one, and never blocks.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
