package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/glob"
	"github.com/lockd/lockd/pkg/lease"
)

// pattern is a glob over names that has passed [parsePattern].
type pattern string

func parsePattern(text string) (pattern, error) {
	// A star is an ordinary character in a name, so a pattern that is no name itself can match none.
	if err := lease.CheckName(text); err != nil {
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
	if !strings.HasPrefix(headP, headQ) && !strings.HasPrefix(headQ, headP) || !strings.HasSuffix(tailP, tailQ) && !strings.HasSuffix(tailQ, tailP) {
		return "", false // settles most pairs without allocating
	}
	segments, ok := unify(strings.Split(string(p), "/"), strings.Split(string(q), "/"), "**", func(a, b string) (string, bool) {
		letters, ok := unify(strings.Split(a, ""), strings.Split(b, ""), "*", func(a, b string) (string, bool) { return a, a == b })
		return strings.Join(letters, ""), ok
	})
	name := strings.NewReplacer("**", "x", "*", "x").Replace(strings.Join(segments, "/"))
	return name, ok && lease.CheckName(name) == nil && p.matches(name) && q.matches(name)
}

// fixedEnds returns the text that every matching name starts with, and the text that it ends with.
func (p pattern) fixedEnds() (head, tail string) {
	head, _, _ = strings.Cut(string(p), "*")
	tail = string(p[strings.LastIndexByte(string(p), '*')+1:])
	return strings.TrimSuffix(head, "/"), strings.TrimPrefix(tail, "/")
}

// unify proposes a sequence that fits both a and b, where star stands for any run of parts and both joins two
// other parts. It pairs parts from each end up to the first star, and keeps what lies between.
func unify(a, b []string, star string, both func(a, b string) (string, bool)) ([]string, bool) {
	var ends [2][]string
	for i := range ends {
		for len(a) > 0 && len(b) > 0 && a[0] != star && b[0] != star {
			part, ok := both(a[0], b[0])
			if !ok {
				return nil, false
			}
			ends[i], a, b = append(ends[i], part), a[1:], b[1:]
		}
		slices.Reverse(a)
		slices.Reverse(b)
	}
	slices.Reverse(ends[1])
	if !slices.Contains(b, star) || slices.Contains(a, star) && b[0] != star {
		a, b = b, a // the one with no star, or else with a fixed start, leads
	}
	switch firstStar := slices.Index(a, star); {
	case firstStar < 0:
		b = nil
	case a[len(a)-1] != star:
		a, b = slices.Concat(a[:firstStar], b), a[firstStar:]
	}
	return slices.Concat(ends[0], a, b, ends[1]), true
}
