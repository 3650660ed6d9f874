package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/identity"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// noteTimeout bounds reading and writing the backend's note, since the caller may not be able to reach the backend.
const noteTimeout = 30 * time.Second

// ackRequest is one lockd ack. The daemon, a note in the backend, or both may have recorded the unclean ending.
type ackRequest struct {
	*lease.Intervention
	cmd      *cobra.Command
	name     string
	place    string
	noDaemon bool
}

func ackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ack NAME --reason TEXT",
		Short: "Clear the warning about a run that did not finish, once you have checked it",
		Long: `Clear the warning about a run that did not finish (an unclean ending), and record who cleared it and why.
If NAME is a state in a backend, such as s3/BUCKET/KEY, the note beside its lock is updated too. That needs no daemon.`,
		Example: "  lockd ack s3/acme-state/prod/network.tfstate --reason 'the plan shows no drift'",
		Args:    oneName,
	}
	a := &ackRequest{Intervention: interventionFlags(cmd), cmd: cmd}
	cmd.Flag("reason").Usage = "what you checked, which is recorded with the ending"
	cmd.Flags().StringVar(&a.place, "in", "",
		"the `PLACE` that holds the state's lock, where NAME does not show it, such as dynamodb://TABLE")
	cmd.Flags().BoolVar(&a.noDaemon, "no-daemon", false, "update only the note in the backend, and call no daemon")
	return callsDaemon(cmd, func(c caller, args []string) error {
		if strings.TrimSpace(a.Reason) == "" {
			return errors.New("say what was checked, as in --reason 'the plan shows no drift'")
		}
		a.name = args[0]
		ended, err := a.run(c)
		if err != nil {
			return err
		}
		return show(c, lease.History{Leases: ended}, func() {
			if len(ended) == 0 {
				c.line("%s has no unclean ending", a.name)
			}
			for _, e := range ended {
				c.line("%s: acknowledged that the lease of %s ended as %s at %s",
					a.name, describe.Holder(e.Lease), e.End, localTime(e.EndedAt))
			}
		})
	})
}

func (a *ackRequest) run(c caller) ([]lease.Ended, error) {
	if a.noDaemon {
		return a.inBackendAlone(c.ctx)
	}
	ended, err := c.Acknowledge(c.ctx, a.name, *a.Intervention)
	needsDaemon := a.cmd.Flags().Changed("addr") || a.cmd.Flags().Changed("no-daemon")
	if errors.Is(err, syscall.ECONNREFUSED) && !needsDaemon {
		noted, noteErr := a.inBackendAlone(c.ctx)
		if errors.Is(noteErr, errNoPlace) {
			return nil, err
		}
		return noted, noteErr
	}
	if err != nil || ended == nil && a.ID != "" {
		return listOf(nil), err
	}
	noted, err := a.inBackend(c.ctx)
	switch {
	case errors.Is(err, errNoPlace):
	case err != nil && (ended == nil || a.place != ""):
		return nil, fmt.Errorf("the daemon has no unclean ending left, but the backend's note may: %w", err)
	case err != nil:
		a.cmd.PrintErrln(text.Printable("lockd: warning: the backend's note may go on warning of it: " + err.Error()))
	case noted != nil && ended != nil && noted.Who != ended.Who:
		return []lease.Ended{*ended, *noted}, nil // a run with no daemon has died too
	}
	return listOf(cmp.Or(ended, noted)), nil
}

func (a *ackRequest) inBackendAlone(ctx context.Context) ([]lease.Ended, error) {
	if a.ID != "" {
		return nil, errors.New("--id needs a daemon; a backend's note holds only the last ending")
	}
	noted, err := a.inBackend(ctx)
	if errors.Is(err, errNoPlace) {
		return nil, fmt.Errorf("%w; add --in PLACE, or use a daemon", err)
	}
	return listOf(noted), err
}

func (a *ackRequest) inBackend(ctx context.Context) (*lease.Ended, error) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	return ackInBackend(ctx, a.name, a.place, cmp.Or(a.Who, identity.Who()), a.Reason)
}

// listOf never returns nil, so that JSON shows an empty list.
func listOf(e *lease.Ended) []lease.Ended {
	if e == nil {
		return []lease.Ended{}
	}
	return []lease.Ended{*e}
}
