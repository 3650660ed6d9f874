package main

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/pkg/lease"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show who holds a name, or list every name in use",
		Args:  cobra.MaximumNArgs(1),
	}
	prefix := cmd.Flags().String("prefix", "", "without NAME, show only the names that start with this")
	unclean := cmd.Flags().Bool("unclean", false,
		"list the names whose last apply did not finish and has not been acknowledged")
	return callsDaemon(cmd, func(c caller, args []string) error {
		switch {
		case *unclean:
			locks, err := allLocks(c, c.Unclean, cmp.Or(cmd.Flags().Arg(0), *prefix))
			if err != nil {
				return err
			}
			return show(c, locks, func() { printUnclean(c, locks.Locks) })
		case len(args) == 1:
			status, err := c.Status(c.ctx, args[0])
			if err != nil {
				return err
			}
			return show(c, status, func() { printStatus(c, status) })
		}
		locks, err := allLocks(c, c.List, *prefix)
		if err != nil {
			return err
		}
		return show(c, locks, func() {
			printLocks(c, locks.Locks)
			frozen, _ := c.Freezes(c.ctx) // an older daemon has no route for freezes
			if len(frozen.Freezes) > 0 {
				c.line("")
				printFreezes(c, frozen.Freezes)
			}
		})
	})
}

type lockLister func(ctx context.Context, prefix string, page lease.Page) (lease.Locks, error)

func allLocks(c caller, list lockLister, prefix string) (lease.Locks, error) {
	all, err := allPages(lease.Page{}, func(page lease.Page) ([]lease.Status, string, error) {
		locks, err := list(c.ctx, prefix, page)
		return locks.Locks, locks.Next, err
	})
	return lease.Locks{Locks: all}, err
}

func printUnclean(c caller, locks []lease.Status) {
	if len(locks) == 0 {
		c.line("no unclean ending is waiting to be looked at")
		return
	}
	rows := [][]string{{"NAME", "ENDED", "END", "WHO", "OPERATION", "NOTES"}}
	for _, s := range locks {
		e := *s.Previous
		rows = append(rows, []string{
			s.Name, localTime(e.EndedAt), string(e.End), describe.Author(e.Who, e.Identity), e.Operation, notesOn(e),
		})
	}
	c.table(rows)
	c.line("Each stays until an apply ends cleanly, or until: lockd ack NAME --reason TEXT")
}

func printStatus(c caller, s lease.Status) {
	now := time.Now()
	if len(s.Holders) == 0 && s.Freeze == nil {
		c.line("%s", describe.Free(s.Name, drivers.PlaceOf(s.Name)))
	}
	for _, h := range s.Holders {
		held := "held"
		if h.Shared {
			held = "shared"
		}
		c.line("%s is %s by %s", s.Name, held, describe.Holder(h))
		c.line("  %s", describe.Life(h, now))
		c.line("  lease %s, token %d, witness %s, ttl %s, since %s",
			h.ID, h.Token, h.Witness, describe.Span(time.Duration(h.TTL)), localTime(h.AcquiredAt))
	}
	for i, w := range s.Waiters {
		who := describe.Holder(lease.Lease{ID: w.ID, Who: w.Who, Operation: w.Operation, Reason: w.Reason, URL: w.URL})
		c.line("waiting at place %d: %s, for %s", i+1, who, describe.Span(now.Sub(w.Since)))
	}
	if s.Freeze != nil {
		c.line("%s", describe.Frozen(s.Name, *s.Freeze, now))
	}
	if s.Previous != nil {
		c.line("note: %s", describe.Previous(*s.Previous, now))
	}
	if s.RefusedVersion != 0 {
		c.line("note: %s", describe.Refused(s.Name, s.RefusedVersion))
	}
}

func printLocks(c caller, locks []lease.Status) {
	if len(locks) == 0 {
		c.line("nothing is held")
		return
	}
	now := time.Now()
	rows := [][]string{{"NAME", "WHO", "OPERATION", "WITNESS", "HELD", "LAST SEEN", "EXPIRES IN", "WAITING"}}
	for _, s := range locks {
		waiting := strconv.Itoa(len(s.Waiters))
		if len(s.Holders) == 0 {
			rows = append(rows, []string{s.Name, "", "", "", "", "", "", waiting})
		}
		for _, h := range s.Holders {
			rows = append(rows, []string{
				s.Name, describe.Author(h.Who, h.Identity), h.Operation, string(h.Witness),
				describe.Span(now.Sub(h.AcquiredAt)), lastSeen(h, now), describe.Span(h.ExpiresAt.Sub(now)), waiting,
			})
		}
	}
	c.table(rows)
}

func lastSeen(l lease.Lease, now time.Time) string {
	switch {
	case l.Paused:
		return "paused"
	case !l.UnheardSince.IsZero():
		return "over " + describe.Span(now.Sub(l.UnheardSince)) + " ago"
	}
	return describe.Span(now.Sub(l.RenewedAt)) + " ago"
}
