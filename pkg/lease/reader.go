package lease

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// reader makes snapshots of records, from the store or from the cache. It never writes.
type reader struct {
	store       backend.Store
	cache       *recordCache
	freezes     *freezes
	policy      func(name string) Policy
	clockTokens bool
	daemon      localDaemon
}

// localDaemon is what a snapshot needs to know of the daemon that made it.
type localDaemon struct {
	id        string
	startedAt time.Time
	probe     processProbe
}

// snapshot is a [change] together with everything that was read to make it.
type snapshot struct {
	change
	// base is the record as it was read.
	base *cachedRecord
	// conditions hold while base, and the store's meta if that was read, are still current.
	conditions []backend.Condition
	freezes    *storedFreezes
	// pulses is as in [signsOfLife]. It is nil if the pulses were not read.
	pulses map[string]time.Time
	daemon localDaemon

	// extra is committed together with the record.
	extra backend.Txn
	// onCommit, if set, is called once the commit is known to have succeeded.
	onCommit func()
}

// fromCache returns the record as it was last seen, without any call to the store. It returns nil if the record is
// not cached, has never had a grant, or has something to expire.
//
// It assumes that no pulse has lapsed. That is safe, because nobody acts on a lapse without changing the record,
// and then a commit of this snapshot fails.
func (r *reader) fromCache(name string) *snapshot {
	base := r.cache.get(name)
	if base == nil || base.Token == 0 || len(base.conditions) == 0 {
		return nil
	}
	s := r.newSnapshot(name, base, r.freezes.cached())
	signs := s.signsOfLife()
	signs.assumePulses = true
	expired := s.applyExpiries(signs)
	if expired {
		return nil
	}
	return s
}

// load reads a record with the freezes, and then its pulses.
//
// A lease that is released between the two reads looks as if its pulse had lapsed. That does no harm, because the
// release has changed the record, so a commit of this snapshot fails.
func (r *reader) load(ctx context.Context, name string) (*snapshot, error) {
	items, err := r.getRecord(ctx, name, storekey.Freezes)
	if err != nil {
		return nil, err
	}
	freezes, err := r.freezes.decode(items[2])
	if err != nil {
		return nil, err
	}
	s, err := r.decodeRecord(ctx, name, currentRecord(items[0], items[1]), freezes)
	if err != nil {
		return nil, err
	}
	return s, r.readPulses(ctx, s)
}

// loadRecord reads only the record. Its holders may be dead, and its freeze may be stale.
func (r *reader) loadRecord(ctx context.Context, name string) (*snapshot, error) {
	items, err := r.getRecord(ctx, name)
	if err != nil {
		return nil, err
	}
	return r.decodeRecord(ctx, name, currentRecord(items[0], items[1]), r.freezes.cached())
}

// loadListed makes snapshots of records that a listing has read, with one read of the freezes for all of them.
func (r *reader) loadListed(ctx context.Context, records []backend.Item) ([]*snapshot, error) {
	freezes, err := r.freezes.read(ctx)
	if err != nil {
		return nil, err
	}
	snapshots := make([]*snapshot, len(records))
	for i, item := range records {
		name := storekey.NameOfRecord(item.Key)
		base, err := r.cache.decode(name, item)
		if err != nil {
			return nil, err
		}
		snapshots[i] = r.newSnapshot(name, base, freezes)
	}
	return snapshots, r.readPulses(ctx, snapshots...)
}

// getRecord returns a name's active key, its idle key, and then moreKeys, all as of one moment.
// Every call that is about one name comes through here before it can change anything, so the name is checked here.
func (r *reader) getRecord(ctx context.Context, name string, moreKeys ...string) ([]backend.Item, error) {
	err := CheckName(name)
	if err != nil {
		return nil, err
	}
	keys := append([]string{storekey.Active(name), storekey.Idle(name)}, moreKeys...)
	return r.store.Get(ctx, keys...)
}

// currentRecord picks the key that holds a name's record. The idle one is stale while an active one exists.
func currentRecord(active, idle backend.Item) backend.Item {
	if active.Exists() {
		return active
	}
	return idle
}

func (r *reader) decodeRecord(
	ctx context.Context, name string, item backend.Item, freezes *storedFreezes,
) (*snapshot, error) {
	base, err := r.cache.decode(name, item)
	if err != nil {
		return nil, err
	}
	s := r.newSnapshot(name, base, freezes)
	if s.Token > 0 {
		return s, nil
	}
	return s, r.prepareFirstGrant(ctx, s)
}

