package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/internal/doctor"
)

// parallelStacks is how many stacks are examined side by side.
const parallelStacks = 8

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor [DIR...]",
		Short: "Show how lockd would lock each stack, and whether that would work",
		Long: `Find the root modules, Terragrunt units and Pulumi stacks in and below each DIR (default .), and show
for each: its backend, its lease's name, whether lockd covers its lock, whether the credentials and conditional
writes work, the lock that is held now, and the daemon's view. It changes no state. It exits 1 if a run would fail.`,
	}
	readDaemon := modeFlags(cmd)
	var d doctor.Doctor
	cmd.Flags().BoolVar(&d.Strict, "strict", false,
		"also fail for a stack where a dead run would leave a lock that lockd cannot free")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, dirs []string) error {
		stacks, err := findStacks(dirs)
		daemon := readDaemon()
		if err == nil && daemon.InUse() {
			d.Client, err = daemon.Client("")
		}
		if err != nil {
			return err
		}
		result := struct {
			Stacks []doctor.Report `json:"stacks"`
		}{make([]doctor.Report, len(stacks))}
		var examinations errgroup.Group
		examinations.SetLimit(parallelStacks)
		for i, stack := range stacks {
			examinations.Go(func() error {
				result.Stacks[i] = d.Examine(cmd.Context(), stack)
				return nil
			})
		}
		_ = examinations.Wait() // a report holds its own failures
		c := caller{out: cmd.OutOrStdout(), json: *asJSON}
		err = show(c, result, func() { printReports(c, result.Stacks) })
		if err == nil && slices.ContainsFunc(result.Stacks, func(r doctor.Report) bool { return r.Problem != "" }) {
			return exitStatus(1)
		}
		return err
	}
	return cmd
}

func findStacks(dirs []string) (stacks []doctor.Stack, err error) {
	if len(dirs) == 0 {
		dirs = []string{"."}
	}
	for _, dir := range dirs {
		found, err := doctor.Find(dir)
		if err != nil {
			return nil, err
		}
		stacks = append(stacks, found...)
	}
	if len(stacks) == 0 {
		return nil, fmt.Errorf("there is no root module, Terragrunt unit or Pulumi project in or below %s",
			strings.Join(dirs, ", "))
	}
	return stacks, nil
}

func printReports(c caller, reports []doctor.Report) {
	rows := [][]string{{"STACK", "BACKEND", "LEASE", "LOCKING", "CREDENTIALS", "CONDITIONAL WRITES", "LOCK", "DAEMON"}}
	for _, r := range reports {
		locking, lock, daemon := "passed through", "", r.Daemon
		switch {
		case r.Covered:
			locking = "covered"
		case r.Backend == "unknown":
			locking = "unknown"
		}
		if r.Credentials == "work" {
			lock = "none"
		}
		if r.Lock != "" {
			lock = "held"
		}
		if daemonHasLease(r) {
			daemon = "held"
		}
		writes, _, _ := strings.Cut(r.ConditionalWrites, ":")
		rows = append(rows, []string{r.Dir, r.Backend, r.Name, locking, r.Credentials, writes, lock, daemon})
	}
	c.table(rows)
	for _, r := range reports {
		notes := []string{r.Why, r.Lock, r.Unclean}
		if daemonHasLease(r) {
			notes = append(notes, r.Daemon)
		}
		if r.Problem != "" {
			notes = append(notes, "a run would fail: "+r.Problem)
		}
		if cmp.Or(notes...) != "" {
			c.line("")
			c.line("%s", strings.TrimSpace(r.Dir+" "+r.Name))
		}
		for _, note := range slices.DeleteFunc(notes, func(note string) bool { return note == "" }) {
			c.line("  %s", note)
		}
	}
}

// daemonHasLease reports whether the daemon has a lease on the stack's name.
func daemonHasLease(r doctor.Report) bool {
	return !slices.Contains([]string{"", "no lease", "fails"}, r.Daemon)
}
