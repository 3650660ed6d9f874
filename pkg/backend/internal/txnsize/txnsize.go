// Package txnsize measures a commit as backend.MaxBytes counts it, for Txn.Validate and for the batcher.
package txnsize

import "time"

// These are the shapes of backend.Condition and backend.Put. Package backend imports this one, so they cannot be named.
type (
	condition[Revision any] = struct {
		Key      string
		Revision Revision
	}
	put = struct {
		Key   string
		Value []byte
		TTL   time.Duration
	}
)

// Of returns the bytes of all the keys and values of a commit.
func Of[C ~condition[R], P ~put, R any](conditions []C, puts []P, deletes []string) int {
	size := 0
	for _, c := range conditions {
		size += len(condition[R](c).Key)
	}
	for _, p := range puts {
		size += len(put(p).Key) + len(put(p).Value)
	}
	for _, key := range deletes {
		size += len(key)
	}
	return size
}