// prepareFirstGrant is for a name that has had no grant in this store. A restore may be about to write that name, or
// may have left a floor for its tokens, so the store's meta is read and becomes a condition of the commit.
// The meta is never cached, because a store can be lost and restored under a manager that goes on running.
func (r *reader) prepareFirstGrant(ctx context.Context, s *snapshot) error {
	found, item, err := readUsableMeta(ctx, r.store)
	if err != nil {
		return err
	}
	s.tokenFloor = max(s.tokenFloor, found.TokenFloor)
	s.conditions = append(s.conditions, item.Unchanged())
	if s.Revision == 0 {
		return CheckNewName(s.name)
	}
	return nil
}

func (r *reader) newSnapshot(name string, base *cachedRecord, freezes *storedFreezes) *snapshot {
	s := &snapshot{
		change:     change{record: base.clone(), name: name, now: time.Now().UTC(), policy: r.policy(name)},
		base:       base,
		conditions: slices.Clip(base.conditions), // an append must not write into the shared slice
		freezes:    freezes,
		daemon:     r.daemon,
	}
	s.freeze = freezes.matching(name, s.now)
	if r.clockTokens {
		s.tokenFloor = uint64(s.now.UnixMicro())
	}
	return s
}

// readPulses reads the pulses that some snapshots refer to, in as few calls as possible.
func (r *reader) readPulses(ctx context.Context, snapshots ...*snapshot) error {
	pulses := map[string]time.Time{}
	var keys []string
	for _, s := range snapshots {
		s.pulses = pulses
		keys = append(keys, s.pulseKeys(s.name, r.daemon.id)...)
	}
	slices.Sort(keys)
	keys = slices.Compact(keys)
	for batch := range slices.Chunk(keys, backend.MaxOperations) {
		items, err := r.store.Get(ctx, batch...)
		if err != nil {
			return err
		}
		for _, item := range items {
			if item.Exists() {
				pulses[item.Key] = item.Expires
			}
		}
	}
	return nil
}

func (s *snapshot) signsOfLife() signsOfLife {
	return signsOfLife{pulses: s.pulses, process: s.daemon.probe.liveness, ownDaemonID: s.daemon.id}
}

// fullRecordBytes is the size from which a record takes no new waiters or sharers. The rest of a commit is kept for
// what must never be refused: endings, stops and state.
const fullRecordBytes = backend.MaxBytes - 112<<10

func (s *snapshot) isFull() bool { return len(s.base.encoded) >= fullRecordBytes }

// startupGap is an upper bound on the time between the opening of a daemon's own store and that of its manager.
const startupGap = 30 * time.Second

// leaseOf returns a holder's lease as callers see it. Renewals are not written to the record, so its times are
// worked out from the expiry of its pulse.
func (s *snapshot) leaseOf(h *holder) Lease {
	probe, started := s.daemon.probe, s.daemon.startedAt
	l := h.Lease
	l.Paused = probe.paused(h.Process) || probe.paused(h.InnerProcess)
	expires := s.pulses[storekey.LeasePulse(s.name, h.ID)].UTC()
	if !expires.After(l.ExpiresAt) {
		return l
	}
	renewed := expires.Add(-time.Duration(l.TTL))
	// A store gives every pulse a whole TTL when it opens, which must not be shown as a renewal.
	mayBeRestart := !renewed.After(started) && started.Sub(renewed) < startupGap
	if mayBeRestart && probe.liveness(h.Process) != Alive {
		l.ExpiresAt = expires
		l.UnheardSince = started
	} else {
		l.setRenewed(renewed)
	}
	return l
}

func (s *snapshot) leases() []Lease {
	leases := make([]Lease, len(s.Holders))
	for i := range s.Holders {
		leases[i] = s.leaseOf(&s.Holders[i])
	}
	return leases
}

func (s *snapshot) status() Status {
	waiters := make([]Waiter, len(s.Queue))
	for i, w := range s.Queue {
		waiters[i] = w.Waiter
	}
	return Status{
		Name:           s.name,
		Holders:        s.leases(),
		Waiters:        waiters,
		Previous:       s.Previous,
		RefusedVersion: s.RefusedVersion,
		Freeze:         s.freeze,
		Revision:       s.Revision,
	}
}

// heldError returns a refusal that shows the holders. The reason is as in [HeldError].
func (s *snapshot) heldError(reason string) *HeldError {
	return &HeldError{Name: s.name, Holders: s.leases(), Queued: len(s.Queue), Reason: reason}
}

// frozenError returns the refusal of a request that the name's freeze keeps out.
func (s *snapshot) frozenError() *HeldError {
	f := s.freeze
	until := f.Until.Format(time.RFC3339)
	reason := fmt.Sprintf("%s is frozen until %s by %s: %s", f.Pattern, until, authorOf(f.Who, f.Identity), f.Reason)
	held := s.heldError(reason)
	held.Freeze = f
	return held
}
