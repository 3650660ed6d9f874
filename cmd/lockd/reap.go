package main

import (
	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/pkg/lease"
)

func reapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reap PLACE",
		Short: "Remove the locks of dead runs from a bucket, table, container or namespace",
		Long: "Remove the locks that `lockd locks` calls dead, and only those, so that plain Terraform can run. " +
			"The next lockd run is still told of an apply that did not finish.",
		Example: "  lockd reap s3://acme-state --dry-run",
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "say what would be removed, and change nothing")
	report := func(c caller, findings []marker.Finding) error { return showReaped(c, findings, *dryRun) }
	return inspectsPlace(cmd, func() bool { return !*dryRun }, report)
}

func showReaped(c caller, findings []marker.Finding, dryRun bool) error {
	listing := struct {
		Locks []marker.Finding `json:"locks"`
	}{[]marker.Finding{}}
	for _, f := range findings {
		if f.Verdict != "" {
			listing.Locks = append(listing.Locks, f)
		}
	}
	verb := "removed"
	if dryRun {
		verb = "would remove"
	}
	return show(c, listing, func() {
		removed, verdicts := 0, map[marker.Verdict]int{}
		for _, f := range listing.Locks {
			verdicts[f.Verdict]++
			holder := describe.Holder(lease.Lease{ID: f.ID, Who: f.Who, Operation: f.Operation, URL: f.URL})
			switch {
			case f.Verdict != marker.Dead:
			case f.Removed, dryRun:
				removed++
				c.line("%s the lock of %s on %s: %s", verb, holder, f.Name, f.Reason)
			case f.Err == nil:
				c.line("left the lock on %s, which was renewed or taken over meanwhile", f.Name)
			}
		}
		c.line("%s %s; left %d alive and %d unknown",
			verb, counted(removed, "dead lock"), verdicts[marker.Alive], verdicts[marker.Unknown])
	})
}
