package lease

import (
	"time"

	"github.com/lockd/lockd/internal/parse"
)

// Lease is one grant of a name.
type Lease struct {
	Name string `json:"name"`
	// ID is public, and authorises nothing.
	ID string `json:"id"`
	// Token is the fencing number. It rises with every grant of the name, and may have gaps.
	Token     uint64   `json:"token"`
	Shared    bool     `json:"shared"`
	Witness   Witness  `json:"witness"`
	TTL       Duration `json:"ttl"`
	Who       string   `json:"who"`
	Operation string   `json:"operation"`
	Reason    string   `json:"reason"`
	URL       string   `json:"url"`
	// Identity is the name under which the holder authenticated. Who is only what the holder claims.
	Identity string `json:"identity,omitempty"`
	// Note is what the holder wants its successors to know, such as what to clean up if it dies.
	Note string `json:"note,omitempty"`

	AcquiredAt time.Time `json:"acquired_at"`
	RenewedAt  time.Time `json:"renewed_at"`
	// ExpiresAt is the earliest expiry: an outage of the store extends it.
	ExpiresAt time.Time `json:"expires_at"`

	// UnheardSince is when the daemon started, if the holder has not renewed since. RenewedAt may then be too
	// early, because a store forgets the times of renewals when it restarts.
	UnheardSince time.Time `json:"unheard_since,omitzero"`
	// Paused is set while the daemon sees that the watched process is suspended.
	Paused bool `json:"paused,omitempty"`

	// Hold marks a lease that keeps runs out on a person's behalf.
	Hold bool `json:"hold,omitempty"`
	// SoftDeadline is when the holder will be asked to stop, and Deadline when renewals will be refused.
	SoftDeadline time.Time `json:"soft_deadline,omitzero"`
	Deadline     time.Time `json:"deadline,omitzero"`
	// Stop is set once the holder has been asked to stop.
	Stop *Stop `json:"stop,omitempty"`
	// Inner is the lock that a Terraform inside this run has taken, if any.
	Inner *InnerLock `json:"inner,omitempty"`
}

// Witness says how lockd can tell that the holder of a lease is alive.
type Witness string

// The values of [Witness].
const (
	WitnessProcess   Witness = "process"   // a daemon watches the holder's process
	WitnessHeartbeat Witness = "heartbeat" // the holder renews the lease itself
	WitnessNone      Witness = "none"      // nobody can tell, so the lease lasts until a stored time
)

// The operations that the rules tell apart. Any other text is allowed, and may have changed infrastructure.
const (
	OperationPlan    = "plan" // changes nothing, so its death needs no attention
	OperationApply   = "apply"
	OperationDestroy = "destroy"
)

