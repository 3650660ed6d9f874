package remote

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
)

// maxPrefix leaves room for the prefix on every key of the largest commit.
const maxPrefix = 128

// Root returns what every stored key starts with under prefix, which defaults to "lockd".
// It ends in a segment that no prefix can contain, so that "a" cannot reach the keys of "a/b".
func Root(prefix string) (string, error) {
	prefix = cmp.Or(prefix, "lockd")
	plainPath := regexp.MustCompile(`^[\w-][\w./-]*$`)
	if len(prefix) > maxPrefix || !plainPath.MatchString(prefix) || path.Clean(prefix) != prefix {
		return "", fmt.Errorf("the key prefix %q is not a plain path of up to 128 letters, digits, "+
			"'-', '_' and '.', such as team/lockd", prefix)
	}
	return prefix + "/@/", nil
}
