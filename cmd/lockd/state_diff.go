package main

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/tfstate"
	"github.com/lockd/lockd/pkg/lease"
)

type stateDiff struct {
	Name    string `json:"name"`
	Version uint64 `json:"version"`
	// Current is 0 if there is no state.
	Current uint64 `json:"current"`
	tfstate.Difference
}

func stateDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff NAME [VERSION]",
		Short: "Show which resources a version of a state has that the current state lacks",
		Long: `Compare a version of a state with the current state. VERSION defaults to the last refused one.
It prints the addresses of resources, and never a value.`,
		Args: cobra.RangeArgs(1, 2),
	}
	return callsDaemon(cmd, func(c caller, args []string) error {
		kept, err := c.Versions(c.ctx, args[0], 0)
		if err != nil {
			return err
		}
		diff := stateDiff{Name: args[0], Current: kept.Current}
		if len(args) == 2 {
			diff.Version, err = versionNumber(args[1])
		} else {
			diff.Version, err = lastRefused(args[0], kept.Versions)
		}
		if err != nil {
			return err
		}
		version, err := c.resources(diff.Name, diff.Version)
		if err != nil {
			return err
		}
		current, err := c.resources(diff.Name, diff.Current)
		if err != nil {
			return err
		}
		diff.Difference = tfstate.Compare(version, current)
		return show(c, diff, func() { printDiff(c, diff) })
	})
}

// lastRefused returns the newest refused version. versions come newest first.
func lastRefused(name string, versions []lease.Version) (uint64, error) {
	i := slices.IndexFunc(versions, func(v lease.Version) bool { return v.Refused != "" })
	if i < 0 {
		return 0, fmt.Errorf("%s keeps no refused version; name one to compare, as in: lockd state diff NAME 7", name)
	}
	return versions[i].Number, nil
}

// resources returns the resources that a version lists. Version 0 stands for no state, which lists none.
func (c caller) resources(name string, version uint64) (tfstate.Resources, error) {
	if version == 0 {
		return nil, nil
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(c.ReadState(c.ctx, name, version, w)) }()
	found, err := tfstate.Read(r)
	_, unreadable := errors.AsType[*tfstate.FormatError](err)
	if unreadable {
		err = fmt.Errorf("cannot list the resources of version %d: %w", version, err)
	}
	return found, err
}

func printDiff(c caller, d stateDiff) {
	if d.Current == 0 {
		c.line("%s has no current state.", d.Name)
	} else {
		c.line("The current state of %s is version %d.", d.Name, d.Current)
	}
	if len(d.Missing)+len(d.Different) == 0 {
		c.line("It lacks nothing that version %d lists.", d.Version)
	}
	for _, group := range []struct {
		heading   string
		addresses []string
	}{
		{"Only in version %d; import what still exists:", d.Missing},
		{"With another id in version %d; its object may exist beside the current one:", d.Different},
		{"Not in version %d; made since, or destroyed by its run:", d.Extra},
	} {
		if len(group.addresses) > 0 {
			c.line("")
			c.line(group.heading, d.Version)
		}
		for _, address := range group.addresses {
			c.line("  %s", address)
		}
	}
}
