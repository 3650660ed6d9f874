package describe

import (
	"testing"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

func TestSpan(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 1234 * time.Millisecond: "1.2s", 10 * time.Second: "10s",
		2 * time.Minute: "2m", 130 * time.Second: "2m10s",
		time.Hour - time.Millisecond: "1h", 70 * time.Minute: "1h10m", 366 * 24 * time.Hour: "366 days",
	} {
		got := Span(d)
		if got != want {
			t.Errorf("Span(%v) = %q, want %q", d, got, want)
		}
	}
}

func TestRefusalSaysWhoWhetherAliveWhenAndWhatToDo(t *testing.T) {
	now := time.Now()
	heard := func(ago time.Duration) *lease.HeldError {
		return &lease.HeldError{Name: "a b", Queued: 2, Holders: []lease.Lease{{
			Name: "a b", Who: "ci@runner", Identity: "main", Operation: "apply", Witness: lease.WitnessHeartbeat,
			TTL: lease.Duration(2 * time.Minute), RenewedAt: now.Add(-ago), ExpiresAt: now.Add(2*time.Minute - ago),
		}}}
	}
	const who = "a b is held by ci@runner as main (apply): "
	const what = ". 2 more in the queue. To queue for it, wait. To ask it to stop: lockd cancel 'a b'."
	for ago, life := range map[time.Duration]string{
		4 * time.Second:  "alive 4s ago; the lock frees itself when it ends, or in 1m56s if it has died",
		90 * time.Second: "silent for 1m30s and maybe dead; the lock frees itself in 30s unless it shows it is alive",
	} {
		got := Refusal(heard(ago), "wait", now)
		if got != who+life+what {
			t.Errorf("got %q", got)
		}
	}
}
