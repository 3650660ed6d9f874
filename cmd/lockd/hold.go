package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

func holdCommand() *cobra.Command {
	var request lease.HoldRequest
	cmd := &cobra.Command{
		Use:   "hold NAME --for DURATION --reason TEXT",
		Short: "Keep all runs off a name for a set time",
		Args:  oneName,
	}
	durationVar(cmd, (*time.Duration)(&request.For), "for", "how long the hold lasts")
	durationVar(cmd, (*time.Duration)(&request.Wait), "wait",
		"how long to wait if the name is held (default not at all)")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "the reason, which is shown to the runs that are blocked")
	whoVar(cmd, &request.Who)
	return callsDaemon(cmd, func(c caller, args []string) error {
		if request.For == 0 {
			return errors.New("say how long the hold lasts, as in --for 2h")
		}
		if strings.Contains(args[0], "*") {
			warning := fmt.Sprintf("lockd: warning: a hold takes one name, and %s is no pattern here. "+
				"To keep applies off every name that matches it: lockd freeze %s", args[0], text.ShellWord(args[0]))
			cmd.PrintErrln(text.Printable(warning))
		}
		grant, err := c.Hold(c.ctx, args[0], request)
		if err != nil {
			return err
		}
		return show(c, grant.Lease, func() {
			c.line("%s is on hold until %s; to end it sooner: lockd release %s",
				grant.Name, localTime(grant.ExpiresAt), text.ShellWord(grant.Name))
		})
	})
}
