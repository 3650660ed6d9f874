package marker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
)

// Notes implements [Entry].
func (l *Marker) Notes() cell.Notes { return l.Cell }

// Inspect implements [Entry].
func (l *Marker) Inspect(ctx context.Context) (Report, error) {
	awaitNote := startReadNote(ctx, l.Cell)
	r, err := l.read(ctx, maxCallTime)
	report, noted := l.report(r), awaitNote(maxCallTime)
	report.Unclean = previous(noted)
	if err != nil {
		report.Verdict, report.Reason = Unknown, "it cannot be read"
		return report, err
	}
	if noted.err != nil {
		return report, fmt.Errorf("beside %s: %w", l.address(), noted.err)
	}
	return report, nil
}

func (l *Marker) report(r snapshot) Report {
	described := l.Cell.Describe()
	report := Report{Name: described.Name, Address: described.Address}
	if r.kind == free {
		return report
	}
	run := r.run(described.Name)
	report.ID, report.Since = cmp.Or(r.UnlockID, run.ID), run.AcquiredAt
	report.Who, report.Operation, report.URL = run.Who, run.Operation, run.URL
	if r.kind != format2 {
		report.Verdict, report.Reason = Unknown, whyUnknown(r.kind)
		return report
	}
	left := freshFor(r, firstSeen{since: r.sent})
	report.Reason = liveness(r, left)
	switch {
	case !r.timed():
		report.Verdict = Unknown
	case left > 0:
		report.Verdict = Alive
	default:
		report.Verdict = Dead
	}
	return report
}

// reapTTL is the TTL of the marker under which a dead one is removed.
const reapTTL = 10 * time.Second

// Reap implements [Entry].
func (l *Marker) Reap(ctx context.Context) (bool, error) {
	reaper := leaser.Holder{ID: "lockd-" + strings.ToLower(rand.Text()), Who: terraformWho(), TTL: reapTTL}
	t, err := l.clear(ctx, reaper)
	_, busy := errors.AsType[*leaser.Busy](err)
	if busy {
		return false, nil
	}
	return t.replaced != nil, cmp.Or(err, t.noteErr)
}

// clear leaves the cell empty, or returns [*leaser.Busy]. It takes a dead marker over and then releases it, since some
// services honour the version of a write but not of a delete.
func (l *Marker) clear(ctx context.Context, h leaser.Holder) (acquisition, error) {
	r, err := l.read(ctx, maxCallTime)
	if err != nil || r.kind == free {
		return acquisition{}, err
	}
	l.contended = true
	h.Operation = opReap
	t, err := l.acquire(ctx, h)
	if err != nil {
		return acquisition{}, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	err = t.Release(ctx, leaser.Ending{})
	if err != nil && !errors.Is(err, leaser.ErrLost) { // if it was lost, the dead marker has gone all the same
		return acquisition{}, err
	}
	return *t, nil
}
