package azurerm

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// The keys of a state's metadata, whose values are JSON in base64. The tools keep the keys that are not theirs.
// A blob beside the state would show as a workspace.
const (
	lockKey  = "terraformlockid"
	claimKey = "lockdclaim"
	noteKey  = "lockdnote"
)

const (
	// maxMetadata is Azure's 8 KiB for a blob, less room for the tool's lock.
	maxMetadata = 8<<10 - 2<<10
	maxText     = 200
	maxURL      = 500
	claimFormat = 1
)

// metadata has keys in lower case. It is a [cell.Notes] whose changes count once the metadata is written.
type metadata map[string]string

// claim says that a run of lockd has started its tool. It makes other runs wait until that tool has had time to lock,
// and tells them of a run that never reported its ending. It plays no part in keeping writers apart: the lease does.
type claim struct {
	Format    int            `json:"format"`
	ID        string         `json:"id"`
	Who       string         `json:"who"`
	Operation string         `json:"operation"`
	Reason    string         `json:"reason,omitempty"`
	URL       string         `json:"url,omitempty"`
	TTL       lease.Duration `json:"ttl"`
	// Started and Renewed are by Azure's clock. A claim is renewed only while the blob is not locked, since each write
	// of metadata makes a version of the state.
	Started time.Time `json:"started"`
	Renewed time.Time `json:"renewed"`
}

func newClaim(h leaser.Holder, ttl time.Duration, now time.Time) claim {
	return claim{
		Format: claimFormat, ID: h.ID, Who: text.Clip(h.Who, maxText), Operation: text.Clip(h.Operation, maxText),
		Reason: text.Clip(h.Reason, maxText), URL: text.Clip(h.URL, maxURL), TTL: lease.Duration(ttl),
		Started: now, Renewed: now,
	}
}

func (m metadata) get(key string) []byte {
	value, err := base64.StdEncoding.DecodeString(m[key])
	if err != nil || len(value) == 0 {
		return nil
	}
	return value
}

// set leaves out a value that would leave the tool no room to lock.
func (m metadata) set(key string, value []byte) {
	m[key] = base64.StdEncoding.EncodeToString(value)
	size := 0
	for other, encoded := range m {
		if other != lockKey {
			size += len(other) + len(encoded)
		}
	}
	if size > maxMetadata {
		delete(m, key)
	}
}

// lock returns the tool's LockInfo, which has no ID if there is none to read.
func (m metadata) lock() marker.Info {
	var info marker.Info
	err := json.Unmarshal(m.get(lockKey), &info)
	if err != nil {
		return marker.Info{}
	}
	return info
}

// claim returns one with no ID if there is none to read.
func (m metadata) claim() claim {
	var c claim
	err := json.Unmarshal(m.get(claimKey), &c)
	if err != nil {
		return claim{}
	}
	return c
}

func (m metadata) setClaim(c claim) {
	encoded, _ := json.Marshal(c) // it has only strings and times of this era
	m.set(claimKey, encoded)
}

func (m metadata) ReadNote(context.Context) ([]byte, error) { return m.get(noteKey), nil }

func (m metadata) WriteNote(_ context.Context, note []byte) error {
	m.set(noteKey, note)
	return nil
}

func (m metadata) DeleteNote(context.Context) error {
	delete(m, noteKey)
	return nil
}
