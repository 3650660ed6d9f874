package lease

import "time"

// Version is one write of a name's state.
type Version struct {
	// Number counts the name's writes from 1, refused ones included.
	Number    uint64    `json:"version"`
	WrittenAt time.Time `json:"written_at"`
	Size      int64     `json:"size"`
	SHA256    string    `json:"sha256,omitempty"`
	// Who, LeaseID and Token are empty for a write that named no known lease.
	Who     string `json:"who,omitempty"`
	LeaseID string `json:"lease_id,omitempty"`
	Token   uint64 `json:"token,omitempty"`
	// Identity is the name under which the writer, or its lease, authenticated.
	Identity string `json:"identity,omitempty"`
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
