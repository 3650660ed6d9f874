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
		Use: "diff NAME [VERSION]", Short: "Show which resources a version lists that the current state lacks", Args: cobra.RangeArgs(1, 2),
		Long: "Compare a version, by default the last refused one, with the current state.\nIt prints the addresses of resources, and never a value.",
	}
	return calling(cmd, func(c caller, args []string) error {
		kept, err := c.Versions(c.ctx, args[0], 0)
		if err != nil {
			return err
		}
		diff := stateDiff{Name: args[0], Current: kept.Current}
		if len(args) == 2 {
			diff.Version, err = versionNumber(args[1])
		} else if i := slices.IndexFunc(kept.Versions, func(v lease.Version) bool { return v.Refused != "" }); i >= 0 {
			diff.Version = kept.Versions[i].Number
		} else {
			err = fmt.Errorf("%s keeps no refused version; name one to compare, as in: lockd state diff NAME 7", args[0])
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

// resources has none for version 0.
func (c caller) resources(name string, version uint64) (tfstate.Resources, error) {
	if version == 0 {
		return nil, nil
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(c.ReadState(c.ctx, name, version, w)) }()
	found, err := tfstate.Read(r)
	if _, unreadable := errors.AsType[*tfstate.FormatError](err); unreadable {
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
