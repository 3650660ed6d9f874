package lease

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"encoding/binary"
	"time"
)

// secretPrefix lets the fence tell a forgotten lease's secret, which it must refuse, from an unrelated password.
const secretPrefix = "lease_"

// NewSecret returns a fresh secret for one acquire and its retries.
func NewSecret() string { return secretPrefix + rand.Text() }

// WaiterID returns the [Waiter.ID] of a secret, so that a waiter can find itself in the queue.
func WaiterID(secret string) string { return string(hashOf(secret)) }

// secretHash is all that is stored of a secret. The empty secret has the empty hash, which matches nothing.
type secretHash string

func hashOf(secret string) secretHash {
	if secret == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(secret))
	return secretHash(base64.RawURLEncoding.EncodeToString(sum[:18]))
}

var idEncoding = base32.NewEncoding("0123456789ABCDEFGHJKMNPQRSTVWXYZ").WithPadding(base32.NoPadding)

// newID returns a ULID: 26 characters that sort by time.
func newID(now time.Time) string {
	// Base32 works in groups of 5 bytes, so the 16 bytes go at the end of 20.
	var raw [20]byte
	binary.BigEndian.PutUint64(raw[2:], uint64(now.UnixMilli()))
	rand.Read(raw[10:])
	return idEncoding.EncodeToString(raw[:])[6:]
}
