package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/lease"
)

func interventionFlags(cmd *cobra.Command) *lease.Intervention {
	var i lease.Intervention
	cmd.Flags().StringVar(&i.ID, "id", "", "only the lease with this id")
	cmd.Flags().StringVar(&i.Reason, "reason", "", "why, for the holder and the history")
	cmd.Flags().StringVar(&i.Who, "who", "", "your name (default user@host)")
	return &i
}

type action func(context.Context, string, lease.Intervention) ([]lease.Lease, error)

// intervene names each lease that it acts on, so that a repeated call cannot strike a successor.
func intervene(c caller, name string, i lease.Intervention, act action, did string) error {
	status, err := c.Status(c.ctx, name)
	if err != nil {
		return err
	}
	affected, only := lease.Affected{Leases: []lease.Lease{}}, i.ID
	var refusal error
	for _, holder := range status.Holders {
		if i.ID = holder.ID; only == "" || only == holder.ID {
			leases, err := act(c.ctx, name, i)
			affected.Leases, refusal = append(affected.Leases, leases...), cmp.Or(refusal, err)
		}
	}
	if len(affected.Leases) == 0 && refusal != nil {
		return refusal
	} else if len(affected.Leases) == 0 && only != "" {
		return fmt.Errorf("no lease on %s has the id %s", name, only)
	}
	return cmp.Or(show(c, affected, func() {
		if len(affected.Leases) == 0 {
			c.line("%s is not held", name)
		}
		for _, l := range affected.Leases {
			c.line("%s: %s %s", name, did, describe.Holder(l))
		}
	}), refusal)
}
