package main

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/lease"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status [NAME]", Short: "Show who holds a name, or every name in use", Args: cobra.MaximumNArgs(1)}
	prefix := cmd.Flags().String("prefix", "", "without NAME, show only the names that start with this")
	return calling(cmd, func(c caller, args []string) error {
		if len(args) == 1 {
			status, err := c.Status(c.ctx, args[0])
			if err != nil {
				return err
			}
			return show(c, status, func() { printStatus(c, status) })
		}
		all := lease.Locks{Locks: []lease.Status{}}
		for page := (lease.Page{}); ; {
			locks, err := c.List(c.ctx, *prefix, page)
			if err != nil {
				return err
			}
			if all.Locks, page.After = append(all.Locks, locks.Locks...), locks.Next; locks.Next == "" {
				return show(c, all, func() { printLocks(c, all.Locks) })
			}
		}
	})
}

func printStatus(c caller, s lease.Status) {
	now := time.Now()
	if len(s.Holders) == 0 {
		c.line("%s", describe.Free(s.Name))
	}
	for _, h := range s.Holders {
		held := "held"
		if h.Shared {
			held = "shared"
		}
		c.line("%s is %s by %s", s.Name, held, describe.Holder(h))
		c.line("  %s", describe.Life(h, now))
		c.line("  lease %s, token %d, witness %s, ttl %s, since %s", h.ID, h.Token, h.Witness, describe.Span(time.Duration(h.TTL)), localTime(h.AcquiredAt))
	}
	for i, w := range s.Waiters {
		c.line("waiting at place %d: %s, for %s", i+1, describe.Holder(lease.Lease{ID: w.ID, Who: w.Who, Operation: w.Operation}), describe.Span(now.Sub(w.Since)))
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
				s.Name, describe.Author(h.Who, h.Identity), h.Operation, string(h.Witness), describe.Span(now.Sub(h.AcquiredAt)),
				describe.Span(now.Sub(h.RenewedAt)) + " ago", describe.Span(h.ExpiresAt.Sub(now)), waiting,
			})
		}
	}
	c.table(rows)
}
