// Package describe puts leases into words for people, the same way in the API, in Terraform's errors and in the CLI.
// Whatever it returns is one line, safe to print.
package describe

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// Span shows a duration to the second, or to the minute once it is hours long, without trailing zeros.
func Span(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%d days", d.Round(24*time.Hour)/(24*time.Hour))
	case d >= time.Hour:
		d = d.Round(time.Minute)
	case d >= 10*time.Second:
		d = d.Round(time.Second)
	default:
		d = d.Round(100 * time.Millisecond)
	}
	s := d.String()
	for _, zero := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(s, zero) {
			s = s[:len(s)-2]
		}
	}
	return s
}

// Author joins the name that someone claims with the one that they authenticated under. Either may be empty.
func Author(who, identity string) string {
	if who != "" && identity != "" {
		return who + " as " + identity
	}
	return who + identity
}

// Holder says who has a lease, and for what.
func Holder(l lease.Lease) string {
	var about []string
	for _, part := range []string{l.Operation, l.Reason, l.URL} {
		if part != "" {
			about = append(about, part)
		}
	}
	who := cmp.Or(Author(l.Who, l.Identity), "lease "+l.ID)
	if len(about) > 0 {
		who += " (" + strings.Join(about, ", ") + ")"
	}
	return text.Printable(who)
}

// Life says whether a lease's holder is alive, and when the lease frees itself.
func Life(l lease.Lease, now time.Time) string {
	left := Span(l.ExpiresAt.Sub(now))
	silent := now.Sub(l.RenewedAt)
	var life string
	switch {
	case l.Hold:
		return "a hold that ends in " + left
	case l.Witness == lease.WitnessNone:
		return fmt.Sprintf("lockd cannot tell whether it is alive; last heard %s ago; the lock frees itself in %s",
			Span(silent), left)
	case l.Paused:
		life = "its process is paused; it keeps the lock until it is resumed and ends, or is killed"
	case !l.UnheardSince.IsZero():
		life = fmt.Sprintf("not heard from since the daemon started %s ago; "+
			"the lock frees itself in %s unless it shows it is alive",
			Span(now.Sub(l.UnheardSince)), left)
	case silent > time.Duration(l.TTL)/10*6: // a renewal is due at half the TTL
		life = fmt.Sprintf("silent for %s and maybe dead; the lock frees itself in %s unless it shows it is alive",
			Span(silent), left)
	case l.Witness == lease.WitnessProcess:
		life = "its process is alive and watched; the lock frees itself as soon as it ends"
	default:
		life = fmt.Sprintf("alive %s ago; the lock frees itself when it ends, or in %s if it has died",
			Span(silent), left)
	}
	if l.Stop != nil {
		life += "; it has been asked to stop"
	}
	if !l.Deadline.IsZero() {
		life += "; it times out in " + Span(l.Deadline.Sub(now))
	}
	return life
}

// Holders says who has a name, whether they are alive, and when that ends.
func Holders(name string, holders []lease.Lease, now time.Time) string {
	name = text.Printable(name)
	switch len(holders) {
	case 0:
		return name + " is passing to a waiter that came first"
	case 1:
		return fmt.Sprintf("%s is held by %s: %s", name, Holder(holders[0]), Life(holders[0], now))
	}
	return fmt.Sprintf("%s is shared by %d leases, the oldest held by %s: %s",
		name, len(holders), Holder(holders[0]), Life(holders[0], now))
}

// Refusal explains a refusal and says what to do. howToWait, if not empty, tells the caller how to queue.
func Refusal(e *lease.HeldError, howToWait string, now time.Time) string {
	if e.Freeze != nil {
		return Frozen(e.Name, *e.Freeze, now) + "."
	}
	var sentences []string
	if e.Reason != "" {
		sentences = append(sentences, e.Reason)
	}
	if e.Reason == "" || len(e.Holders) > 0 {
		sentences = append(sentences, Holders(e.Name, e.Holders, now))
	}
	if e.Queued > 0 {
		sentences = append(sentences, fmt.Sprintf("%d more in the queue", e.Queued))
	}
	if howToWait != "" && e.Reason == "" {
		sentences = append(sentences, "To queue for it, "+howToWait)
	}
	if len(e.Holders) > 0 {
		sentences = append(sentences, remedy(e.Holders[0]))
	}
	return text.Printable(strings.Join(sentences, ". ") + ".")
}

func remedy(l lease.Lease) string {
	name := text.ShellWord(l.Name)
	switch {
	case l.Hold:
		return "To end the hold: lockd release " + name
	case l.Witness == lease.WitnessNone:
		return "If you are sure that it is dead: lockd release --force " + name
	}
	return "To ask it to stop: lockd cancel " + name
}

// Previous warns of a run that may have left infrastructure which the state does not list.
func Previous(e lease.Ended, now time.Time) string {
	detail := ""
	if e.Detail != "" {
		detail = " (" + e.Detail + ")"
	}
	return text.Printable(fmt.Sprintf("the last %s on %s did not finish: the lease of %s ended as %s %s ago%s. "+
		"Infrastructure may exist that the state does not list, so read the plan with care",
		cmp.Or(e.Operation, "run"), e.Name, Holder(e.Lease), e.End, Span(now.Sub(e.EndedAt)), detail))
}

// Refused points to a refused write, which may list infrastructure that the state does not.
func Refused(name string, version uint64) string {
	return text.Printable(fmt.Sprintf("a write to the state of %s was refused, and is kept as version %d. "+
		"To see which resources only it lists: lockd state diff %s %d", name, version, text.ShellWord(name), version))
}

// Frozen says who has frozen a name, why, when that ends, and how to end it sooner.
func Frozen(name string, f lease.Freeze, now time.Time) string {
	return text.Printable(fmt.Sprintf("%s is frozen by %s (%s) for another %s, until %s. Plans go on. "+
		"An admin can end the freeze sooner: lockd thaw %s",
		name, cmp.Or(Author(f.Who, f.Identity), "someone"), f.Reason, Span(f.Until.Sub(now)),
		f.Until.UTC().Format("2006-01-02 15:04:05 MST"), text.ShellWord(f.Pattern)))
}
