package marker

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// infoText is what plain Terraform shows when the marker keeps it out.
func infoText(h leaser.Holder, now time.Time) string {
	who := describe.Holder(lease.Lease{
		ID: h.ID, Who: clip(h.Who), Operation: clip(h.Operation), Reason: clip(h.Reason), URL: clipURL(h.URL),
	})
	lapses := now.Add(h.TTL + cell.Resolution).UTC().Format(time.DateTime)
	return fmt.Sprintf("lockd run holds this lock for %s, and renews it every %s while that run is alive. "+
		"If it has died, the lock lapses at %s UTC: from then on, `lockd run --` before this command clears it, "+
		"and so does `lockd reap`. Do not force-unlock it.", who, describe.Span(h.TTL/2), lapses)
}

// liveness says whether a marker's run is alive, and when the marker lapses.
func liveness(r snapshot, left time.Duration) string {
	if !r.timed() {
		return fmt.Sprintf("the service tells no time for it, so only a run that waits can see whether it is alive; "+
			"the lock frees itself after %s of waiting unless it is renewed", describe.Span(left))
	}
	silent := r.Now.Sub(r.written())
	switch {
	case left <= 0:
		return fmt.Sprintf("not renewed for %s, and its TTL is %s", describe.Span(silent), describe.Span(r.ttl()))
	case silent > r.ttl()/10*6+cell.Resolution:
		return fmt.Sprintf("silent for %s and maybe dead; the lock frees itself in %s unless it shows it is alive",
			describe.Span(silent), describe.Span(left))
	}
	return fmt.Sprintf("alive %s ago; the lock frees itself when it ends, or in %s if it has died",
		describe.Span(silent), describe.Span(left))
}

// whyUnknown says why lockd cannot judge a lock that has no heartbeat.
func whyUnknown(k kind) string {
	switch k {
	case unreadable:
		return "it is not a lock that lockd can read"
	case newerFormat:
		return "a newer lockd wrote it"
	case format1:
		return "an older lockd wrote it, under a lease for which only the daemon that granted it can answer"
	}
	return "lockd did not write it"
}

func heldBy(address string, r snapshot) string {
	since := r.info.Created.UTC().Format(time.DateTime)
	return fmt.Sprintf("%s is held by %s since %s UTC", text.Printable(address), describe.Holder(r.run("")), since)
}

func busyFresh(address string, r snapshot, left time.Duration) *leaser.Busy {
	retry := left
	if r.timed() {
		retry -= cell.Resolution // that much of it may have passed already
	}
	message := fmt.Sprintf("%s: %s. Do not force-unlock it", heldBy(address, r), liveness(r, left))
	return &leaser.Busy{Holder: r.info.ID, Message: message, RetryIn: max(retry, minRetry)}
}

func busyShared(address string, r snapshot, other lease.Lease) *leaser.Busy {
	message := fmt.Sprintf("%s admits one run at a time, even under shared leases, and is held by %s: %s",
		text.Printable(address), describe.Holder(other), describe.Life(other, time.Now()))
	return &leaser.Busy{Holder: r.info.ID, Message: message}
}

func busyUnknown(address string, r snapshot, why string) *leaser.Busy {
	if r.kind == unreadable {
		return &leaser.Busy{Holder: "unreadable", Message: text.Printable(address) + " is not a lock that lockd can " +
			"read, so it never removes it. If you are sure that no run holds it, delete that object"}
	}
	id := text.Printable(text.ShellWord(clip(cmp.Or(r.UnlockID, r.info.ID))))
	message := fmt.Sprintf("%s; %s, so lockd cannot tell whether its holder is alive, and never removes it. "+
		"If you are sure that it is dead: terraform force-unlock %s",
		heldBy(address, r), why, id)
	return &leaser.Busy{Holder: r.info.ID, Message: message}
}

func busyChanging(address string) *leaser.Busy {
	return &leaser.Busy{Holder: "changing", Message: text.Printable(address) + " keeps changing hands"}
}

func errOwnRun(address string) error {
	return fmt.Errorf("%s belongs to another command of this same run, which is still going or was killed with it; "+
		"run one at a time, or let this run end and the next will clear it", address)
}

// errLost says what the run found in place of its marker.
func errLost(address string, r snapshot, id string) error {
	switch {
	case r.kind == free:
		return fmt.Errorf("%w: %s was removed during this run, so others were not kept out", leaser.ErrLost, address)
	case r.isOwn(id):
		return fmt.Errorf("%w: a write to %s arrived so late that another run may have come and gone before it",
			leaser.ErrLost, address)
	}
	return fmt.Errorf("%w: %s has passed to %s", leaser.ErrLost, address, describe.Holder(r.run("")))
}
