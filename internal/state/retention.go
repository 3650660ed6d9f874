package state

import (
	"slices"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	// keptRefused is how many refused versions a name keeps, beside the accepted ones that its policy counts.
	keptRefused = 20
	// prunesPerWrite keeps a commit within the store's limits.
	prunesPerWrite = 16
	// recentVersions is how many of the newest states may take a name past its soft limit.
	recentVersions = 3
)

// budget is the bytes that a name may take. Only its recent states and its last refused write may pass the soft limit.
type budget struct{ soft, hard int64 }

// makeRoom prunes the manifest of a name that took before bytes until this write, and returns what it dropped.
//
// Near the store's quota a name makes room for a write by dropping its own old versions, and at the quota the write is
// refused if the name would still grow. A new name has nothing to drop, and its first write comes after its apply has
// changed things. So old versions leave the last tenth of the quota free.
func (r *Repository) makeRoom(m *manifest, keep int, before int64, shards []backend.Item) ([]entry, error) {
	total, err := sumUsage(shards)
	if err != nil {
		return nil, err
	}
	perName, quota := r.limits.Name, r.limits.Total
	if quota == 0 {
		return m.prune(keep, budget{soft: perName, hard: perName}), nil
	}
	soft := before + max(0, quota/10*9-total)
	hard := before + max(0, quota-total)
	dropped := m.prune(keep, budget{soft: min(perName, soft), hard: min(perName, hard)})
	if m.bytes() > hard {
		return nil, r.overQuota(total)
	}
	return dropped, nil
}

// prune drops the oldest versions that are past a count or do not fit, and returns them. It never drops the newest
// version, nor the last one that was the state. The last refused one may await recovery, so it goes last.
func (m *manifest) prune(keep int, b budget) (dropped []entry) {
	// excess counts the versions that are too many, by whether they were refused.
	excess := map[bool]int{false: -keep, true: -keptRefused}
	recent := make([]uint64, recentVersions) // oldest first; zeros stand for none
	var lastRefused uint64
	for _, e := range m.Entries {
		excess[e.Refused]++
		if e.Refused {
			lastRefused = e.Number
		} else if e.Stored > 0 {
			recent = append(recent[1:], e.Number)
		}
	}
	alwaysKept := []uint64{m.newest(), recent[recentVersions-1], m.Current}

	size := m.bytes()
	shrinkTo := func(limit int64, alsoKept ...uint64) {
		m.Entries = slices.DeleteFunc(m.Entries, func(e entry) bool {
			kept := slices.Contains(alwaysKept, e.Number) || slices.Contains(alsoKept, e.Number)
			fits := size <= limit && excess[e.Refused] <= 0
			if kept || fits || len(dropped) == prunesPerWrite {
				return false
			}
			dropped = append(dropped, e)
			size -= e.Stored
			excess[e.Refused]--
			return true
		})
	}
	shrinkTo(b.soft, append(recent, lastRefused)...)
	shrinkTo(b.hard, lastRefused)
	shrinkTo(b.hard)
	return dropped
}
