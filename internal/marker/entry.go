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
func (l *Lock) Notes() cell.Notes { return l.Cell }

// Inspect implements [Entry].
func (l *Lock) Inspect(ctx context.Context) (Report, error) {
	note := recall(ctx, l.Cell)
	r, err := l.read(ctx, longestCall)
	report, noted := l.report(r), note(longestCall)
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

func (l *Lock) report(r reading) Report {
	described := l.Cell.Describe()
	report := Report{Name: described.Name, Address: described.Address}
	if r.kind == free {
		return report
	}
	run := r.run(described.Name)
	report.ID, report.Since = cmp.Or(r.UnlockID, run.ID), run.AcquiredAt
	report.Who, report.Operation, report.URL = run.Who, run.Operation, run.URL
	if r.kind != beating {
		report.Verdict, report.Reason = Unknown, whyUnknown(r.kind)
		return report
	}
	left := freshFor(r, watch{since: r.sent})
	report.Reason = life(r, left)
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
func (l *Lock) Reap(ctx context.Context) (bool, error) {
	reaper := leaser.Holder{ID: "lockd-" + strings.ToLower(rand.Text()), Who: terraformWho(), TTL: reapTTL}
	t, err := l.clear(ctx, reaper)
	_, busy := errors.AsType[*leaser.Busy](err)
	if busy {
		return false, nil
	}
	return t.replaced != nil, cmp.Or(err, t.noteErr)
}

// clear leaves the cell empty, or returns [*leaser.Busy]. A dead marker is taken over and then released, since only
// a write can be trusted to hit the version that was judged.
func (l *Lock) clear(ctx context.Context, h leaser.Holder) (taking, error) {
	r, err := l.read(ctx, longestCall)
	if err != nil || r.kind == free {
		return taking{}, err
	}
	l.contended = true
	h.Operation = opReap
	t, err := l.acquire(ctx, h)
	if err != nil {
		return taking{}, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestUndo)
	defer cancel()
	err = t.Release(ctx, leaser.Ending{})
	if err != nil && !errors.Is(err, leaser.ErrLost) { // if it was lost, the dead marker has gone all the same
		return taking{}, err
	}
	return *t, nil
}
