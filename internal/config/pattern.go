package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
	"github.com/lockd/lockd/internal/glob"
	"github.com/lockd/lockd/pkg/lease"
)

// pattern is a glob over names that has passed [parsePattern].
type pattern string

func readPattern(field yamlfile.Node) (pattern, error) {
	text, err := scalar(field)
	if err != nil {
		return "", err
	}
	return parsePattern(text)
}

func parsePattern(text string) (pattern, error) {
	// A star is an ordinary character in a name, so a pattern that is not a valid name itself can match none.
	err := lease.CheckName(text)
	if err != nil {
		return "", fmt.Errorf("this pattern can match no name: %w", err)
	}
	shortest, err := glob.Parse(text)
	return pattern(shortest), err
}

func (p pattern) matches(name string) bool { return glob.Match(string(p), name) }

// sharedName returns a name that both patterns match, if it finds one.
func (p pattern) sharedName(q pattern) (string, bool) {
	headP, tailP := p.fixedEnds()
	headQ, tailQ := q.fixedEnds()
	headsFit := strings.HasPrefix(headP, headQ) || strings.HasPrefix(headQ, headP)
	tailsFit := strings.HasSuffix(tailP, tailQ) || strings.HasSuffix(tailQ, tailP)
	if !headsFit || !tailsFit {
		return "", false // settles most pairs without allocating
	}
	segments, ok := unify(strings.Split(string(p), "/"), strings.Split(string(q), "/"), "**", unifySegments)
	name := strings.NewReplacer("**", "x", "*", "x").Replace(strings.Join(segments, "/"))
	return name, ok && lease.CheckName(name) == nil && p.matches(name) && q.matches(name)
}

// fixedEnds returns the text that every matching name starts with, and the text that it ends with.
func (p pattern) fixedEnds() (head, tail string) {
	head, _, _ = strings.Cut(string(p), "*")
	tail = string(p[strings.LastIndexByte(string(p), '*')+1:])
	return strings.TrimSuffix(head, "/"), strings.TrimPrefix(tail, "/")
}

func unifySegments(a, b string) (string, bool) {
	sameLetter := func(a, b string) (string, bool) { return a, a == b }
	letters, ok := unify(strings.Split(a, ""), strings.Split(b, ""), "*", sameLetter)
	return strings.Join(letters, ""), ok
}

// unify guesses a sequence of parts that both a and b match, so the caller must check it. star stands for any run of
// parts, and unifyParts does the same job for two other parts. It pairs parts from each end up to the first star, and
// keeps what lies between.
func unify(a, b []string, star string, unifyParts func(a, b string) (string, bool)) ([]string, bool) {
	// ends has the paired parts of the start, and then of the end, for which a and b are reversed.
	var ends [2][]string
	for i := range ends {
		for len(a) > 0 && len(b) > 0 && a[0] != star && b[0] != star {
			part, ok := unifyParts(a[0], b[0])
			if !ok {
				return nil, false
			}
			ends[i] = append(ends[i], part)
			a, b = a[1:], b[1:]
		}
		slices.Reverse(a)
		slices.Reverse(b)
	}
	slices.Reverse(ends[1])
	if !slices.Contains(b, star) || slices.Contains(a, star) && b[0] != star {
		a, b = b, a // from here on a is the one with no star, or else the one with a fixed start
	}
	firstStar := slices.Index(a, star)
	switch {
	case firstStar < 0: // b can only match a as it is
		b = nil
	case a[len(a)-1] != star: // both ends of a are fixed, so b goes inside it
		a, b = slices.Concat(a[:firstStar], b), a[firstStar:]
	}
	return slices.Concat(ends[0], a, b, ends[1]), true
}
