package main

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/lease"
)

func historyCommand() *cobra.Command {
	var filter lease.Filter
	var since time.Duration
	cmd := &cobra.Command{
		Use:     "history NAME | --all [PREFIX]",
		Short:   "Show the ended leases of a name, or of all names, newest first",
		Example: "  lockd history prod/network\n  lockd history --all --since 12h --unclean",
		Args:    cobra.MaximumNArgs(1),
	}
	all := cmd.Flags().Bool("all", false, "show the leases of every name, or of the names that start with PREFIX")
	limit := cmd.Flags().Int("limit", 100, "how many leases to show; --since shows all unless this is given")
	cmd.Flags().StringVar(&filter.Prefix, "prefix", "", "with --all, show only the names that start with this")
	cmd.Flags().BoolVar(&filter.Unclean, "unclean", false, "show only runs that may have left unrecorded work")
	durationVar(cmd, &since, "since", "show only the leases that ended within this time, such as 12h or 3d")
	return callsDaemon(cmd, func(c caller, args []string) error {
		switch {
		case !*all && len(args) == 0:
			return errors.New("give a NAME, or --all for every name")
		case *limit < 0:
			return errors.New("--limit must not be negative")
		}
		wanted := cmp.Or(*limit, 100)
		if since > 0 {
			filter.Since = time.Now().Add(-since)
		}
		if since > 0 && !cmd.Flags().Changed("limit") {
			wanted = -1
		}
		name := cmd.Flags().Arg(0)
		list := func(page lease.Page) (lease.History, error) { return historyOf(c, name, filter, page) }
		if *all {
			filter.Prefix = cmp.Or(name, filter.Prefix)
			list = func(page lease.Page) (lease.History, error) { return c.Endings(c.ctx, filter, page) }
		}
		history, err := collectHistory(list, wanted)
		if err != nil {
			return err
		}
		return show(c, history, func() {
			switch {
			case len(history.Leases) > 0:
				printHistory(c, history, *all)
			case *all || filter.Unclean || since > 0:
				c.line("no lease that has ended matches")
			default:
				c.line("no lease on %s has ended yet", name)
			}
		})
	})
}

// historyOf returns what the filter picks from a page of one name's history.
func historyOf(c caller, name string, filter lease.Filter, page lease.Page) (lease.History, error) {
	history, err := c.History(c.ctx, name, page)
	history.Leases = slices.DeleteFunc(history.Leases, func(e lease.Ended) bool {
		return e.EndedAt.Before(filter.Since) || filter.Unclean && !e.Unclean()
	})
	return history, err
}

// collectHistory reads pages until it has the wanted number of leases, or all of them if that is negative.
func collectHistory(list func(lease.Page) (lease.History, error), wanted int) (lease.History, error) {
	found := lease.History{Leases: []lease.Ended{}}
	for {
		page := lease.Page{After: found.Next, Limit: largestPage}
		if wanted >= 0 {
			page.Limit = min(largestPage, wanted-len(found.Leases))
		}
		part, err := list(page)
		found.Leases = append(found.Leases, part.Leases...)
		found.Next = part.Next
		if err != nil || found.Next == "" || len(found.Leases) == wanted {
			return found, err
		}
	}
}

func printHistory(c caller, history lease.History, withNames bool) {
	rows := [][]string{{"TOKEN", "ENDED", "END", "HELD", "WHO", "OPERATION", "NOTES"}}
	if withNames {
		rows[0][0] = "NAME"
	}
	for _, e := range history.Leases {
		first := strconv.FormatUint(e.Token, 10)
		if withNames {
			first = e.Name
		}
		rows = append(rows, []string{
			first, localTime(e.EndedAt), string(e.End), describe.Span(e.EndedAt.Sub(e.AcquiredAt)),
			describe.Author(e.Who, e.Identity), e.Operation, notesOn(e),
		})
	}
	c.table(rows)
	if withNames && history.Next != "" {
		c.line("there may be older ones: add --since, or raise --limit")
	}
}

func notesOn(e lease.Ended) string {
	notes := []string{e.Detail, cancelNote(e.Stop), e.Reason, e.URL}
	if e.ExitCode != 0 {
		notes = append(notes, "exit "+strconv.Itoa(e.ExitCode))
	}
	if e.Acknowledged != nil {
		a := e.Acknowledged
		notes = append(notes, "acknowledged "+byWhom(describe.Author(a.Who, a.Identity), a.Reason))
	}
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), "; ")
}

func cancelNote(stop *lease.Stop) string {
	if stop == nil || stop.TimedOut {
		return ""
	}
	return "cancelled " + byWhom(stop.Who, stop.Reason)
}

func byWhom(who, reason string) string {
	if reason == "" {
		return "by " + who
	}
	return "by " + who + ": " + reason
}
