package remote

import (
	"fmt"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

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
