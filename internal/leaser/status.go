package leaser

import "github.com/lockd/lockd/pkg/lease"

// Status is the state of the lease and the lock at one moment.
type Status struct {
	// LockStatus is that of the backend's lock, and zero if there is none.
	LockStatus
	// Stop is set once the daemon has asked the run to stop.
	Stop *lease.Stop
	// LeaseLost is why the lease is gone, if the run cannot go on without it.
	LeaseLost error
}

// TimedOut reports whether the lease is gone because its hard timeout has come.
func (s Status) TimedOut() bool { return endOf(s.LeaseLost) == lease.EndTimedOut }

// WasReleased reports whether the lease is gone in a way that the run's own release may have caused.
func (s Status) WasReleased() bool {
	end := endOf(s.LeaseLost)
	return end != "" && end != lease.EndExpired && end != lease.EndRevoked
}

// Status does not block.
func (l *Leaser) Status() (s Status) {
	if l.session != nil {
		s.LockStatus = l.session.Status()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.LeaseLost = l.lost
	if l.lease != nil {
		s.Stop = l.lease.Current().Stop
	}
	return s
}
