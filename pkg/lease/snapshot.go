package lease

import (
	"context"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// snapshot is a change with what was read to make it.
type snapshot struct {
	change
	evidence evidence
	// base is the record that was read, and unchanged the conditions that all that was read is still current.
	base      *edition
	unchanged []backend.Condition
	freezes   *storedFreezes
	manager   *Manager
	// extra is committed with the record, and committed, if set, is called once that has surely happened.
	extra     backend.Txn
	committed func()
}

// loadRecord reads a name's record, whose holders may be dead.
func (m *Manager) loadRecord(ctx context.Context, name string) (*snapshot, error) {
	return m.readRecord(ctx, name, false)
}

// readRecord takes the freezes as last seen, unless withFreezes is set.
func (m *Manager) readRecord(ctx context.Context, name string, withFreezes bool) (*snapshot, error) {
	err := CheckName(name)
	if err != nil {
		return nil, err
	}
	keys := []string{activePrefix + name, idlePrefix + name}
	if withFreezes {
		keys = append(keys, freezesKey)
	}
	items, err := m.get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	freezes := m.lastFreezes()
	if withFreezes {
		freezes, err = m.decodeFreezes(items[2])
	}
	if err != nil {
		return nil, err
	}
	base, err := m.memo.decode(name, recordAmong(items[0], items[1]))
	if err != nil {
		return nil, err
	}
	s := m.snapshotOf(name, base, freezes)
	return s, m.admit(ctx, s)
}

// recordAmong picks the key that holds a name's record. The idle one is stale while an active one exists.
func recordAmong(active, idle backend.Item) backend.Item {
	if active.Exists() {
		return active
	}
	return idle
}

func (m *Manager) snapshotOf(name string, base *edition, freezes *storedFreezes) *snapshot {
	s := &snapshot{
		change: change{record: base.clone(), name: name, now: time.Now().UTC(), policy: m.options.Policy(name)},
		base:   base, unchanged: slices.Clip(base.unchanged), freezes: freezes, manager: m,
	}
	s.freeze = freezes.on(name, s.now)
	if m.options.ClockTokens {
		s.floor = uint64(s.now.UnixMicro())
	}
	return s
}

// recall returns the record as it was last seen, or nil if there is none or it shows that something is over.
// It takes every pulse to beat. If one has lapsed, nobody has been told yet: that would have changed the record.
func (m *Manager) recall(name string) *snapshot {
	base := m.memo.get(name)
	if base == nil || base.Token == 0 || len(base.unchanged) == 0 {
		return nil
	}
	s := m.snapshotOf(name, base, m.lastFreezes())
	if s.reap(evidence{trusting: true, process: m.liveness}) {
		return nil
	}
	return s
}

// load reads a record and then its evidence. A pulse that is missing because its lease was released in between
// misleads nobody: the record has changed too, so nothing can be committed on it.
func (m *Manager) load(ctx context.Context, name string) (*snapshot, error) {
	s, err := m.readRecord(ctx, name, true)
	if err != nil {
		return nil, err
	}
	return s, m.gatherEvidence(ctx, s)
}

// gatherEvidence reads the pulses that some records refer to, in as few calls as will hold them.
func (m *Manager) gatherEvidence(ctx context.Context, snapshots ...*snapshot) error {
	e := evidence{pulses: map[string]time.Time{}, process: m.liveness, daemon: m.id}
	var keys []string
	for _, s := range snapshots {
		s.evidence, keys = e, append(keys, s.pulseKeys(s.name, m.id)...)
	}
	slices.Sort(keys)
	for batch := range slices.Chunk(slices.Compact(keys), backend.MaxOperations) {
		items, err := m.get(ctx, batch...)
		if err != nil {
			return err
		}
		for _, item := range items {
			if item.Exists() {
				e.pulses[item.Key] = item.Expires
			}
		}
	}
	return nil
}

// pulseKeys returns the pulses without which some holder or waiter is gone. A daemon need not ask about itself.
func (r *record) pulseKeys(name, self string) (keys []string) {
	for _, h := range r.Holders {
		if h.Witness != WitnessNone {
			keys = append(keys, pulseKey(name, h.ID))
		}
	}
	daemons := map[string]bool{self: true}
	for _, w := range r.Queue {
		if !daemons[w.Call.Daemon] {
			daemons[w.Call.Daemon], keys = true, append(keys, daemonPrefix+w.Call.Daemon)
		}
	}
	return keys
}

// spent returns the recently ended lease that had secret, or nil.
func (m *Manager) spent(ctx context.Context, s *snapshot, secret secretHash) (*pastLease, error) {
	for _, number := range s.spentCandidates(secret) {
		items, err := m.get(ctx, historyKey(s.name, number))
		if err != nil {
			return nil, err
		}
		past, err := decodePast(items[0])
		if err != nil || past.Secret == secret {
			return &past, err
		}
	}
	return nil, nil
}

// gone explains why secret is not among the holders.
func (m *Manager) gone(ctx context.Context, s *snapshot, secret secretHash) error {
	past, err := m.spent(ctx, s, secret)
	switch {
	case err != nil:
		return err
	case past == nil:
		return &GoneError{Name: s.name}
	}
	return &GoneError{Name: s.name, Lease: &past.Ended}
}

func (s *snapshot) roomy() bool { return len(s.base.encoded) < roomyRecord }

// startupGap is more than passes between the opening of a daemon's own store and that of its manager.
const startupGap = 30 * time.Second

// shown returns a lease with the times of its pulse, which renewals do not write to the record.
func (s *snapshot) shown(h *holder) Lease {
	l := h.Lease
	l.Paused = s.manager.paused(h.Process) || s.manager.paused(h.InnerProcess)
	expires := s.evidence.pulses[pulseKey(s.name, h.ID)].UTC()
	if !expires.After(l.ExpiresAt) {
		return l
	}
	renewed, opened := expires.Add(-time.Duration(l.TTL)), s.manager.opened
	// A store that opens gives every pulse a whole TTL, which is no sign of life.
	mayBeRestart := !renewed.After(opened) && opened.Sub(renewed) < startupGap
	if mayBeRestart && s.manager.liveness(h.Process) != Alive {
		l.ExpiresAt, l.UnheardSince = expires, opened
	} else {
		l.renewed(renewed)
	}
	return l
}

func (s *snapshot) leases() []Lease {
	leases := make([]Lease, len(s.Holders))
	for i := range s.Holders {
		leases[i] = s.shown(&s.Holders[i])
	}
	return leases
}

func (s *snapshot) refuse(reason string) *HeldError {
	return &HeldError{Name: s.name, Holders: s.leases(), Queued: len(s.Queue), Reason: reason}
}
