package state

import (
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	keptRefused = 20
	// prunesPerWrite keeps a commit within the store's limits.
	prunesPerWrite = 16
	// keptWhenShort is how many of the newest versions may take the part of the quota that older ones must leave.
	keptWhenShort = 3
)

// head lists the versions that a name keeps, oldest first.
type head struct {
	// Current is the version that is the state, or 0.
	Current uint64  `json:"current"`
	Entries []entry `json:"entries"`
	// Highest is the last number that had been given when versions were purged, so that none is given twice.
	Highest uint64 `json:"highest,omitempty"`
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
		return h.Highest + 1
	}
	return max(h.Highest, h.Entries[len(h.Entries)-1].Number) + 1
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

// budget is the bytes that a name may take: for old versions, and at most.
type budget struct{ old, most int64 }

// prune drops the oldest versions that are past a count or do not fit, and returns them. It never drops the newest,
// nor the last one that was the state. The last refused one may await recovery, so it goes last.
func (h *head) prune(keep int, b budget) (dropped []entry) {
	size, spare := h.bytes(), map[bool]int{false: -keep, true: -keptRefused}
	var lastRefused uint64
	states := make([]uint64, keptWhenShort) // zeros stand for none
	for _, e := range h.Entries {
		if spare[e.Refused]++; e.Refused {
			lastRefused = e.Number
		} else if e.Stored > 0 {
			states = append(states[1:], e.Number)
		}
	}
	vital := []uint64{h.next() - 1, states[keptWhenShort-1], h.Current}
	fit := func(limit int64, spared ...uint64) {
		h.Entries = slices.DeleteFunc(h.Entries, func(e entry) bool {
			needed := slices.Contains(vital, e.Number) || slices.Contains(spared, e.Number)
			if needed || len(dropped) == prunesPerWrite || (size <= limit && spare[e.Refused] <= 0) {
				return false
			}
			size, dropped = size-e.Stored, append(dropped, e)
			spare[e.Refused]--
			return true
		})
	}
	fit(b.old, append(states, lastRefused)...)
	fit(b.most, lastRefused)
	fit(b.most)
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

func lostHead(name string) error {
	return fmt.Errorf("%w: %s has a state, and its list of versions is missing", ErrDamaged, name)
}
