package azurerm

import (
	"context"
	"errors"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/marker"
)

// check is a [driver.Target.Check].
func (l *lock) check(ctx context.Context) (driver.Health, error) {
	p, err := l.blob.read(ctx)
	if err != nil {
		return driver.Health{}, err
	}
	health := driver.Health{ConditionalWrites: "work"}
	if judge(p) != free {
		health.Lock = l.heldBy(p)
	}
	unclean := notedEnding(ctx, p)
	if unclean != nil {
		health.Unclean = describe.Previous(*unclean, time.Now())
	}
	return health, nil
}

// Inspect implements [marker.Entry].
func (l *lock) Inspect(ctx context.Context) (marker.Report, error) {
	report := marker.Report{Name: l.name, Address: l.address}
	p, err := l.blob.read(ctx)
	if err != nil {
		return report, err
	}
	report.Unclean = notedEnding(ctx, p)
	if judge(p) != free {
		run := holder(l.name, p)
		report.Verdict, report.Reason = verdict(p)
		report.ID, report.Who, report.Operation = run.ID, run.Who, run.Operation
		report.URL, report.Since = run.URL, run.AcquiredAt
	}
	return report, nil
}

// Reap implements [marker.Entry]. Azure refuses the write if the lease has been revived or taken meanwhile.
func (l *lock) Reap(ctx context.Context) (bool, error) {
	p, err := l.blob.read(ctx)
	if err != nil || judge(p) != dead {
		return false, err
	}
	err = l.clearDead(ctx, p)
	if err == nil {
		err = l.blob.write(ctx, p, "")
	}
	if isRace(err) {
		return false, nil
	}
	return err == nil, err
}

// Notes implements [marker.Entry].
func (l *lock) Notes() cell.Notes { return notes{l.blob} }

// notes is the note in a blob's metadata, which only the holder of a lease can change while that lasts.
type notes struct{ blob blob }

func (n notes) ReadNote(ctx context.Context) ([]byte, error) {
	p, err := n.blob.read(ctx)
	return p.metadata.get(noteKey), err
}

func (n notes) WriteNote(ctx context.Context, note []byte) error {
	return n.change(ctx, func(m metadata) { m.set(noteKey, note) })
}

func (n notes) DeleteNote(ctx context.Context) error {
	return n.change(ctx, func(m metadata) { delete(m, noteKey) })
}

func (n notes) change(ctx context.Context, change func(metadata)) error {
	errInUse := errors.New("the state is in use, and Azure lets only its holder change the note; try again later")
	p, err := n.blob.read(ctx)
	switch {
	case err != nil:
		return err
	case p.locked():
		return errInUse
	}
	change(p.metadata)
	err = n.blob.write(ctx, p, "")
	if isRace(err) {
		return errInUse
	}
	return err
}
