package marker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// surveyConcurrency is how many entries a survey works on at a time.
const surveyConcurrency = 32

// Finding is one entry of a place, as a survey left it.
type Finding struct {
	Report
	Entry Entry `json:"-"`
	// Removed is set if the survey reaped the lock.
	Removed bool `json:"removed,omitempty"`
	// Err is what kept the entry from being read or reaped.
	Err error `json:"-"`
}

// Survey goes through the locks and notes in one place.
type Survey struct {
	Place Place
	Where string
	// Reap has it remove the locks that are dead.
	Reap bool
	// Progress, if set, is told how many objects have been listed and how many locks seen. No two calls overlap.
	Progress func(objects, locks int)
}

// Run returns the findings by name, also those that it has when the listing fails.
func (s Survey) Run(ctx context.Context) ([]Finding, error) {
	var mu sync.Mutex
	var findings []Finding
	var objects, locks int
	record := func(listed int, found ...Finding) {
		mu.Lock()
		defer mu.Unlock()
		objects += listed
		findings = append(findings, found...)
		for _, f := range found {
			if f.Verdict != "" {
				locks++
			}
		}
		if s.Progress != nil {
			s.Progress(objects, locks)
		}
	}
	var work errgroup.Group
	work.SetLimit(surveyConcurrency)
	var failure error
	for entry, err := range s.Place.List(ctx, s.Where, func(listed int) { record(listed) }) {
		failure = cmp.Or(err, ctx.Err())
		if failure != nil {
			break
		}
		work.Go(func() error {
			record(0, s.visit(ctx, entry))
			return nil
		})
	}
	_ = work.Wait() // each finding has its own error
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address))
	})
	return findings, failure
}

func (s Survey) visit(ctx context.Context, entry Entry) Finding {
	f := Finding{Entry: entry}
	f.Report, f.Err = entry.Inspect(ctx)
	if s.Reap && f.Verdict == Dead {
		var err error
		f.Removed, err = entry.Reap(ctx)
		f.Err = errors.Join(f.Err, err)
	}
	return f
}
