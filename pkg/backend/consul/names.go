package consul

import (
	"fmt"
	"net/url"
	"strings"
)

const (
	// terminator ends every key's name. A transaction can read a key that may be absent only as a prefix,
	// and this way no name is the prefix of another.
	terminator = "$"
	// escape and two hex digits stand for a byte. It is not '%', which some versions of Consul decode twice.
	escape = "~"
	// escaped includes the characters that JSON would make six times as long, which could push a commit past
	// Consul's limit.
	escaped = terminator + escape + "%<>&"
)

// names maps keys to the names that they have in Consul.
type names struct{ root string }

// encodePrefix returns the common prefix of the names of all keys that start with keyPrefix.
// It has no empty segment and none that starts with a dot, since Consul cleans those out of a URL.
func (n names) encodePrefix(keyPrefix string) string {
	name := append(make([]byte, 0, len(n.root)+len(keyPrefix)+len(terminator)), n.root...)
	for i, c := range []byte(keyPrefix) {
		startsSegment := i == 0 || keyPrefix[i-1] == '/'
		if strings.IndexByte(escaped, c) >= 0 || startsSegment && (c == '/' || c == '.') {
			name = fmt.Appendf(name, "%s%02X", escape, c)
		} else {
			name = append(name, c)
		}
	}
	return string(name)
}

func (n names) encode(key string) string { return n.encodePrefix(key) + terminator }

// decode undoes encode. It reports false for a name that lockd did not write, such as a folder made in Consul's UI.
func (n names) decode(name string) (string, bool) {
	encoded := strings.TrimSuffix(strings.TrimPrefix(name, n.root), terminator)
	key, err := url.PathUnescape(strings.ReplaceAll(encoded, escape, "%"))
	return key, err == nil && n.encode(key) == name
}
