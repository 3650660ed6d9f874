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
	cmd.Flags().StringVar(&i.ID, "id", "", "act only on the lease with this id")
	cmd.Flags().StringVar(&i.Reason, "reason", "", "the reason, which is shown to the holder and in the history")
	whoVar(cmd, &i.Who)
	return &i
}

type interveneFunc func(context.Context, string, lease.Intervention) ([]lease.Lease, error)

// intervene calls act for each holder of a name. Each call carries the lease's id, so that a retry cannot hit a
// later holder. did is the verb for the output.
func intervene(c caller, name string, i lease.Intervention, act interveneFunc, did string) error {
	status, err := c.Status(c.ctx, name)
	if err != nil {
		return err
	}
	affected, only := lease.Affected{Leases: []lease.Lease{}}, i.ID
	var refusal error
	for _, holder := range status.Holders {
		if only != "" && only != holder.ID {
			continue
		}
		i.ID = holder.ID
		leases, err := act(c.ctx, name, i)
		affected.Leases = append(affected.Leases, leases...)
		refusal = cmp.Or(refusal, err)
	}
	if len(affected.Leases) == 0 && refusal != nil {
		return refusal
	}
	if len(affected.Leases) == 0 && only != "" {
		return fmt.Errorf("no lease on %s has the id %s", name, only)
	}
	err = show(c, affected, func() {
		if len(affected.Leases) == 0 {
			c.line("%s is not held", name)
		}
		for _, l := range affected.Leases {
			c.line("%s: %s %s", name, did, describe.Holder(l))
		}
	})
	return cmp.Or(err, refusal)
}
