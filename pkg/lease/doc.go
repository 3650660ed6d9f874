// Package lease decides who holds a name and until when, on any [backend.Store].
//
// A name has one exclusive lease or several shared ones, and each grant carries a larger token than the last.
// Expiry does not stop a paused holder: only a write that goes through [Manager.Fence], or that checks the
// token, is safe from it.
//
// A lease that is renewed, by a heartbeat or for a watched process, expires by the store's clock. Holds, unwatched
// locks and timeouts end at stored times, so managers that share a store need clocks that agree to well within
// those durations.
//
// # Map of the source
//
// Each name has one record in the store. Every change reads that record, applies a rule to it, and commits it on
// condition that it has not changed meanwhile. Each part below is one type in the file of its name, and calls only
// parts that are listed after it. [Open] wires them together.
//
//	manager*.go       Manager checks a call's arguments and passes it to one part
//	queries.go        status, lists and history
//	watcher.go        follows the store's changes, and says which names need attention
//	monitor*.go       renews, interrupts and kills watched processes
//	terraform.go      Terraform's LOCK and UNLOCK
//	fence.go          accepts or refuses writes of state
//	interventions.go  revoke, unhold, cancel and acknowledge
//	queue.go          acquire, waiting, release and hand-over
//	renewer.go        renewals and notes
//	committer.go      read, apply a rule, commit conditionally, retry
//	subscribers.go    wakes the calls that wait for a name to change
//	reporter.go       logs what was committed
//	indexer.go        builds the indexes of history
//	history.go        ended leases
//	reader.go         reads a record and its pulses into a snapshot
//	cache.go          recently seen records
//	freezes.go        the stored list of freezes
//	rules_*.go        the record and its transitions, with no store and no clock
//	store.go          timeouts, the store's format, and encoding
//
// The one call in the other direction is a callback, with which the committer tells the monitor of new holders.
// The files api_*.go hold the exported types; backup.go and restore.go work on a store with no manager. The packages
// under internal/ hold what needs none of the exported types, such as the layout of keys and the sweeper.
//
// A pulse is a key with a TTL, which the store deletes unless it is renewed. The repository's
// docs/internals/acquire.md follows one acquire from the HTTP route to the disk.
package lease
