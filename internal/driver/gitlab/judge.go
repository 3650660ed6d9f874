package gitlab

import (
	"context"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// judge returns how the run that holds a lock has ended, or [*leaser.Busy] unless that run is surely dead.
func (l *lock) judge(ctx context.Context, h leaser.Holder, held heldLock) (lease.Ended, error) {
	id, isOurs := parseLockID(held.ID)
	if !isOurs {
		return lease.Ended{}, l.busy(held, "a run without lockd", cannotTell(held), 0)
	}
	if id.lease != "" && h.Daemon != nil {
		// If the daemon does not answer, the deadline can still decide.
		ended, _ := h.Daemon.Ended(ctx, func(e lease.Ended) bool { return e.ID == id.lease })
		if ended != nil {
			return *ended, nil
		}
	}
	if id.lifetime == 0 || held.Created.IsZero() || held.now.IsZero() {
		return lease.Ended{}, l.busy(held, id.holder(), cannotTell(held), 0)
	}
	left := held.Created.Add(id.lifetime + cell.Resolution).Sub(held.now)
	if left > 0 {
		explanation := "it may be alive, and if not, its lock lapses at its hard timeout in " + describe.Span(left)
		return lease.Ended{}, l.busy(held, id.holder(), explanation, left)
	}
	run := lease.Lease{Name: l.name, ID: id.run, Who: id.who, Operation: id.operation, AcquiredAt: held.Created}
	return lease.Ended{Lease: run, End: lease.EndExpired, EndedAt: time.Now().Add(left)}, nil
}

// maxShown is GitLab's limit for an ID and for a user's name.
const maxShown = 255

func cannotTell(held heldLock) string {
	return "lockd cannot tell whether it is alive, and does not remove its lock. If you are sure that it is dead: " +
		"terraform force-unlock " + text.ShellWord(text.Clip(held.ID, maxShown))
}

func (l *lock) busy(held heldLock, holder, explanation string, retryIn time.Duration) *leaser.Busy {
	message := fmt.Sprintf("%s is locked by %s, as the GitLab user %s", l.name, holder, text.Clip(held.Who, maxShown))
	if !held.Created.IsZero() && !held.now.IsZero() {
		message += ", for " + describe.Span(held.now.Sub(held.Created))
	}
	return &leaser.Busy{Holder: held.ID, Message: text.Printable(message + "; " + explanation), RetryIn: retryIn}
}
