package run

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/pkg/lease"
)

// Spec is a run as its user asked for it.
type Spec struct {
	Daemon
	// Name is empty if the command's backend is to give it.
	Name string
	Argv []string
	// Started is when the timeouts start to count.
	Started time.Time

	TTL, Wait                   time.Duration
	Shared                      bool
	Who, Operation, Reason, URL string

	// Zero sets no limit.
	SoftTimeout, Timeout   time.Duration
	SoftDeadline, Deadline time.Time
	// Grace is nil if it was not given.
	Grace *time.Duration

	// Strict refuses a command whose lock lockd cannot look after.
	Strict bool
	// AllowOtherModule lets a root module write a state that seems to be another's.
	AllowOtherModule bool

	// Flags are those of the command line that the run hands down to its shims.
	Flags []string
	// Shim is set for a run that a script has started in a tool's place.
	Shim *ShimCall
}

func (s Spec) ttl() time.Duration {
	return cmp.Or(s.TTL, time.Duration(lease.DefaultPolicy().TTL.Value))
}

// timeouts returns the limits that a run has under a policy, counted from its start.
func (s Spec) timeouts(p lease.Policy) (soft, hard time.Duration, err error) {
	soft, hard, err = s.untilDeadline(p)
	if err != nil || s.SoftDeadline.IsZero() {
		return soft, hard, err
	}
	left, err := s.timeLeft("soft deadline", s.SoftDeadline)
	byDefault := s.SoftTimeout == 0 && p.SoftTimeout.Value == 0
	if soft == 0 || left < soft || (byDefault && left < hard) {
		soft = left
	}
	return soft, hard, err
}

// untilDeadline returns the policy's timeouts, shortened to end by the hard deadline if there is one.
func (s Spec) untilDeadline(p lease.Policy) (soft, hard time.Duration, err error) {
	soft, hard, err = p.Timeouts(s.SoftTimeout, s.Timeout)
	if err != nil || s.Deadline.IsZero() {
		return soft, hard, err
	}
	left, err := s.timeLeft("deadline", s.Deadline)
	if err != nil || (hard > 0 && hard <= left) {
		return soft, hard, err
	}
	soft, hard, err = p.Timeouts(s.SoftTimeout, left)
	if err != nil {
		err = fmt.Errorf("LOCKD_DEADLINE is the hard limit here: %w", err)
	}
	return soft, hard, err
}

func (s Spec) timeLeft(what string, deadline time.Time) (time.Duration, error) {
	left := deadline.Sub(s.Started).Truncate(time.Millisecond)
	if left <= 0 {
		return 0, notStarted(supervise.ExitNotGranted, "the %s passed %s ago", what, describe.Span(-left))
	}
	return left, nil
}
