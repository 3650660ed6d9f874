package azurerm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// Azure's limits on a finite lease.
const minTTL, maxTTL = 15 * time.Second, 60 * time.Second

// endingGrace is how long a run has, after its tool has unlocked, to renew or remove a claim that has grown old.
const endingGrace = 5 * time.Second

// condition is what a blob's lease and claim say together.
type condition int

const (
	free condition = iota
	// renewed is a finite lease, which its holder must have renewed within a minute.
	renewed
	// infinite is a lease that lockd has not made finite.
	infinite
	// claimed is no lease, and a fresh claim.
	claimed
	// unlocking is no lease and an old claim, just after a write: a long run may be ending, and is given the time.
	unlocking
	// dead is what a run has left that did not report its ending.
	dead
)

func judge(p properties) condition {
	c := p.metadata.claim()
	switch {
	case p.state == leased && p.finite:
		return renewed
	case p.locked():
		return infinite
	case p.state == expired && p.metadata.lock().ID != "":
		return dead
	case c.ID == "":
		return free
	case c.left(p.now) > 0:
		return claimed
	case p.now.Sub(p.modified) <= endingGrace:
		return unlocking
	}
	return dead
}

// left is how long the claim stays fresh. One that is dated ahead of Azure's clock is not fresh.
func (c claim) left(now time.Time) time.Duration {
	if c.Renewed.After(now.Add(endingGrace)) {
		return 0
	}
	return c.Renewed.Add(min(time.Duration(c.TTL), maxTTL) + cell.Resolution).Sub(now)
}

// holder describes who has the blob, or had it last. It goes by the claim, except under an infinite lease, which may be
// that of a plain run.
func holder(name string, p properties) lease.Lease {
	c, info := p.metadata.claim(), p.metadata.lock()
	run := lease.Lease{
		ID: c.ID, Who: c.Who, Operation: c.Operation, Reason: c.Reason, URL: c.URL, AcquiredAt: c.Started,
	}
	if c.ID == "" || judge(p) == infinite {
		operation := strings.ToLower(strings.TrimPrefix(info.Operation, "OperationType"))
		run = lease.Lease{ID: info.ID, Who: cmp.Or(info.Who, "someone"), Operation: operation, AcquiredAt: info.Created}
	}
	for _, word := range []*string{&run.ID, &run.Who, &run.Operation, &run.Reason} {
		*word = text.Clip(*word, maxText)
	}
	run.Name, run.URL = name, text.Clip(run.URL, maxURL)
	return run
}

// verdict says whether the holder is alive, why, and when the lock ends.
func verdict(p properties) (marker.Verdict, string) {
	switch judge(p) {
	case renewed:
		return marker.Alive, "its lease has been renewed in time; the lock frees itself when it ends, or within " +
			describe.Span(cmp.Or(time.Duration(p.metadata.claim().TTL), maxTTL)) + " if it has died"
	case infinite:
		return marker.Unknown, "lockd has not made its lease finite, so cannot tell whether its holder is alive"
	case claimed:
		return marker.Alive, "its command is starting or ending; the lock frees itself when it ends, or in " +
			describe.Span(p.metadata.claim().left(p.now)) + " if it has died"
	case unlocking:
		return marker.Unknown, "the state was unlocked a moment ago, and its run has not yet said how it ended"
	case dead:
		return marker.Dead, marker.StaleDetail
	}
	return "", ""
}

func (l *lock) heldBy(p properties) string {
	run := holder(l.name, p)
	message := fmt.Sprintf("%s is held by %s", text.Printable(l.address), describe.Holder(run))
	if !run.AcquiredAt.IsZero() {
		message += " since " + run.AcquiredAt.UTC().Format(time.DateTime) + " UTC"
	}
	_, why := verdict(p)
	return message + ": " + why
}

func advice(p properties) string {
	id := p.metadata.lock().ID
	switch {
	case judge(p) != infinite:
		return "Do not force-unlock it"
	case id == "":
		return "If you are sure that it is dead, break the blob's lease"
	}
	return "If you are sure that it is dead: terraform force-unlock " +
		text.Printable(text.ShellWord(text.Clip(id, maxText)))
}

// clearDead changes the metadata of a dead run's blob to that of a free one, with the note of its ending.
func (l *lock) clearDead(ctx context.Context, p properties) error {
	run := holder(l.name, p)
	delete(p.metadata, lockKey)
	delete(p.metadata, claimKey)
	if !marker.Writes(run.Operation) {
		return nil
	}
	ended := lease.Ended{Lease: run, End: lease.EndExpired, EndedAt: p.now, Detail: marker.StaleDetail}
	return marker.WriteNote(ctx, p.metadata, ended)
}