// Stop is a request that a holder wind down. It keeps its lease meanwhile.
type Stop struct {
	// TimedOut is set if the request comes from the soft deadline, and not from a person.
	TimedOut bool   `json:"timed_out,omitempty"`
	Who      string `json:"who,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// InnerLock is Terraform's own lock, taken under a lease that its run already holds.
type InnerLock struct {
	ID        string `json:"id"`
	Operation string `json:"operation"`
	// Watched is set if the lock ends by itself when its process dies.
	Watched bool `json:"watched"`
}

// End is the way a lease ended.
type End string

// The endings.
const (
	EndReleased End = "released"
	EndCrashed  End = "crashed" // its process died holding it
	EndExpired  End = "expired"
	EndTimedOut End = "timed_out"
	EndRevoked  End = "revoked"
)

// Ended is a lease that is over.
type Ended struct {
	Lease
	End     End       `json:"end"`
	EndedAt time.Time `json:"ended_at"`
	// Detail says more where there is more to say, such as who revoked the lease.
	Detail   string `json:"detail,omitempty"`
	ExitCode int    `json:"exit_code,omitempty"`
	// Acknowledged is set once a person has dealt with an unclean ending.
	Acknowledged *Acknowledgement `json:"acknowledged,omitempty"`
}

// Unclean reports whether the run may have left infrastructure which the state does not list.
func (e Ended) Unclean() bool { return e.End != EndReleased && e.mayChange() }

// mayChange reports whether a run under the lease may change infrastructure.
func (l *Lease) mayChange() bool { return !l.Hold && !l.Shared && l.Operation != OperationPlan }

// Acknowledgement says that a person has looked at an unclean ending.
type Acknowledgement struct {
	Who string `json:"who"`
	// Identity is as in [Lease].
	Identity string    `json:"identity,omitempty"`
	Reason   string    `json:"reason"`
	At       time.Time `json:"at"`
}

// Grant is the answer to an acquire.
type Grant struct {
	Lease
	// Secret proves ownership.
	Secret string `json:"secret"`
	// Previous is the last run that may have left infrastructure which the state does not list.
	// It is shown until an apply ends cleanly, or a person acknowledges it.
	Previous *Ended `json:"previous,omitempty"`
	// RefusedVersion is the version under which the last refused write of state is kept.
	// It is shown until an apply that began after it ends cleanly.
	RefusedVersion uint64 `json:"refused_version,omitempty"`
}

// Waiter is a place in a name's queue.
type Waiter struct {
	// ID is [WaiterID] of the waiter's secret.
	ID        string `json:"id"`
	Shared    bool   `json:"shared"`
	Who       string `json:"who"`
	Operation string `json:"operation"`
	// Reason and URL are left out in a long queue.
	Reason string    `json:"reason,omitempty"`
	URL    string    `json:"url,omitempty"`
	Since  time.Time `json:"since"`
	// Frozen is set while a freeze keeps the waiter out, and others may pass it.
	Frozen bool `json:"frozen,omitempty"`
}

// Status is what is known of a name at one moment.
type Status struct {
	Name    string   `json:"name"`
	Holders []Lease  `json:"holders"`
	Waiters []Waiter `json:"waiters"`
	// Previous and RefusedVersion are as in [Grant].
	Previous       *Ended `json:"previous,omitempty"`
	RefusedVersion uint64 `json:"refused_version,omitempty"`
	// Freeze is the freeze of this name that ends last, if there is one.
	Freeze *Freeze `json:"freeze,omitempty"`
	// Revision rises with every change, except a renewal or a freeze.
	Revision uint64 `json:"revision"`
}

// Freeze keeps new applies off every name that its pattern matches, used or not, until a set time.
type Freeze struct {
	Pattern string `json:"pattern"`
	Who     string `json:"who"`
	// Identity is as in [Lease].
	Identity string    `json:"identity,omitempty"`
	Reason   string    `json:"reason"`
	Since    time.Time `json:"since"`
	Until    time.Time `json:"until"`
}

// Event is something that people may want to be notified of: an ending, the correction of an expiry, or a refused
// write. A release is no event, and neither is the expiry of a hold.
type Event struct {
	Name string
	At   time.Time
	// Ended is nil for a refused write. Corrected is set if it takes the place of an expiry.
	Ended     *Ended
	Corrected bool
	// Verdict and Version are those of a refused write.
	Verdict Verdict
	Version uint64
}

// Daemon describes a running lockd.
type Daemon struct {
	Version string `json:"version"`
	// StoreID is the same for all daemons that grant the same leases.
	StoreID          string `json:"store_id"`
	WatchesProcesses bool   `json:"watches_processes"`
}

// Affected is the answer to an [Intervention]: the leases that it acted on, as they were before.
type Affected struct {
	Leases []Lease `json:"leases"`
}

// Duration is a [time.Duration] that is written as text with a unit, such as "90s", and is never negative.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Beside Go's form it reads the likes of "3d", "5 min" and
// "1h 30m".
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := parse.Duration(string(text))
	if err != nil {
		return err
	}
	*d = Duration(parsed)
	return nil
}
