package lease

import (
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// Claim holds the credentials that a call from Terraform's http backend presents. Run and Lock may both be empty.
type Claim struct {
	// Run is the password, which under lockd run is the secret of the run's lease.
	Run string
	// RunIsSecret is set if Run was sent as a secret, and so cannot be an unrelated password.
	RunIsSecret bool
	// Lock is Terraform's own lock ID, the secret of a lock that it took by itself.
	Lock string
	// Identity is as in [Request].
	Identity string
	// Module is as in [Version].
	Module string
	// Method is the HTTP method of a lock or an unlock, unless that is LOCK or UNLOCK.
	Method string
	// Forced is set for an unlock whose Lock a person has typed.
	Forced bool
}

// Verdict is the fence's answer to a write of state.
type Verdict struct {
	// Refusal says why the write must not become the state. It is empty if the write may.
	Refusal string
	// Author is the lease, live or ended, that the write came from, if the name knows one.
	Author *Lease
}

// StateChange is what a write of state does to the store.
type StateChange struct {
	// Txn may use half of a commit's operations and 64 KiB.
	Txn backend.Txn
	// Deletes is set if an accepted write leaves the name with no state.
	Deletes bool
	// Version is the number of the version that Txn adds, if it adds one.
	Version uint64
}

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
	// Refused says why the fence refused the write, which therefore never became the state.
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
