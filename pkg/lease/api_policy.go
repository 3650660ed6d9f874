package lease

import "time"

// MaxTTL is the longest TTL of a lease that is renewed. Consul's sessions allow no more.
const MaxTTL = 24 * time.Hour

// Policy holds the rules that an administrator has set for one name. Start from [DefaultPolicy].
type Policy struct {
	// TTL is how long a lease outlasts its last sign of life.
	TTL Setting[Duration] `json:"ttl"`
	// SoftTimeout is when a run is asked to stop. Zero means never, or shortly before Timeout if that is set.
	SoftTimeout Setting[Duration] `json:"soft_timeout"`
	// Timeout is when a run is killed and its lease no longer renewed. Zero means never.
	Timeout Setting[Duration] `json:"timeout"`
	// UnwatchedTTL is how long a Terraform lock with [WitnessNone] outlasts its last request.
	UnwatchedTTL Setting[Duration]    `json:"unwatched_ttl"`
	OnCrash      Setting[CrashAction] `json:"on_crash"`
	OnLoss       Setting[LossAction]  `json:"on_loss"`
	// SharePlans makes every plan take a shared lease.
	SharePlans Setting[bool] `json:"share_plans"`
	// KeepVersions is how many versions of the state are kept, beside refused ones.
	KeepVersions Setting[int] `json:"keep_versions"`
}

// Setting is one value of a [Policy].
type Setting[T comparable] struct {
	Value T `json:"value"`
	// Source is the "file:line" that set Value, or empty for a built-in default.
	// A duration that has a source is also the most that a request may ask for.
	Source string `json:"source,omitempty"`
}

// CrashAction says what follows when an apply dies.
type CrashAction string

// The values of [Policy.OnCrash].
const (
	CrashRelease CrashAction = "release" // the next run goes ahead
	CrashReview  CrashAction = "review"  // the name is put on hold until a person releases it
)

// LossAction says how a run is stopped when it cannot renew its lease.
type LossAction string

// The values of [Policy.OnLoss].
const (
	LossInterrupt LossAction = "interrupt" // gently, so it may overlap its successor
	LossKill      LossAction = "kill"      // at once, before the lease can pass on
)

// DefaultPolicy returns the rules for a name that no configuration mentions.
func DefaultPolicy() Policy {
	var p Policy
	p.TTL.Value = Duration(2 * time.Minute)
	p.UnwatchedTTL.Value = Duration(6 * time.Hour)
	p.OnCrash.Value = CrashRelease
	p.OnLoss.Value = LossInterrupt
	p.KeepVersions.Value = 100
	return p
}

// Timeouts returns the limits of a run that asks for soft and hard, where zero means "as the policy says".
// With only a hard limit, the soft one leaves a quarter of the time for stopping, and at most 30 minutes.
// It refuses a limit above its ceiling, and a soft limit that does not come before the hard one.
func (p Policy) Timeouts(soft, hard time.Duration) (time.Duration, time.Duration, error) {
	askedSoft := soft
	soft, err := underCeiling("soft timeout", soft, p.SoftTimeout)
	if err != nil {
		return 0, 0, err
	}
	hard, err = underCeiling("timeout", hard, p.Timeout)
	if err != nil || hard == 0 || (soft > 0 && soft < hard) {
		return soft, hard, err
	}
	fitting := hard - min(hard/4, 30*time.Minute)
	if askedSoft > 0 {
		limit := hard.String()
		if hard == time.Duration(p.Timeout.Value) {
			limit += " (set at " + p.Timeout.Source + ")"
		}
		return 0, 0, invalid("the soft timeout of %v is not before the hard one of %s, so the run would be killed "+
			"with no time to save its state; try a soft timeout of %v", soft, limit, fitting)
	}
	return fitting, hard, nil
}

// underCeiling returns the duration asked for, or the setting's value if none was. It refuses more than the
// setting allows.
func underCeiling(what string, asked time.Duration, s Setting[Duration]) (time.Duration, error) {
	limit := time.Duration(s.Value)
	switch {
	case asked == 0:
		return limit, nil
	case s.Source != "" && limit > 0 && asked > limit:
		return 0, invalid("a %s of %v is above the ceiling of %v set at %s", what, asked, limit, s.Source)
	}
	return asked, nil
}
