package state

import (
	"encoding/base64"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	keptRefused = 20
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
	Number uint64 `json:"n"`
	blob
	Refused bool `json:"refused,omitempty"`
	// Key is the ID of the key that the blob is encrypted with, if it is.
	Key string `json:"key,omitempty"`
	// Write is a hash of the content and its lease, by which a repeat is known.
	Write string `json:"write"`
	// At is when it was written, in Unix microseconds.
	At int64 `json:"at"`
}

// writeOf returns an [entry.Write]. It takes the entry's key, or whoever reads the store could test guesses at the content.
func writeOf(k key, digest, leaseID string) string {
	return base64.RawURLEncoding.EncodeToString(k.derive(digest+"/"+leaseID, "write")[:15])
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

// prune drops the oldest versions that are past a count or do not fit in budget, and returns them. It never drops
// the newest, nor the last one that was the state. The last refused one may await recovery, so it goes last.
func (h *head) prune(keep int, budget int64) (dropped []entry) {
	excess, spare := h.bytes()-budget, map[bool]int{false: -keep, true: -keptRefused}
	var lastState, lastRefused uint64
	for _, e := range h.Entries {
		if spare[e.Refused]++; e.Refused {
			lastRefused = e.Number
		} else if e.Stored > 0 {
			lastState = e.Number
		}
	}
	newest := h.next() - 1
	for _, spared := range [][]uint64{{newest, lastState, h.Current, lastRefused}, {newest, lastState, h.Current}} {
		h.Entries = slices.DeleteFunc(h.Entries, func(e entry) bool {
			if slices.Contains(spared, e.Number) || len(dropped) == prunesPerWrite || (excess <= 0 && spare[e.Refused] <= 0) {
				return false
			}
			excess, dropped = excess-e.Stored, append(dropped, e)
			spare[e.Refused]--
			return true
		})
	}
	return dropped
}

// sketch is as much of a version's description as its entry holds.
func (e entry) sketch(name string) info {
	about := info{Name: name, Version: lease.Version{Number: e.Number, WrittenAt: time.UnixMicro(e.At).UTC(), Key: e.Key}}
	if e.Refused {
		about.Refused = "the reason is lost"
	}
	return about
}
