package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/lease"
)

func historyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "history NAME", Short: "Show a name's ended leases, newest first", Args: oneName}
	limit := cmd.Flags().Int("limit", 100, "how many to show, up to the 1000 that are kept")
	return calling(cmd, func(c caller, args []string) error {
		history, err := c.History(c.ctx, args[0], lease.Page{Limit: *limit})
		if err != nil {
			return err
		}
		return show(c, history, func() {
			if len(history.Leases) == 0 {
				c.line("no lease on %s has ended yet", args[0])
				return
			}
			rows := [][]string{{"TOKEN", "ENDED", "END", "HELD", "WHO", "OPERATION", "NOTES"}}
			for _, e := range history.Leases {
				rows = append(rows, []string{
					strconv.FormatUint(e.Token, 10), localTime(e.EndedAt), string(e.End),
					describe.Span(e.EndedAt.Sub(e.AcquiredAt)), describe.Author(e.Who, e.Identity), e.Operation, notesOn(e),
				})
			}
			c.table(rows)
		})
	})
}

func notesOn(e lease.Ended) string {
	notes := []string{e.Detail, cancelNote(e.Stop), e.Reason, e.URL}
	if e.ExitCode != 0 {
		notes = append(notes, "exit "+strconv.Itoa(e.ExitCode))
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
