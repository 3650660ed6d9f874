package lease

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/oklog/ulid/v2"
	"github.com/lockd/lockd/internal/parse"
)

const maxNameBytes = 256

// CheckName returns an [*InvalidError] unless name is 1 to 256 bytes of UTF-8 in "/"-separated segments,
// with no control character and no segment that is empty, "." or "..".
func CheckName(name string) error {
	switch {
	case name == "":
		return invalid("the name is empty")
	case len(name) > maxNameBytes:
		return invalid("the name is %d bytes long; the limit is %d", len(name), maxNameBytes)
	case !utf8.ValidString(name):
		return invalid("the name %q is not UTF-8", name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return invalid("the name %q has a control character", name)
	}
	for segment := range strings.SplitSeq(name, "/") {
		switch segment {
		case "":
			return invalid("the name %q has an empty segment: remove the leading, trailing or doubled slash", name)
		case ".", "..":
			return invalid("the name %q has a %q segment", name, segment)
		}
	}
	return nil
}

// CheckNewName is [CheckName] for a name that a store does not know yet. It also refuses a space at either end of a
// segment: such a name looks like another, and would bypass that one's holds and policy.
func CheckNewName(name string) error {
	err := CheckName(name)
	if err != nil {
		return err
	}
	for segment := range strings.SplitSeq(name, "/") {
		if parse.Trim(segment) != segment {
			return invalid("the name %q has a space at the start or end of a segment: remove it", name)
		}
	}
	return nil
}

// secretPrefix lets the fence tell a forgotten lease's secret, which it must refuse, from an unrelated password.
const secretPrefix = "lease_"

// NewSecret returns a fresh secret for one acquire and its retries.
func NewSecret() string { return secretPrefix + rand.Text() }

// WaiterID returns the [Waiter.ID] of a secret, so that a waiter can find itself in the queue.
func WaiterID(secret string) string { return string(hashOf(secret)) }

// secretHash is all that is stored of a secret. The empty secret has the empty hash, which matches no lease.
type secretHash string

func hashOf(secret string) secretHash {
	if secret == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(secret))
	return secretHash(base64.RawURLEncoding.EncodeToString(sum[:18]))
}

// newID returns a ULID: 26 characters that sort by time, to the millisecond.
func newID(now time.Time) string {
	return ulid.MustNew(ulid.Timestamp(now), rand.Reader).String()
}
