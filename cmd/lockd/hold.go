package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

func holdCommand() *cobra.Command {
	var request lease.HoldRequest
	cmd := &cobra.Command{Use: "hold NAME --for DURATION --reason TEXT", Short: "Keep runs off a name for a while", Args: oneName}
	durationVar(cmd, (*time.Duration)(&request.For), "for", "how long")
	durationVar(cmd, (*time.Duration)(&request.Wait), "wait", "how long to queue if the name is held (default not at all)")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for those who are kept out")
	cmd.Flags().StringVar(&request.Who, "who", "", "your name (default user@host)")
	return calling(cmd, func(c caller, args []string) error {
		if request.For == 0 {
			return errors.New("say how long the hold lasts, as in --for 2h")
		}
		if strings.Contains(args[0], "*") {
			cmd.PrintErrln(text.Printable("lockd: warning: a hold takes one name, and " + args[0] +
				" is no pattern here. " +
				"To keep applies off every name that matches it: lockd freeze " + text.ShellWord(args[0])))
		}
		grant, err := c.Hold(c.ctx, args[0], request)
		if err != nil {
			return err
		}
		return show(c, grant.Lease, func() {
			c.line("%s is on hold until %s; to end it sooner: lockd release %s", grant.Name, localTime(grant.ExpiresAt), text.ShellWord(grant.Name))
		})
	})
}
