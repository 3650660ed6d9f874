package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

func placeForms(separator string) string {
	var forms []string
	for _, place := range drivers.Places() {
		forms = append(forms, place.Form)
	}
	return strings.Join(forms, separator)
}

func surveyOf(address string) (marker.Survey, error) {
	scheme, where, isAddress := strings.Cut(strings.TrimSpace(address), "://")
	for _, place := range drivers.Places() {
		if isAddress && strings.EqualFold(place.Scheme, scheme) {
			return marker.Survey{Place: place, Where: where}, nil
		}
	}
	return marker.Survey{}, fmt.Errorf("%.100q is not a place that lockd can look into; write one of these:\n%s",
		address, placeForms("\n"))
}

// inspectsPlace makes cmd list the locks in the PLACE that is its argument, and remove the dead ones if reap says so.
// report prints the findings, also if the listing failed part of the way through.
func inspectsPlace(cmd *cobra.Command, reap func() bool, report func(caller, []marker.Finding) error) *cobra.Command {
	asJSON := jsonFlag(cmd)
	cmd.Long += "\n\nIt needs no daemon, and finds the service and its credentials as the service's own tools do. " +
		"PLACE is one of:\n  " + placeForms("\n  ")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one PLACE:\n%s", cmd.CommandPath(), placeForms("\n"))
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		survey, err := surveyOf(args[0])
		if err != nil {
			return err
		}
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		line := newProgressLine(os.Stderr)
		survey.Reap, survey.Progress = reap(), line.show
		findings, err := survey.Run(ctx)
		line.erase()
		if err != nil && len(findings) == 0 {
			return err
		}
		printErr := report(caller{ctx: ctx, out: cmd.OutOrStdout(), json: *asJSON}, findings)
		return errors.Join(printErr, err, failures(findings))
	}
	return cmd
}

// failures joins the errors of the first few findings only, since one cause tends to fail them all.
func failures(findings []marker.Finding) error {
	const maxShown = 5
	var all []error
	for _, f := range findings {
		if f.Err != nil {
			all = append(all, f.Err)
		}
	}
	if len(all) > maxShown {
		all = append(all[:maxShown], fmt.Errorf("and %d more", len(all)-maxShown))
	}
	return errors.Join(all...)
}

func locksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "locks PLACE",
		Short: "List the locks in a bucket, table, container or namespace, and whether their runs are alive",
		Long: "List every lock in PLACE with a verdict: alive, dead, or unknown if lockd cannot judge it. " +
			"Also list the states whose last apply did not finish.",
		Example: "  lockd locks s3://acme-state/prod/",
	}
	return inspectsPlace(cmd, func() bool { return false }, showLocks)
}

func showLocks(c caller, findings []marker.Finding) error {
	listing := struct {
		Locks   []marker.Report `json:"locks"`
		Unclean []lease.Ended   `json:"unclean"`
	}{[]marker.Report{}, []lease.Ended{}}
	for _, f := range findings {
		if f.Verdict != "" {
			listing.Locks = append(listing.Locks, f.Report)
		}
		if f.Unclean != nil {
			ended := *f.Unclean
			ended.Name = f.Name
			listing.Unclean = append(listing.Unclean, ended)
		}
	}
	return show(c, listing, func() {
		c.lockTable(listing.Locks)
		if slices.ContainsFunc(listing.Locks, func(r marker.Report) bool { return r.Verdict == marker.Dead }) {
			c.line("`lockd reap` on the same place removes the dead ones.")
		}
		c.unfinishedTable(listing.Unclean)
	})
}

func (c caller) lockTable(locks []marker.Report) {
	if len(locks) == 0 {
		c.line("there are no locks")
		return
	}
	rows := [][]string{{"NAME", "VERDICT", "WHO", "OPERATION", "SINCE", "URL", "WHY"}}
	for _, r := range locks {
		since := ""
		if !r.Since.IsZero() {
			since = localTime(r.Since)
		}
		rows = append(rows, []string{r.Name, string(r.Verdict), r.Who, r.Operation, since, r.URL, r.Reason})
	}
	c.table(rows)
}

func (c caller) unfinishedTable(endings []lease.Ended) {
	if len(endings) == 0 {
		return
	}
	c.line("")
	c.line("The last run on these states did not finish. An apply that ends cleanly clears that, as does `lockd ack`.")
	rows := [][]string{{"NAME", "END", "WHO", "OPERATION", "ENDED", "URL", "DETAIL"}}
	for _, e := range endings {
		rows = append(rows, []string{e.Name, string(e.End), e.Who, e.Operation, localTime(e.EndedAt), e.URL, e.Detail})
	}
	c.table(rows)
}

// errNoPlace means that a name does not show which bucket or table holds its state's note.
var errNoPlace = errors.New("the name does not say where its backend keeps locks")

// ackInBackend records in a state's note who acknowledged its unclean ending and why. It returns that ending, or nil
// if there was none. place may be empty.
func ackInBackend(ctx context.Context, name, place, who, reason string) (*lease.Ended, error) {
	survey, err := surveyForName(name, place)
	if err != nil {
		return nil, err
	}
	findings, err := survey.Run(ctx)
	if err != nil {
		return nil, err
	}
	for _, f := range findings {
		if f.Name == name {
			return marker.Acknowledge(ctx, f.Entry.Notes(), who, reason)
		}
	}
	return nil, nil
}

func surveyForName(name, place string) (marker.Survey, error) {
	if place != "" {
		return surveyOf(place)
	}
	for _, candidate := range drivers.Places() {
		if candidate.Holding == nil {
			continue
		}
		where := candidate.Holding(name)
		if where != "" {
			return marker.Survey{Place: candidate, Where: where}, nil
		}
	}
	return marker.Survey{}, fmt.Errorf("%s: %w", text.ShellWord(name), errNoPlace)
}
