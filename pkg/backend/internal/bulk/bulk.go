// Package bulk tells the commits that a store which is nearly full turns away, so that locks keep working.
package bulk

import (
	"slices"

	"github.com/lockd/lockd/pkg/backend"
)

const threshold = 4 << 10

// Bytes returns the size of the values that txn adds, if they are large or it is marked as bulk. A commit that
// deletes something adds none, and nor does a put that replaces what the commit has read.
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
