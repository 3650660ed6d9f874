package state

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	keptVersions = 100
	keptRefused  = 20
	// prunesPerWrite keeps a commit within the store's limits.
	prunesPerWrite = 16
)

// head lists the versions that a name keeps, oldest first.
type head struct {
	// Current is the version that is the state, or 0.
	Current uint64  `json:"current"`
	Entries []entry `json:"entries"`
}

type entry struct {
	Number  uint64 `json:"n"`
	Blob    string `json:"blob"`
	Stored  int64  `json:"stored"`
	Refused bool   `json:"refused,omitempty"`
	// Write is a hash of the content and its lease, by which a repeat is known.
	Write string `json:"write"`
	// At is when it was written, in Unix microseconds.
	At int64 `json:"at"`
}

func writeOf(v lease.Version) string {
	sum := sha256.Sum256([]byte(v.SHA256 + "/" + v.LeaseID))
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}

func (h *head) next() uint64 {
	if len(h.Entries) == 0 {
		return 1
	}
	return h.Entries[len(h.Entries)-1].Number + 1
}

func (h *head) find(match func(entry) bool) (entry, bool) {
	if i := slices.IndexFunc(h.Entries, match); i >= 0 {
		return h.Entries[i], true
	}
	return entry{}, false
}

func (h *head) bytes() (total int64) {
	for _, e := range h.Entries {
		total += e.Stored
	}
	return total
}

// prune drops the oldest versions that are past a count or do not fit in budget, and returns them.
// It never drops the newest, nor the last one that was the state.
func (h *head) prune(budget int64) (dropped []entry) {
	excess, spare := h.bytes()-budget, map[bool]int{false: -keptVersions, true: -keptRefused}
	var lastState uint64
	for _, e := range h.Entries {
		if spare[e.Refused]++; !e.Refused && e.Stored > 0 {
			lastState = e.Number
		}
	}
	newest := h.next() - 1
	h.Entries = slices.DeleteFunc(h.Entries, func(e entry) bool {
		if e.Number == lastState || e.Number == newest || len(dropped) == prunesPerWrite || (excess <= 0 && spare[e.Refused] <= 0) {
			return false
		}
		excess, dropped = excess-e.Stored, append(dropped, e)
		spare[e.Refused]--
		return true
	})
	return dropped
}
