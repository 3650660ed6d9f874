package lease

import (
	"cmp"
	"errors"
	"time"
)

// The longest texts that a request may carry, in bytes.
const (
	MaxWho       = 256
	MaxOperation = 64
	MaxReason    = 1024
	MaxURL       = 1024
)

const (
	// MaxWait is the longest that one call may wait.
	MaxWait = 24 * time.Hour
	maxHold = 366 * 24 * time.Hour
)

// Request asks for a lease. Its zero value asks for an exclusive one, at once, on the policy's terms.
type Request struct {
	TTL Duration `json:"ttl,omitzero"`
	// Wait is how long to queue if the name is held.
	Wait   Duration `json:"wait,omitzero"`
	Shared bool     `json:"shared,omitempty"`
	// SoftTimeout and Timeout count from the grant; see [Policy.Timeouts].
	SoftTimeout Duration `json:"soft_timeout,omitzero"`
	Timeout     Duration `json:"timeout,omitzero"`

	Who       string `json:"who,omitempty"`
	Operation string `json:"operation,omitempty"`
	Reason    string `json:"reason,omitempty"`
	URL       string `json:"url,omitempty"`
	// Identity is set by whoever authenticated the request, and never read from its body.
	Identity string `json:"-"`
}

// HoldRequest asks for a lease that keeps runs out for a set time.
type HoldRequest struct {
	For    Duration `json:"for"`
	Wait   Duration `json:"wait,omitzero"`
	Who    string   `json:"who,omitempty"`
	Reason string   `json:"reason,omitempty"`
	// Identity is as in [Request].
	Identity string `json:"-"`
}

// Outcome is what a holder says of its run as it releases. The zero value is a clean end.
type Outcome struct {
	// End is [EndReleased], [EndCrashed] or [EndTimedOut].
	End      End `json:"end,omitempty"`
	ExitCode int `json:"exit_code,omitempty"`
	// Operation is what the run turned out to do, where that could not be told at its start.
	Operation string `json:"operation,omitempty"`
	// Detail says what went wrong, for history and for the next holder, in up to [MaxReason] bytes.
	Detail string `json:"detail,omitempty"`
	// Applied says whether the run's last apply ended cleanly. If it is nil, the operation and exit code decide.
	Applied *bool `json:"applied,omitempty"`
	// KeptLock is set if the run held its backend's own lock throughout, so that an expiry of the lease cost it nothing.
	KeptLock bool `json:"kept_lock,omitempty"`
}

// Intervention is a person's action on leases that others hold.
type Intervention struct {
	// ID picks one lease. If empty, all of the name's are meant.
	ID     string `json:"id,omitempty"`
	Who    string `json:"who,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Identity is as in [Request].
	Identity string `json:"-"`
}

// terms is a request as the policy and the store allow it: a lease that lacks only what a grant gives it.
type terms struct {
	holder
	wait, soft, hard time.Duration
}

func (r Request) terms(p Policy, witness Witness, round func(time.Duration) time.Duration) (terms, error) {
	t := terms{wait: time.Duration(r.Wait)}
	t.Lease = Lease{
		Shared:  r.Shared || (p.SharePlans.Value && r.Operation == OperationPlan),
		Witness: witness, Who: r.Who, Operation: r.Operation, Reason: r.Reason, URL: r.URL, Identity: r.Identity,
	}
	if min(r.TTL, r.Wait, r.SoftTimeout, r.Timeout) < 0 {
		return t, invalid("a duration is negative")
	}
	ttl, ttlErr := underCeiling("ttl", time.Duration(r.TTL), p.TTL)
	t.TTL = Duration(round(ttl))
	if witness == WitnessNone {
		t.TTL = p.UnwatchedTTL.Value
	}
	var timeoutErr error
	t.soft, t.hard, timeoutErr = p.Timeouts(time.Duration(r.SoftTimeout), time.Duration(r.Timeout))
	return t, cmp.Or(atMost("ttl", ttl, MaxTTL), ttlErr, timeoutErr, t.check())
}

func (r HoldRequest) terms() (terms, error) {
	t := terms{wait: time.Duration(r.Wait)}
	t.Lease = Lease{Hold: true, Witness: WitnessNone, TTL: r.For, Who: r.Who, Operation: "hold", Reason: r.Reason, Identity: r.Identity}
	if r.For <= 0 {
		return t, invalid(`a hold needs a duration, such as "for": "2h"`)
	}
	return t, cmp.Or(atMost("for", time.Duration(r.For), maxHold), t.check())
}

func (t terms) check() error {
	return errors.Join(atMost("wait", t.wait, MaxWait), fits("who", t.Who, MaxWho),
		fits("operation", t.Operation, MaxOperation), fits("reason", t.Reason, MaxReason), fits("url", t.URL, MaxURL))
}

func (o Outcome) check() error {
	switch o.End {
	case "", EndReleased, EndCrashed, EndTimedOut:
		return errors.Join(fits("operation", o.Operation, MaxOperation), fits("detail", o.Detail, MaxReason))
	}
	return invalid("a holder can report the end %q, %q or %q, not %.40q", EndReleased, EndCrashed, EndTimedOut, o.End)
}

func (i Intervention) check() error {
	return errors.Join(fits("who", i.Who, MaxWho), fits("reason", i.Reason, MaxReason))
}

func (i Intervention) author() string { return authorOf(i.Who, i.Identity) }

func authorOf(who, identity string) string {
	if who != "" && identity != "" {
		return who + " as " + identity
	}
	return cmp.Or(who, identity, "someone")
}

// detail words the intervention for history.
func (i Intervention) detail() string {
	text := "by " + i.author()
	if i.Reason != "" {
		text += ": " + i.Reason
	}
	return text
}

func atMost(field string, d, limit time.Duration) error {
	if d > limit {
		return invalid("%s is %v; the limit is %v", field, d, limit)
	}
	return nil
}

func fits(field, text string, limit int) error {
	if len(text) > limit {
		return invalid("%s is %d bytes long; the limit is %d", field, len(text), limit)
	}
	return nil
}
