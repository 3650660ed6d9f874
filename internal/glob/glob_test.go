package glob

import (
	"slices"
	"strings"
	"testing"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct{ pattern, matches, misses string }{
		{"prod/*", "prod/db", "prod prod/eu/db"},
		{"prod/**", "prod prod/db prod/eu/db", "production s3/b/prod/db"},
		{"**/db", "db prod/eu/db db/db", "prod/db-1 db/x"},
		{"prod*/**", "prod production/db", "pro/db"},
		{"a/**/b*c/**/d", "a/bc/d a/x/bcbc/bc/y/d", "a/bcb/d a/bc"},
		{"**", "a a/b *", ""},
		{"é*", "é éa", "e"},
	} {
		for name := range strings.FieldsSeq(c.matches + " " + c.misses) {
			want := slices.Contains(strings.Fields(c.matches), name)
			if Match(c.pattern, name) != want {
				t.Errorf("%s matches %s: %v", c.pattern, name, !want)
			}
		}
	}
}

func TestSamplesShowWhetherOnePatternCoversAnother(t *testing.T) {
	for _, c := range []struct {
		wide, narrow string
		covers       bool
	}{
		{"prod/**", "prod/**", true}, {"prod/**", "prod/*/db-*", true}, {"**", "**/db", true}, {"*/**", "**", true},
		{"prod/*", "prod/**", false}, {"prod/**", "prod*/**", false}, {"prod/**", "**/prod", false},
		{"prod/*/**", "prod/**", false},
	} {
		missed := slices.ContainsFunc(Samples(c.narrow), func(name string) bool { return !Match(c.wide, name) })
		if missed == c.covers {
			t.Errorf("%s covers %s: %v", c.wide, c.narrow, !missed)
		}
	}
}
