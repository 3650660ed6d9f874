package config

import (
	"path"
	"strings"
	"testing"
)

// paths returns every path of one to depth segments.
func paths(depth int, segments ...string) []string {
	if depth == 1 {
		return segments
	}
	all := append([]string(nil), segments...)
	for _, rest := range paths(depth-1, segments...) {
		for _, segment := range segments {
			all = append(all, segment+"/"+rest)
		}
	}
	return all
}

// documentedMatch is the package comment's definition, word for word.
func documentedMatch(pattern, name []string) bool {
	if len(pattern) == 0 {
		return len(name) == 0
	}
	if pattern[0] == "**" {
		return documentedMatch(pattern[1:], name) || len(name) > 0 && documentedMatch(pattern, name[1:])
	}
	if len(name) == 0 {
		return false
	}
	ok, _ := path.Match(pattern[0], name[0])
	return ok && documentedMatch(pattern[1:], name[1:])
}

func TestPatternsMatchAsDocumented(t *testing.T) {
	names := paths(4, "a", "b", "ab", ".é")
	for _, text := range paths(4, "a", "*", "**", "a*", "*b") {
		p, err := parsePattern(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			want := documentedMatch(strings.Split(text, "/"), strings.Split(name, "/"))
			if p.matches(name) != want {
				t.Fatalf("%s on %s: want %v", text, name, want)
			}
		}
	}
}

func TestSharedName(t *testing.T) {
	for _, c := range []struct {
		p, q    pattern
		overlap bool
	}{
		{"prod/**", "prod", true},
		{"prod/**", "**/db", true},
		{"prod/*", "*/db", true},
		{"prod/db-*", "*/*-eu", true},
		{"**", "a/b", true},
		{"**/eu/**", "prod/**/db", true},
		{"**/eu/**", "**/db", true},
		{"prod/*", "prod", false},
		{"prod/*", "prod/a/b", false},
		{"prod/**", "production/**", false},
		{"**/a", "**/b", false},
	} {
		for _, pair := range [][2]pattern{{c.p, c.q}, {c.q, c.p}} {
			name, got := pair[0].sharedName(pair[1])
			if got != c.overlap {
				t.Errorf("%s and %s: got %q, %v", pair[0], pair[1], name, got)
			}
		}
	}
}
