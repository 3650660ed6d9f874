// Package bulk picks out the commits that a nearly full store refuses, to keep its last room for locks.
package bulk

import (
	"slices"

	"github.com/lockd/lockd/pkg/backend"
)

// threshold is the size from which a value counts as bulk in any commit.
const threshold = 4 << 10

// Bytes returns the size of the values that txn adds, counting only large ones unless txn.Bulk is set. It
// counts nothing for a commit that deletes something, nor for a put whose key the commit has a condition on.
func Bytes(txn backend.Txn) (total int) {
	if len(txn.Deletes) > 0 {
		return 0
	}
	for _, put := range txn.Puts {
		replaces := slices.ContainsFunc(txn.If, func(c backend.Condition) bool { return c.Key == put.Key })
		if (txn.Bulk || len(put.Value) >= threshold) && !replaces {
			total += len(put.Value)
		}
	}
	return total
}
