package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/glob"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

func freezeCommand() *cobra.Command {
	var request lease.FreezeRequest
	cmd := &cobra.Command{
		Use:   "freeze PATTERN --for DURATION --reason TEXT",
		Short: "Block new applies on every name that matches a pattern, for a set time",
		Long: `Block new applies on every name that matches PATTERN, even on names that have never been used.
Runs that have already started finish, and plans are not blocked. A freeze binds only runs that use the daemon.
With no PATTERN, list the freezes in force.`,
		Example: "  lockd freeze 's3/acme-state/prod/**' --for 3d --reason 'end of quarter'",
		Args:    patternArgs(0),
	}
	durationVar(cmd, (*time.Duration)(&request.For), "for", "how long the freeze lasts")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "the reason, which is shown to the runs that are blocked")
	whoVar(cmd, &request.Who)
	return callsDaemon(cmd, func(c caller, args []string) error {
		switch {
		case len(args) == 0 && request.For == 0:
			return showFreezes(c)
		case len(args) == 0:
			return errors.New("say which names to freeze, as in lockd freeze 'prod/**', or '**' for all")
		case request.For == 0:
			return errors.New("say how long the freeze lasts, as in --for 2h")
		case strings.TrimSpace(request.Reason) == "":
			return errors.New("say why, for those who are kept out, as in --reason 'end of quarter'")
		}
		request.Pattern = args[0]
		freeze, err := c.Freeze(c.ctx, request)
		if err != nil {
			return err
		}
		warnIfNothingMatches(c, cmd, freeze.Pattern)
		return show(c, freeze, func() {
			c.line("%s is frozen until %s; to end it sooner: lockd thaw %s",
				freeze.Pattern, localTime(freeze.Until), text.ShellWord(freeze.Pattern))
		})
	})
}

// patternArgs checks for one PATTERN. More than one usually means that the shell expanded a pattern without quotes.
func patternArgs(least int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > 1 {
			return fmt.Errorf("this takes one PATTERN, in quotes so that the shell leaves it alone, "+
				"and got %d arguments; usage: %s", len(args), cmd.UseLine())
		}
		return nil
	}
}

// warnIfNothingMatches warns of a pattern that is probably misspelt. It reads one page of names, and says nothing if
// there are more.
func warnIfNothingMatches(c caller, cmd *cobra.Command, pattern string) {
	start, _, _ := strings.Cut(pattern, "*")
	known, err := c.Names(c.ctx, strings.TrimSuffix(start, "/"), lease.Page{Limit: largestPage})
	if err != nil || known.Next != "" {
		return
	}
	for _, name := range known.Names {
		if glob.Match(pattern, name) {
			return
		}
	}
	cmd.PrintErrln("lockd: warning: no name that has been used so far matches. A pattern must match the whole name, " +
		"and a state in S3 is named s3/BUCKET/KEY")
}

func showFreezes(c caller) error {
	all, err := c.Freezes(c.ctx)
	if err != nil {
		return err
	}
	return show(c, all, func() {
		if len(all.Freezes) == 0 {
			c.line("nothing is frozen")
			return
		}
		printFreezes(c, all.Freezes)
	})
}

func printFreezes(c caller, freezes []lease.Freeze) {
	rows := [][]string{{"FROZEN", "UNTIL", "BY", "REASON"}}
	for _, f := range freezes {
		rows = append(rows, []string{f.Pattern, localTime(f.Until), describe.Author(f.Who, f.Identity), f.Reason})
	}
	c.table(rows)
}

func thawCommand() *cobra.Command {
	var request lease.ThawRequest
	cmd := &cobra.Command{
		Use:   "thaw PATTERN",
		Short: "End the freeze that has exactly this pattern",
		Args:  patternArgs(1),
	}
	cmd.Flags().StringVar(&request.Reason, "reason", "", "the reason, which goes into the daemon's log")
	whoVar(cmd, &request.Who)
	return callsDaemon(cmd, func(c caller, args []string) error {
		request.Pattern = args[0]
		ended, err := c.Thaw(c.ctx, request)
		if err != nil {
			return err
		}
		left, err := c.Freezes(c.ctx)
		if err != nil {
			return err
		}
		wider := widerFreeze(left.Freezes, args[0])
		if len(ended.Freezes) == 0 && wider != "" {
			return fmt.Errorf("no freeze has the pattern %s, but it lies within that of another, "+
				"which can only be ended whole: lockd thaw %s", args[0], text.ShellWord(wider))
		}
		return show(c, ended, func() {
			if len(ended.Freezes) == 0 {
				c.line("no freeze has the pattern %s", args[0])
			} else {
				c.line("ended the freeze of %s", args[0])
			}
			if len(left.Freezes) > 0 {
				printFreezes(c, left.Freezes)
			}
		})
	})
}

func widerFreeze(freezes []lease.Freeze, pattern string) string {
	for _, f := range freezes {
		if glob.Match(f.Pattern, pattern) {
			return f.Pattern
		}
	}
	return ""
}
