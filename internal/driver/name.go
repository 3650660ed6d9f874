package driver

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// Name makes a lease's name of a path, which may be longer than a name and have segments that a name may not.
// Two paths that come to one name only queue for each other.
func Name(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		switch {
		case segment == "", segment == ".", segment == "..":
			segments[i] = "%" + segment
		case !utf8.ValidString(segment), strings.ContainsFunc(segment, unicode.IsControl), parse.Trim(segment) != segment:
			segments[i] = url.PathEscape(segment)
		}
	}
	name := strings.Join(segments, "/")
	if lease.CheckName(name) != nil {
		name = fmt.Sprintf("%s%%%.16x", text.Clip(name, maxKept), sha256.Sum256([]byte(path)))
	}
	return name
}

// maxKept leaves room in a name for a hash.
const maxKept = 220
