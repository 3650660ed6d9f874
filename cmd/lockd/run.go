package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/run"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func runCommand() *cobra.Command {
	spec := run.Spec{Started: time.Now()}
	var grace time.Duration
	var deadline string
	var daemon *client.Options
	cmd := &cobra.Command{
		Use:   "run [NAME] [flags] -- COMMAND...",
		Short: "Run a command under a lease",
		Long: `Wait for the lease on NAME, run COMMAND, and release the lease when it ends or dies.
An empty backend "http" {} keeps its state in lockd, under NAME.

Without NAME, COMMAND must be terraform, tofu, terragrunt or pulumi. lockd then takes the name from the folder's
own backend (S3, Pulumi's file:// or s3://, or this lockd), and makes that backend's lock free itself too.

On SIGINT, SIGTERM or SIGHUP, at the soft timeout, on lockd cancel, or if the lease is lost, the command gets one
SIGINT and time to finish. Whatever is left is killed at --timeout or after --grace (with neither, 30 minutes).

Exit codes: the command's own; 75 the lease was not granted in time; 123 it was lost; 124 soft timeout;
137 killed; 125 lockd failed; 126 the command cannot be run; 127 it was not found.`,
		Example:               "  lockd run prod/network --soft-timeout 15m --timeout 20m -- terraform apply\n  lockd run -- terraform apply",
		DisableFlagsInUseLine: true,
		Args:                  nameAndCommand,
		ValidArgsFunction:     completeName,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			dash := cmd.ArgsLenAtDash()
			if spec.Argv = args[dash:]; dash > 0 {
				spec.Name = args[0]
			}
			spec.Addr, spec.Token, spec.Audience, spec.CACert = daemon.Addr, daemon.Token, daemon.Audience, daemon.CACert
			if !cmd.Flags().Changed("wait") {
				spec.Wait = client.Forever
			}
			if cmd.Flags().Changed("grace") {
				spec.Grace = &grace
			}
			if deadline != "" {
				if spec.Deadline, err = time.Parse(time.RFC3339, deadline); err != nil {
					return fmt.Errorf("the deadline (LOCKD_DEADLINE) is %q; it must be an RFC 3339 time such as 2026-01-02T15:04:05Z", deadline)
				}
			}
			code, err := run.Front(spec)
			if err == nil && code != 0 {
				return exitStatus(code)
			}
			return err
		},
	}
	daemon = daemonFlags(cmd)
	durationVar(cmd, &spec.TTL, "ttl", "how long the lease outlasts a lost machine (default 2m, or the policy's)")
	durationVar(cmd, &spec.Wait, "wait", "how long to queue; 0s for not at all (default for ever)")
	durationVar(cmd, &spec.SoftTimeout, "soft-timeout", "stop the command gently this long after lockd run started")
	durationVar(cmd, &spec.Timeout, "timeout", "kill it this long after lockd run started")
	durationVar(cmd, &grace, "grace", "kill it this long after a stop began")
	flags := cmd.Flags()
	flags.StringVar(&deadline, "deadline", "", "kill it at this RFC 3339 `TIME`, which several steps can share")
	flags.BoolVar(&spec.Shared, "shared", false, "run beside other shared runs; for plans")
	flags.StringVar(&spec.Who, "who", "", "the holder's name (default user@host)")
	flags.StringVar(&spec.Operation, "operation", "", "what the run does, such as plan or apply (default from the command)")
	flags.StringVar(&spec.Reason, "reason", "", "why, for those who wait")
	flags.StringVar(&spec.URL, "url", "", "where the run can be followed (default the CI run's)")
	return cmd
}

func nameAndCommand(cmd *cobra.Command, args []string) error {
	const example = ", as in: lockd run prod/network -- terraform apply"
	switch dash := cmd.ArgsLenAtDash(); {
	case dash < 0 || dash == len(args):
		return errors.New("put the command after --" + example)
	case dash == 0:
		return nil
	case dash > 1:
		return errors.New("give one NAME before --" + example)
	}
	return lease.CheckName(args[0])
}
