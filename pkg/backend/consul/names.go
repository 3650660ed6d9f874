package consul

import (
	"fmt"
	"net/url"
	"strings"
)

const (
	// end closes every key's name. A transaction can read a key that may be absent only as a prefix,
	// and this way no name is the prefix of another.
	end = "$"
	// escape and two hex digits stand for a byte. It is not '%', which some versions of Consul decode twice.
	escape = "~"
	// escaped includes the characters that JSON would make six times as long, and so push a commit past Consul's limit.
	escaped = end + escape + "%<>&"
)

// names maps keys to the names that they have in Consul.
type names struct{ root string }

// prefix returns what the names of all keys that start with keyPrefix start with.
// It has no empty segment and none that starts with a dot, since Consul cleans those out of a URL.
func (n names) prefix(keyPrefix string) string {
	name := append(make([]byte, 0, len(n.root)+len(keyPrefix)+len(end)), n.root...)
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

func (n names) of(key string) string { return n.prefix(key) + end }

// key undoes of. It reports false for a name that lockd did not write, such as a folder made in Consul's UI.
func (n names) key(name string) (string, bool) {
	key, err := url.PathUnescape(strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(name, n.root), end), escape, "%"))
	return key, err == nil && n.of(key) == name
}
