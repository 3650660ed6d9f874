// Package glob matches lock names against patterns. "*" stands for any text within one segment, or none. "**" is a
// segment by itself, and stands for any number of segments, or none.
package glob

import (
	"fmt"
	"slices"
	"strings"
)

// Parse refuses what another dialect would take for a wildcard, and returns the pattern in its shortest form.
// The caller checks that text is a valid name.
func Parse(text string) (string, error) {
	if strings.ContainsAny(text, `?[]{}\“”‘’`) || strings.HasPrefix(text, "!") || strings.HasPrefix(text, "^") {
		return "", fmt.Errorf(`the pattern %q has a character that lockd does not take; `+
			`the only wildcards are * and **, so write one entry for each alternative, `+
			`in plain quotes, with / between segments`, text)
	}
	segments := strings.Split(text, "/")
	for _, segment := range segments {
		if segment != "**" && strings.Contains(segment, "**") {
			return "", fmt.Errorf(`in the pattern %q, ** is not a segment by itself; `+
				`write prod/** for all that is below prod, or prod* to stay within one segment`, text)
		}
	}
	segments = slices.CompactFunc(segments, func(a, b string) bool { return a == "**" && b == "**" })
	return strings.Join(segments, "/"), nil
}

// Match reports whether a pattern matches the whole of name.
func Match(pattern, name string) bool {
	return match(strings.Split(pattern, "/"), strings.Split(name, "/"), "**", matchSegment)
}

func matchSegment(pattern, segment string) bool {
	if !strings.Contains(pattern, "*") {
		return pattern == segment
	}
	return match([]byte(pattern), []byte(segment), '*', func(a, b byte) bool { return a == b })
}

// match matches segments against segments, or bytes against bytes. On a mismatch it backtracks only to the last star,
// so its time is at most the product of the two lengths.
func match[T comparable](pattern, parts []T, star T, same func(T, T) bool) bool {
	// p is the position in pattern and i that in parts. The last star has consumed the parts up to resume.
	p, lastStar, resume := 0, -1, 0
	for i := 0; i < len(parts); {
		switch {
		case p < len(pattern) && pattern[p] == star:
			lastStar, resume = p, i
			p++
		case p < len(pattern) && same(pattern[p], parts[i]):
			p, i = p+1, i+1
		case lastStar >= 0:
			resume++
			p, i = lastStar+1, resume
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[p:], func(part T) bool { return part != star })
}

// maxSampleDepth is more segments than a pattern can have.
const maxSampleDepth = 129

// Samples returns texts that stand for all the names that a pattern matches, so that another pattern covers this one if
// it matches them all. Each wildcard is filled with a character that only another wildcard can match, and "**" with
// every number of segments.
func Samples(pattern string) (samples []string) {
	const filler = "\x00"
	for depth := range maxSampleDepth + 1 {
		var segments []string
		for segment := range strings.SplitSeq(pattern, "/") {
			if segment == "**" {
				segments = append(segments, slices.Repeat([]string{filler}, depth)...)
			} else {
				segments = append(segments, strings.ReplaceAll(segment, "*", filler))
			}
		}
		if len(segments) > 0 {
			samples = append(samples, strings.Join(segments, "/"))
		}
	}
	return slices.Compact(samples)
}
