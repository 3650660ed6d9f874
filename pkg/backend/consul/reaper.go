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
	// maxBlink is the longest time across two probes in which the store is taken to have been up. No election is that quick.
	maxBlink = time.Second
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

// observe restarts or drops the count of a key that has changed.
func (r *reaper) observe(key string, e entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.isPulse() && e.ttl() >= minTTL {
		r.pulses[key] = &countdown{key, e, time.Now(), e.ttl()}
	} else {
		delete(r.pulses, key)
	}
}

func (r *reaper) tick(ctx context.Context) error {
	asked := time.Now()
	if err := r.agent.watches.checkAccess(ctx, ""); err != nil {
		return err
	}
	for batch := range slices.Chunk(r.advance(asked), maxTxnOps) {
		if time.Since(asked) > probeEvery {
			break // the rest stay due, and the next probe must not be late
		}
		if err := r.reap(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// advance accounts for the time up to the start of a probe that was just answered, and returns the pulses with none left.
func (r *reaper) advance(asked time.Time) (due []*countdown) {
	steady := time.Since(r.lastProbe) <= maxBlink
	r.lastProbe = asked
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.pulses {
		if asked.After(c.counted) {
			if steady {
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

// reap deletes each pulse only at the index at which it was timed. A renewal moves the index, so of the two, one fails.
func (r *reaper) reap(ctx context.Context, batch []*countdown) error {
	for left := slices.Clone(batch); len(left) > 0; {
		ops := make([]api.KVTxnOp, len(left))
		for i, c := range left {
			ops[i] = api.KVTxnOp{Verb: api.KVDeleteCAS, Key: r.store.names.of(c.key), Index: uint64(c.pulse.revision)}
		}
		o, err := r.agent.watches.txn(ctx, ops)
		if err != nil {
			return err
		}
		if len(o.stale) == 0 {
			for _, c := range left {
				r.store.destroy(c.pulse.session)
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
