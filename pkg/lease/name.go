package lease

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lockd/lockd/internal/parse"
)

const maxNameBytes = 256

// CheckName returns an [*InvalidError] unless name is 1 to 256 bytes of UTF-8 in "/"-separated segments,
// with no control character and no segment that is empty, "." or "..".
func CheckName(name string) error {
	switch {
	case name == "":
		return invalid("the name is empty")
	case len(name) > maxNameBytes:
		return invalid("the name is %d bytes long; the limit is %d", len(name), maxNameBytes)
	case !utf8.ValidString(name):
		return invalid("the name %q is not UTF-8", name)
	case strings.ContainsFunc(name, unicode.IsControl):
		return invalid("the name %q has a control character", name)
	}
	for segment := range strings.SplitSeq(name, "/") {
		switch segment {
		case "":
			return invalid("the name %q has an empty segment: remove the leading, trailing or doubled slash", name)
		case ".", "..":
			return invalid("the name %q has a %q segment", name, segment)
		}
	}
	return nil
}

// CheckNewName is [CheckName] for a name that a store does not know yet. It also refuses a space at either end of a
// segment: such a name looks like another, and would go past that one's holds and policy.
func CheckNewName(name string) error {
	err := CheckName(name)
	if err != nil {
		return err
	}
	for segment := range strings.SplitSeq(name, "/") {
		if parse.Trim(segment) != segment {
			return invalid("the name %q has a space at the start or end of a segment: remove it", name)
		}
	}
	return nil
}
