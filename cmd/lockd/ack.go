package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/lease"
)

func init() { commands = append(commands, ackCommand) }

func ackCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ack NAME --reason TEXT", Short: "Clear an unclean ending that you have looked at", Args: oneName}
	i := interventionFlags(cmd)
	return calling(cmd, func(c caller, args []string) error {
		if strings.TrimSpace(i.Reason) == "" {
			return errors.New("say what was checked, as in --reason 'the plan shows no drift'")
		}
		ended, err := c.Acknowledge(c.ctx, args[0], *i)
		if err != nil {
			return err
		}
		acknowledged := lease.History{Leases: []lease.Ended{}}
		if ended != nil {
			acknowledged.Leases = append(acknowledged.Leases, *ended)
		}
		return show(c, acknowledged, func() {
			if ended == nil {
				c.line("%s has no unclean ending", args[0])
				return
			}
			c.line("%s: acknowledged that the lease of %s ended as %s", args[0], describe.Holder(ended.Lease), ended.End)
		})
	})
}
