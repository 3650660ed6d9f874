package consul

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
)

const (
	// probeEvery is about how late a watched pulse can lapse.
	probeEvery = 400 * time.Millisecond
	// maxProbeGap is the longest time across two probes in which Consul counts as having been up throughout.
	// No election is that quick.
	maxProbeGap = time.Second
)

// reaper deletes the pulses that a watch has seen stay unchanged for their whole TTL.
//
// Its clock runs only between probes that a leader answered in quick succession. So neither an outage, in which
// the holder could not renew, nor a pause of this process, which may hide an outage, counts against a pulse.
type reaper struct {
	store     *store
	agent     *agent
	lastProbe time.Time

	mu     sync.Mutex
	pulses map[string]*countdown
}

type countdown struct {
	key     string
	pulse   entry
	counted time.Time // up to when left is accounted for
	left    time.Duration
}

func newReaper(s *store, a *agent) *reaper {
	return &reaper{store: s, agent: a, pulses: map[string]*countdown{}}
}

// observe restarts or drops the countdown of a key that has changed.
func (r *reaper) observe(key string, e entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.isPulse() && e.ttl() >= minTTL {
		r.pulses[key] = &countdown{key: key, pulse: e, counted: time.Now(), left: e.ttl()}
	} else {
		delete(r.pulses, key)
	}
}

// tick probes the leader, and then deletes the pulses that are due.
func (r *reaper) tick(ctx context.Context) error {
	asked := time.Now()
	err := r.agent.watches.checkAccess(ctx, "")
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(r.advance(asked), maxTxnOps) {
		if time.Since(asked) > probeEvery {
			break // the rest stay due, and the next probe must not be late
		}
		err := r.reap(ctx, batch)
		if err != nil {
			return err
		}
	}
	return nil
}

// advance runs the countdowns up to the start of a probe that was just answered, and returns those that have run out.
func (r *reaper) advance(asked time.Time) (due []*countdown) {
	wasUp := time.Since(r.lastProbe) <= maxProbeGap
	r.lastProbe = asked
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.pulses {
		if asked.After(c.counted) {
			if wasUp {
				c.left -= asked.Sub(c.counted)
			}
			c.counted = asked
		}
		if c.left <= 0 {
			due = append(due, c)
		}
	}
	return due
}

// reap deletes each pulse only at the index at which it was timed. A renewal moves the index, so a deletion and a
// renewal cannot both succeed.
func (r *reaper) reap(ctx context.Context, batch []*countdown) error {
	left := slices.Clone(batch)
	for len(left) > 0 {
		ops := make([]api.KVTxnOp, len(left))
		for i, c := range left {
			name := r.store.names.encode(c.key)
			ops[i] = api.KVTxnOp{Verb: api.KVDeleteCAS, Key: name, Index: uint64(c.pulse.revision)}
		}
		o, err := r.agent.watches.txn(ctx, ops)
		if err != nil {
			return err
		}
		if len(o.stale) == 0 {
			for _, c := range left {
				r.store.destroySessions(c.pulse.session)
			}
			break
		}
		for _, renewed := range slices.Backward(o.stale) {
			left = slices.Delete(left, renewed, renewed+1)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range batch {
		if r.pulses[c.key] == c {
			delete(r.pulses, c.key)
		}
	}
	return nil
}
