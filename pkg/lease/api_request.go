package lease

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/glob"
)

// The longest texts that a request may carry, in bytes.
const (
	MaxWho       = 256
	MaxOperation = 64
	MaxReason    = 1024
	MaxURL       = 1024

	maxNote = 1024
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

// Owner is who a lease is for.
type Owner struct {
	// Secret makes an acquire safe to repeat. If it is empty the manager picks one.
	Secret string
	// Process, if set, is watched in place of a heartbeat.
	Process Process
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
	// KeptLock is set if the run held its backend's own lock throughout, so an expiry of the lease did it no harm.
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

// FreezeRequest asks for a [Freeze].
type FreezeRequest struct {
	Pattern string   `json:"pattern"`
	For     Duration `json:"for"`
	Who     string   `json:"who,omitempty"`
	Reason  string   `json:"reason"`
	// Identity is as in [Request].
	Identity string `json:"-"`
}

// ThawRequest asks to end the [Freeze] that has exactly this pattern.
type ThawRequest struct {
	Pattern string `json:"pattern"`
	Who     string `json:"who,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Identity is as in [Request].
	Identity string `json:"-"`
}

// terms is a valid request with the policy applied. A grant adds the ID, the token and the times.
type terms struct {
	holder
	wait                     time.Duration
	softTimeout, hardTimeout time.Duration
}

// terms checks a request against the policy. The lease gets the given witness unless there is a process to watch.
// roundTTL is the store's.
func (r Request) terms(
	p Policy, process Process, witness Witness, roundTTL func(time.Duration) time.Duration,
) (terms, error) {
	if min(r.TTL, r.Wait, r.SoftTimeout, r.Timeout) < 0 {
		return terms{}, invalid("a duration is negative")
	}
	if process != "" {
		witness = WitnessProcess
	}
	t := terms{wait: time.Duration(r.Wait)}
	t.Process = process
	t.Lease = Lease{
		Shared:    r.Shared || (p.SharePlans.Value && r.Operation == OperationPlan),
		Witness:   witness,
		Who:       r.Who,
		Operation: r.Operation,
		Reason:    r.Reason,
		URL:       r.URL,
		Identity:  r.Identity,
	}
	ttl, ttlErr := underCeiling("ttl", time.Duration(r.TTL), p.TTL)
	t.TTL = Duration(roundTTL(ttl))
	if witness == WitnessNone {
		t.TTL = p.UnwatchedTTL.Value
	}
	var timeoutErr error
	t.softTimeout, t.hardTimeout, timeoutErr = p.Timeouts(time.Duration(r.SoftTimeout), time.Duration(r.Timeout))
	return t, cmp.Or(checkDuration("ttl", ttl, MaxTTL), ttlErr, timeoutErr, t.check())
}

func (r HoldRequest) terms() (terms, error) {
	t := terms{wait: time.Duration(r.Wait)}
	t.Lease = Lease{
		Hold:      true,
		Witness:   WitnessNone,
		TTL:       r.For,
		Who:       r.Who,
		Operation: "hold",
		Reason:    r.Reason,
		Identity:  r.Identity,
	}
	if r.For <= 0 {
		return t, invalid(`a hold needs a duration, such as "for": "2h"`)
	}
	return t, cmp.Or(checkDuration("for", time.Duration(r.For), maxHold), t.check())
}

func (t terms) check() error {
	return errors.Join(
		checkDuration("wait", t.wait, MaxWait),
		checkLength("who", t.Who, MaxWho),
		checkLength("operation", t.Operation, MaxOperation),
		checkLength("reason", t.Reason, MaxReason),
		checkLength("url", t.URL, MaxURL),
	)
}

func (o Outcome) check() error {
	switch o.End {
	case "", EndReleased, EndCrashed, EndTimedOut:
		return errors.Join(
			checkLength("operation", o.Operation, MaxOperation),
			checkLength("detail", o.Detail, MaxReason),
		)
	}
	return invalid("a holder can report the end %q, %q or %q, not %.40q", EndReleased, EndCrashed, EndTimedOut, o.End)
}

func (i Intervention) check() error { return checkWhoAndReason(i.Who, i.Reason) }

func (i Intervention) author() string { return authorOf(i.Who, i.Identity) }

// detail describes the intervention for [Ended.Detail].
func (i Intervention) detail() string {
	text := "by " + i.author()
	if i.Reason != "" {
		text += ": " + i.Reason
	}
	return text
}

func authorOf(who, identity string) string {
	if who != "" && identity != "" {
		return who + " as " + identity
	}
	return cmp.Or(who, identity, "someone")
}

// check returns the pattern in the form in which it is stored.
func (r FreezeRequest) check() (pattern string, err error) {
	pattern, err = parsePattern(r.Pattern)
	switch {
	case err != nil:
		return "", err
	case r.For <= 0:
		return "", invalid(`a freeze needs a duration, such as "for": "2h"`)
	case strings.TrimSpace(r.Reason) == "":
		return "", invalid("a freeze needs a reason, for those whom it keeps out")
	}
	return pattern, errors.Join(checkDuration("for", time.Duration(r.For), maxHold), checkWhoAndReason(r.Who, r.Reason))
}

// check returns the pattern in the form in which it is stored.
func (r ThawRequest) check() (pattern string, err error) {
	pattern, err = parsePattern(r.Pattern)
	return pattern, errors.Join(err, checkWhoAndReason(r.Who, r.Reason))
}

func parsePattern(text string) (string, error) {
	err := CheckName(text)
	if err != nil {
		return "", invalid("this pattern can match no name: %v", err)
	}
	if strings.TrimSpace(text) != text {
		return "", invalid("the pattern %q has a space at one end", text)
	}
	pattern, err := glob.Parse(text)
	if err != nil {
		return "", invalid("%v", err)
	}
	return pattern, nil
}

func checkWhoAndReason(who, reason string) error {
	return errors.Join(checkLength("who", who, MaxWho), checkLength("reason", reason, MaxReason))
}

func checkDuration(field string, d, limit time.Duration) error {
	if d > limit {
		return invalid("%s is %v; the limit is %v", field, d, limit)
	}
	return nil
}

func checkLength(field, text string, limit int) error {
	if len(text) > limit {
		return invalid("%s is %d bytes long; the limit is %d", field, len(text), limit)
	}
	return nil
}
