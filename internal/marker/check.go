package marker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/driver"
)

const conditionsWork, conditionsIgnored = "work", "ignored"

// Check is a [driver.Target.Check] for a state's cells.
func Check(cells ...cell.Cell) func(context.Context) (driver.Health, error) {
	return func(ctx context.Context) (driver.Health, error) {
		health := driver.Health{ConditionalWrites: conditionsWork}
		var held []string
		var notes []noteResult
		for _, l := range locksIn(cells) {
			awaitNote := startReadNote(ctx, l.Cell)
			r, err := l.read(ctx, maxCallTime)
			notes = append(notes, awaitNote(maxCallTime))
			conditions, wrote := "", false
			if err == nil || errors.Is(err, cell.ErrRefused) {
				conditions, wrote = checkConditions(ctx, l.Cell)
			}
			if err != nil && !wrote { // credentials that can write are refused a read only where there is no lock
				return driver.Health{}, err
			}
			if conditions != conditionsWork && health.ConditionalWrites != conditionsIgnored {
				health.ConditionalWrites = conditions
			}
			if r.kind != free {
				held = append(held, describeLock(l.report(r), r))
			}
		}
		health.Lock = strings.Join(held, "; ")
		unclean := previous(notes...)
		if unclean != nil {
			health.Unclean = describe.Previous(*unclean, time.Now())
		}
		return health, nil
	}
}

func describeLock(report Report, r snapshot) string {
	if report.Verdict == Alive { // whose reason says as much
		return heldBy(report.Address, r) + ": " + report.Reason
	}
	return fmt.Sprintf("%s (%s: %s)", heldBy(report.Address, r), report.Verdict, report.Reason)
}

// checkConditions gives [driver.Health.ConditionalWrites], and reports whether the service accepted a write.
func checkConditions(ctx context.Context, c cell.Cell) (result string, wrote bool) {
	scratcher, canTest := c.(cell.Scratcher)
	switch {
	case c.Describe().ConditionalSwap:
		return conditionsWork, false
	case !canTest:
		return "not checked, as that would take the lock; each run checks them", false
	}
	scratch := scratcher.Scratch()
	content := cell.Content{Info: []byte(`{"ID":"lockd-doctor"}`)}
	receipt, err := scratch.Swap(ctx, "", content)
	wrote = err == nil
	if wrote {
		err = errors.Join(testConditions(ctx, scratch, receipt.Version, content), emptyScratch(ctx, scratch))
	}
	switch {
	case isUnsupported(err):
		return conditionsIgnored, wrote
	case err != nil:
		return "not checked: " + err.Error(), wrote
	}
	return conditionsWork, wrote
}

func emptyScratch(ctx context.Context, scratch cell.Cell) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	found, err := scratch.Read(ctx)
	if err == nil {
		err = scratch.Delete(ctx, found, deleteBy(snapshot{Record: found}))
	}
	if err != nil {
		return fmt.Errorf("%s may be left: %w", scratch.Describe().Address, err)
	}
	return nil
}
