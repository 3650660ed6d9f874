package driver

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/pkg/lease"
)

func TestEveryPathGivesANameOfItsOwn(t *testing.T) {
	for path, want := range map[string]string{
		"s3/b/env:/blue/é state": "s3/b/env:/blue/é state",
		"s3/b/./state":           "s3/b/%./state",
		"s3/b//../state/":        "s3/b/%/%../state/%",
		"s3/b/a\nb/\xff":         "s3/b/a%0Ab/%FF",
	} {
		got := Name(path)
		if got != want || lease.CheckName(got) != nil {
			t.Errorf("%q: got %q, want %q", path, got, want)
		}
	}
	longPaths := []string{strings.Repeat("é", 500), strings.Repeat("a/", 500), "a" + strings.Repeat("/.", 500)}
	for _, long := range longPaths {
		a, b := Name(long+"a"), Name(long+"b")
		if a == b || lease.CheckName(a) != nil {
			t.Errorf("two long paths give %q and %q", a, b)
		}
	}
}
