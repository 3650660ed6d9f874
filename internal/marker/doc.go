// Package marker makes a backend's own lock a lease: the holder renews it, and once it has not been renewed for a
// TTL the next run takes it over. docs/internals/marker.md gives the format, and the reason for each rule.
//
// No two runs are ever both before their [leaser.LockStatus.SafeUntil], whatever is paused, lost or late, provided that
// the service's clock does not leap ahead and that nobody removes a live run's lock by hand. The backend does not
// fence writes: halting the tool in time is the caller's job.
//
// The files, in the order of a run:
//
//   - format.go has the marker's fields, and rules.go the rules as pure functions.
//   - take.go takes a lock, and judge.go decides whether another's may be taken over.
//   - session.go holds it, renew.go renews it, and release.go deletes it.
//   - note.go records an unclean ending beside it.
//
// multi.go is for a state with two cells, and tool.go for a command that locks for itself. check.go serves lockd
// doctor, and place.go, survey.go and entry.go serve lockd locks and lockd reap.
package marker
