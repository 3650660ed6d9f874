package lease

import "time"

// Version is one write of a name's state.
type Version struct {
	// Number counts the name's writes from 1, refused ones included.
	Number    uint64    `json:"version"`
	WrittenAt time.Time `json:"written_at"`
	Size      int64     `json:"size"`
	// SHA256 is left out for an encrypted version, where it would let guesses at the content be tested.
	SHA256 string `json:"sha256,omitempty"`
	// Key is the ID of the key with which lockd has encrypted the version, if it has.
	Key string `json:"key,omitempty"`
	// RestoredFrom is the earlier version of which this is a copy.
	RestoredFrom uint64 `json:"restored_from,omitempty"`
	// Who, LeaseID and Token are empty for a write that named no known lease.
	Who     string `json:"who,omitempty"`
	LeaseID string `json:"lease_id,omitempty"`
	Token   uint64 `json:"token,omitempty"`
	// Identity is the name under which the writer, or its lease, authenticated.
	Identity string `json:"identity,omitempty"`
	// Module is the root module that wrote it, if lockd run knew: its path in its repository, or its folder's name.
	Module string `json:"module,omitempty"`
	// Refused says why the fence refused the write, which so never was the state.
	Refused string `json:"refused,omitempty"`
	// Deleted marks the point at which the state was deleted. It has no content.
	Deleted bool `json:"deleted,omitempty"`
}

// Versions is what is kept of a name's state.
type Versions struct {
	// Current is the number of the version that is the state, or 0 if there is no state.
	Current uint64 `json:"current"`
	// Versions is newest first.
	Versions []Version `json:"versions"`
}

// State is a name that has versions.
type State struct {
	Name string `json:"name"`
	// Current is nil if the state has been deleted, or if every write was refused.
	Current *Version `json:"current,omitempty"`
	// Versions counts those that are kept.
	Versions int `json:"versions"`
	// Keys has the IDs of the keys that those are encrypted with, and "none" if one is not encrypted.
	Keys []string `json:"keys"`
}

// States is a page of the names that have versions, in byte order.
type States struct {
	States []State `json:"states"`
	// Next is empty on the last page.
	Next string `json:"next"`
}
