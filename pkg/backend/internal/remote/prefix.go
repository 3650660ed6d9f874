package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
)

// maxPrefix leaves room for the prefix on every key of the largest commit.
const maxPrefix = 128

// CheckOpen makes the checks with which opening any remote store begins, and returns the [Root] of prefix.
func CheckOpen(ctx context.Context, product, prefix string, endpoints []string) (root string, err error) {
	root, err = Root(prefix)
	err = errors.Join(err, ctx.Err())
	if err != nil {
		return "", err
	}
	if len(endpoints) == 0 {
		return "", fmt.Errorf("no %s endpoint was given", product)
	}
	return root, nil
}

// Root returns what every stored key starts with under prefix, which defaults to "lockd".
// It ends in a segment that no prefix can contain, so that "a" cannot reach the keys of "a/b".
func Root(prefix string) (string, error) {
	prefix = cmp.Or(prefix, "lockd")
	plainPath := regexp.MustCompile(`^[\w-][\w./-]*$`)
	if len(prefix) > maxPrefix || !plainPath.MatchString(prefix) || path.Clean(prefix) != prefix {
		return "", fmt.Errorf("the key prefix %q is not a plain path of up to 128 letters, digits, "+
			"'-', '_' and '.', such as team/lockd", prefix)
	}
	return prefix + "/@/", nil
}
