package consul

import (
	"path"
	"strings"
	"testing"
)

func FuzzNamesKeepKeysApartAndSurviveAURL(f *testing.F) {
	for _, key := range []string{"a", "a$", "a~24", "/a//b/", "../.", "%2F<&>", "é 東京"} {
		f.Add(key, key+"$")
		f.Add(key[:1], key)
	}
	n := names{"lockd/@/"}
	f.Fuzz(func(t *testing.T, a, b string) {
		key, ok := n.decode(n.encode(a))
		if !ok || key != a || path.Clean(n.encode(a)) != n.encode(a) {
			t.Errorf("%q is named %q, which reads as %q", a, n.encode(a), key)
		}
		if strings.HasPrefix(n.encode(b), n.encode(a)) != (a == b) ||
			strings.HasPrefix(n.encode(b), n.encodePrefix(a)) != strings.HasPrefix(b, a) {
			t.Errorf("%q and %q are named %q and %q", a, b, n.encode(a), n.encode(b))
		}
	})
}
