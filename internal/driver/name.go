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

// Name turns a state's path into a valid lease name. It escapes segments that a name may not have, and shortens a long
// path with a hash. If two paths do give one name, their runs only queue for each other.
func Name(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		switch {
		case segment == "", segment == ".", segment == "..":
			segments[i] = "%" + segment
		case !utf8.ValidString(segment),
			strings.ContainsFunc(segment, unicode.IsControl),
			parse.Trim(segment) != segment:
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
