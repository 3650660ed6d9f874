package remote

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// maxPrefix leaves room for the prefix on every key of the largest commit.
const maxPrefix = 128

// Root returns what every stored key starts with under prefix, which defaults to "lockd".
// It ends in a segment that no prefix can contain, so that "a" cannot reach the keys of "a/b".
func Root(prefix string) (string, error) {
	prefix = cmp.Or(prefix, "lockd")
	if len(prefix) > maxPrefix || !regexp.MustCompile(`^[\w-][\w./-]*$`).MatchString(prefix) || path.Clean(prefix) != prefix {
		return "", fmt.Errorf("the key prefix %q is not a plain path of up to 128 letters, digits, '-', '_' and '.', such as team/lockd", prefix)
	}
	return prefix + "/@/", nil
}

// WholeSeconds rounds ttl up to whole seconds, and to at least shortest.
func WholeSeconds(ttl, shortest time.Duration) time.Duration {
	return max((ttl + time.Second - 1).Truncate(time.Second), shortest)
}

// CheckGet refuses a Get of more keys than one transaction can read.
func CheckGet(keys []string) error {
	if len(keys) > backend.MaxOperations {
		return fmt.Errorf("a read of %d keys; the limit is %d", len(keys), backend.MaxOperations)
	}
	return nil
}

// Written returns the keys of txn's puts, in order, and then those of its deletes.
func Written(txn backend.Txn) []string {
	keys := make([]string, 0, len(txn.Puts)+len(txn.Deletes))
	for _, put := range txn.Puts {
		keys = append(keys, put.Key)
	}
	return append(keys, txn.Deletes...)
}
