package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// checkReport is what `lockd check` has found.
type checkReport struct {
	Whole bool `json:"whole"`
	// Faults is what is wrong with the store itself, and not with one version.
	Faults []string        `json:"faults"`
	Names  []state.Checked `json:"names"`
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check [STORE]",
		Short: "Read everything in a store, and report what is damaged",
		Long: `Read every version of every state, and report what is damaged. Nothing is changed.
With no STORE, it reads through the daemon. Given a STORE, it needs no daemon and no encryption key, and also checks
the lease history and the files of a folder store. It exits 1 if anything is damaged.`,
		Example: "  lockd check --store /var/lib/lockd",
		Args:    cobra.MaximumNArgs(1),
	}
	var storage daemon.Storage
	readStoreFlags(cmd, &storage, "LOCKD_CHECK_STORE",
		"read this store directly instead of through a daemon: a folder, etcd://… or consul://…")
	return completesFiles(callsDaemon(cmd, func(c caller, args []string) error {
		if len(args) > 0 {
			storage.Store = args[0]
		}
		report := checkReport{Faults: []string{}, Names: []state.Checked{}}
		var err error
		if storage.Store == "" {
			err = c.checkThroughDaemon(&report)
		} else {
			err = c.checkStore(storage, &report)
		}
		if err != nil {
			return err
		}
		damaged := func(name state.Checked) bool { return len(name.Damaged) > 0 }
		report.Whole = len(report.Faults) == 0 && !slices.ContainsFunc(report.Names, damaged)
		err = show(c, report, func() { printCheck(c, report) })
		if err == nil && !report.Whole {
			return exitStatus(1)
		}
		return err
	}))
}

func (c caller) checkStore(storage daemon.Storage, report *checkReport) error {
	progress := c.progress("checking")
	return storage.Inspect(c.ctx, func(v *state.Repository, faults []error) error {
		for _, fault := range faults {
			report.Faults = append(report.Faults, fault.Error())
		}
		err := v.Check(c.ctx, func(name state.Checked) {
			report.Names = append(report.Names, name)
			progress.say(counted(len(report.Names), "name"))
		})
		if err == nil && len(report.Faults)+len(report.Names) == 0 {
			c.note("that store has no names in it; is it the right one?")
		}
		if err != nil && len(faults) > 0 {
			report.Faults = append(report.Faults, "the check stopped early: "+err.Error())
			return nil
		}
		return err
	})
}

func (c caller) checkThroughDaemon(report *checkReport) error {
	states, err := c.allStates("")
	if err != nil {
		return fmt.Errorf("%w\nto check a store that no daemon serves, give --store", err)
	}
	progress := c.progress("checking")
	for i, s := range states {
		checked, err := c.checkName(s.Name)
		if err != nil {
			return err
		}
		report.Names = append(report.Names, checked)
		progress.say(fmt.Sprintf("%d of %d names", i+1, len(states)))
	}
	return nil
}

func (c caller) checkName(name string) (state.Checked, error) {
	checked := state.Checked{Name: name, Damaged: []state.DamagedVersion{}}
	kept, err := c.Versions(c.ctx, name, 0)
	if err != nil {
		checked.Damaged = append(checked.Damaged, state.DamagedVersion{Current: true, Cause: err.Error()})
		return checked, c.accessFailure(err)
	}
	for _, v := range slices.Backward(kept.Versions) {
		var err error
		if !v.Deleted {
			err = c.ReadState(c.ctx, name, v.Number, io.Discard)
		}
		if err == nil {
			checked.Whole++
			continue
		}
		failure := c.accessFailure(err)
		if failure != nil {
			return checked, failure
		}
		if c.versionStillExists(name, v.Number) {
			damage := state.DamagedVersion{Number: v.Number, Current: v.Number == kept.Current, Cause: err.Error()}
			checked.Damaged = append(checked.Damaged, damage)
		}
	}
	return checked, nil
}

// accessFailure tells why a read failed. It returns an error if the caller was refused or the daemon or its store is
// unreachable, and nil if the state itself must be damaged.
func (c caller) accessFailure(err error) error {
	_, denied := errors.AsType[*client.AccessError](err)
	if denied || errors.Is(err, context.Canceled) {
		return err
	}
	_, err = c.States(c.ctx, "", lease.Page{Limit: 1})
	return err
}

// versionStillExists tells a version that is unreadable from one that a write has pruned meanwhile.
func (c caller) versionStillExists(name string, number uint64) bool {
	kept, err := c.Versions(c.ctx, name, 0)
	return err != nil || slices.ContainsFunc(kept.Versions, func(v lease.Version) bool { return v.Number == number })
}

func printCheck(c caller, report checkReport) {
	for _, fault := range report.Faults {
		c.line("damaged: %s", fault)
	}
	wholeNames, wholeVersions := 0, 0
	for _, name := range report.Names {
		wholeVersions += name.Whole
		if len(name.Damaged) == 0 {
			wholeNames++
		}
		for _, d := range name.Damaged {
			which := fmt.Sprint("version ", d.Number)
			if d.Current {
				which = "the current state"
			}
			c.line("damaged: %s of %s: %s", which, name.Name, d.Cause)
		}
	}
	c.line("whole: %d of %s, and %s", wholeNames, counted(len(report.Names), "name"), counted(wholeVersions, "version"))
	switch {
	case len(report.Faults) > 0:
		c.line("Names and recent writes may be missing. Fill a new folder with `lockd restore FILE --store NEW`.")
		c.line("If you have no backup, `lockd backup FILE --store DIR --skip-damaged` saves what is whole.")
	case !report.Whole:
		c.line("`lockd state restore NAME VERSION` makes a whole version the state; `lockd restore` fills a new store.")
	}
}
