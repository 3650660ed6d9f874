package backend

import (
	"fmt"
	"time"

	"github.com/lockd/lockd/pkg/backend/internal/txnsize"
)

// The limits of one commit. Consul takes 64 operations and 512 KB after base64, and needs some of both for pulses.
const (
	// MaxOperations bounds a commit's conditions, puts and deletes together, and the keys of one Get.
	MaxOperations = 48
	// MaxPulses bounds the puts of a commit that have a TTL.
	MaxPulses = 4
	// MaxBytes bounds a commit's keys and values together.
	MaxBytes = 320 << 10
	// MaxKeyBytes bounds one key.
	MaxKeyBytes = 512
)

// Txn is a change to several keys that happens only if all its conditions hold.
type Txn struct {
	If      []Condition
	Puts    []Put
	Deletes []string // an absent key is no error
	// Bulk lets a nearly full store refuse the puts even if they are small, to keep its last room for locks.
	Bulk bool
}

// Condition holds if Key has exactly that Revision.
type Condition struct {
	Key      string
	Revision Revision
}

// Put writes a key, replacing whatever is there, pulse or not. The store may keep Value: do not modify it afterwards.
type Put struct {
	Key   string
	Value []byte
	// TTL, if not zero, makes the key a pulse. It is rounded as by [Store.RoundTTL], and is at most 24 hours.
	TTL time.Duration
}

// Validate returns an error that wraps [ErrInvalid] if t is past a limit or writes a key twice.
// Every store calls it, so that all refuse the same commits.
func (t Txn) Validate() error {
	operations := len(t.If) + len(t.Puts) + len(t.Deletes)
	if operations > MaxOperations {
		return fmt.Errorf("%w: %d operations; the limit is %d", ErrInvalid, operations, MaxOperations)
	}
	pulses := 0
	keys := append(make([]string, 0, MaxOperations), t.Deletes...)
	for _, put := range t.Puts {
		if put.TTL < 0 || put.TTL > 24*time.Hour {
			return fmt.Errorf("%w: a TTL of %v", ErrInvalid, put.TTL)
		}
		if put.TTL > 0 {
			pulses++
		}
		keys = append(keys, put.Key)
	}
	written := make(map[string]bool, len(keys))
	for _, key := range keys {
		if written[key] {
			return fmt.Errorf("%w: %q is written twice", ErrInvalid, key)
		}
		written[key] = true
	}
	for _, condition := range t.If {
		keys = append(keys, condition.Key)
	}
	for _, key := range keys {
		if key == "" || len(key) > MaxKeyBytes {
			return fmt.Errorf("%w: a key of %d bytes; it must have 1 to %d", ErrInvalid, len(key), MaxKeyBytes)
		}
	}
	if pulses > MaxPulses {
		return fmt.Errorf("%w: %d pulses; the limit is %d", ErrInvalid, pulses, MaxPulses)
	}
	size := txnsize.Of(t.If, t.Puts, t.Deletes)
	if size > MaxBytes {
		return fmt.Errorf("%w: %d bytes; the limit is %d", ErrInvalid, size, MaxBytes)
	}
	return nil
}
