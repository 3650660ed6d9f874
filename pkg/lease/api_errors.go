package lease

import (
	"cmp"
	"errors"
	"fmt"
)

var (
	// ErrCrowded means that a name's queue, or its set of shared holders, is at its limit.
	ErrCrowded = errors.New("too many are waiting for this name or sharing it")
	// ErrShutdown is the cause with which a daemon that is stopping cancels the contexts of waiting calls.
	// Those calls keep their places in the queue for a few seconds, so that their callers can retry.
	ErrShutdown = errors.New("the daemon is shutting down")
)

// InvalidError reports a request that breaks a rule, and so cannot succeed as it is.
type InvalidError struct{ Reason string }

func (e *InvalidError) Error() string { return e.Reason }

func invalid(format string, args ...any) error {
	return &InvalidError{Reason: fmt.Sprintf(format, args...)}
}

// HeldError reports the leases that stand in a request's way.
type HeldError struct {
	Name    string  `json:"name"`
	Holders []Lease `json:"holders"`
	// Queued counts the waiters ahead of the request.
	Queued int `json:"queued"`
	// Reason is set if there is more to the refusal than that the name is taken.
	Reason string `json:"reason,omitempty"`
	// Freeze is set if that is what refused the request.
	Freeze *Freeze `json:"freeze,omitempty"`
}

func (e *HeldError) Error() string {
	switch {
	case e.Reason != "":
		return e.Name + ": " + e.Reason
	case len(e.Holders) == 0:
		return e.Name + " is passing to a waiter that came first"
	}
	return e.Name + " is held by " + cmp.Or(e.Holders[0].Who, "lease "+e.Holders[0].ID)
}

// GoneError reports that a secret holds no lease, or none that can be renewed.
type GoneError struct {
	Name string `json:"name"`
	// Lease is nil if the secret never held a lease on the name, or if that lease ended long ago.
	Lease *Ended `json:"lease,omitempty"`
}

func (e *GoneError) Error() string {
	if e.Lease == nil {
		return "no lease on " + e.Name + " has this secret: it was never granted, or it ended long ago"
	}
	text := fmt.Sprintf("the lease on %s has ended: %s", e.Name, e.Lease.End)
	if e.Lease.Detail != "" {
		text += " (" + e.Lease.Detail + ")"
	}
	return text
}
