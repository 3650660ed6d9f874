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
		if key, ok := n.key(n.of(a)); !ok || key != a || path.Clean(n.of(a)) != n.of(a) {
			t.Errorf("%q is named %q, which reads as %q", a, n.of(a), key)
		}
		if strings.HasPrefix(n.of(b), n.of(a)) != (a == b) || strings.HasPrefix(n.of(b), n.prefix(a)) != strings.HasPrefix(b, a) {
			t.Errorf("%q and %q are named %q and %q", a, b, n.of(a), n.of(b))
		}
	})
}
