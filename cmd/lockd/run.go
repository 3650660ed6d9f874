package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/run"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

var errNameNeedsDaemon = errors.New("a NAME is a lease on a daemon, which --no-daemon (LOCKD_NO_DAEMON) rules out")

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [NAME] [flags] -- COMMAND...",
		Short: "Run a command with locks that free themselves",
		Long: `Run COMMAND, which is terraform, tofu, terragrunt or pulumi, or a script or Makefile that starts them.
Each state is locked in its own backend. The lock lasts while the run is alive, and frees itself if the run dies.
No daemon is needed. With one, runs also queue fairly and follow its policies. On a backend that lockd does not
cover, the command keeps its own locking.

With NAME, the run also waits for the daemon's lease on that name. A module with an empty backend "http" {} block
then keeps its state in lockd, under NAME.

On SIGINT, SIGTERM or SIGHUP, at the soft timeout, on lockd cancel, or if the lease is lost, the command gets one
SIGINT and time to finish. Whatever is left is killed at --timeout or after --grace (with neither, 30 minutes).

Exit codes: the command's own; 75 the lock was not granted in time; 123 it was lost; 124 soft timeout;
137 killed; 125 lockd failed or refused; 126 the command cannot be run; 127 it was not found.`,
		Example: `  lockd run -- terraform apply
  lockd run --timeout 50m -- make deploy
  lockd run prod/network --soft-timeout 15m --timeout 20m -- terraform apply`,
		DisableFlagsInUseLine: true,
		Args:                  nameAndCommand,
		ValidArgsFunction:     completeName,
	}
	readSpec := runFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, dash := readSpec(), cmd.ArgsLenAtDash()
		spec.Argv = args[dash:]
		if dash > 0 && spec.Mode == run.NoDaemon {
			return fmt.Errorf("%w; leave the NAME out, and each state's own lock is used", errNameNeedsDaemon)
		}
		if dash > 0 {
			spec.Name, spec.Mode = args[0], run.WithDaemon
		}
		code, err := run.Front(spec)
		if err == nil && code != 0 {
			return exitStatus(code)
		}
		return err
	}
	return cmd
}

// flagsNotForShims are the flags that a run does not pass on to its shims: the limits cover the run as a whole, and
// the token is a secret.
var flagsNotForShims = []string{"soft-timeout", "timeout", "soft-deadline", "deadline", "token"}

// runFlags gives cmd the flags of a run, and returns the function that reads them once they are parsed.
func runFlags(cmd *cobra.Command) (read func() run.Spec) {
	spec := run.Spec{Started: time.Now()}
	var grace time.Duration
	readDaemon := modeFlags(cmd)
	durationVar(cmd, &spec.TTL, "ttl",
		"how long the lock lasts after its last renewal, if the machine is lost (default 2m, or the policy's)")
	durationVar(cmd, &spec.Wait, "wait", "how long to wait for the lock; 0s means not at all (default for ever)")
	durationVar(cmd, &spec.SoftTimeout, "soft-timeout", "stop the command gently this long after lockd run started")
	durationVar(cmd, &spec.Timeout, "timeout", "kill the command this long after lockd run started")
	durationVar(cmd, &grace, "grace", "kill the command this long after a gentle stop began")
	timeVar(cmd, &spec.SoftDeadline, "soft-deadline",
		"stop the command gently at this RFC 3339 `TIME`, which several steps can share")
	timeVar(cmd, &spec.Deadline, "deadline", "kill the command at this RFC 3339 `TIME`, which several steps can share")
	flags := cmd.Flags()
	flags.BoolVar(&spec.Shared, "shared", false, "share the lock with other shared runs, as plans can")
	flags.BoolVar(&spec.Strict, "strict", false,
		"refuse to run, with exit code 125, where a dead run would leave a lock that lockd cannot free")
	flags.BoolVar(&spec.AllowOtherModule, "allow-other-module", false,
		"run even if the state that lockd stores seems to belong to another root module")
	flags.StringVar(&spec.Who, "who", "", "the name to show as the lock's holder (default user@host)")
	flags.StringVar(&spec.Operation, "operation", "",
		"what the run does, such as plan or apply (default from the command)")
	flags.StringVar(&spec.Reason, "reason", "", "the reason for the run, which is shown to those who wait")
	flags.StringVar(&spec.URL, "url", "", "the URL at which the run can be followed (default the CI job's)")
	return func() run.Spec {
		spec.Daemon = readDaemon()
		if !flags.Changed("wait") {
			spec.Wait = client.Forever
		}
		if flags.Changed("grace") {
			spec.Grace = &grace
		}
		flags.Visit(func(flag *pflag.Flag) {
			value := flag.Value.String()
			if value == "" && flag.Value.Type() == "duration" {
				value = "0s"
			}
			if !slices.Contains(flagsNotForShims, flag.Name) {
				spec.Flags = append(spec.Flags, "--"+flag.Name+"="+value)
			}
		})
		return spec
	}
}

// modeFlags gives cmd the flags that say whether there is a daemon, and where.
func modeFlags(cmd *cobra.Command) (read func() run.Daemon) {
	options := daemonFlags(cmd)
	noDaemon := cmd.Flags().Bool("no-daemon", false,
		"use only the backend's own lock; --no-daemon=false requires a daemon (default: use one if it listens)")
	return func() run.Daemon {
		d := run.Daemon{Addr: options.Addr, Token: options.Token, Audience: options.Audience, CACert: options.CACert}
		switch {
		case *noDaemon:
			d.Mode = run.NoDaemon
		case cmd.Flags().Changed("no-daemon"), cmd.Flags().Changed("addr"):
			d.Mode = run.WithDaemon
		}
		return d
	}
}

func nameAndCommand(cmd *cobra.Command, args []string) error {
	const example = ", as in: lockd run -- terraform apply, or lockd run prod/network -- terraform apply"
	dash := cmd.ArgsLenAtDash()
	switch {
	case dash < 0 || dash == len(args):
		return errors.New("put the command after --" + example)
	case dash == 0:
		return nil
	case dash > 1:
		return errors.New("give one NAME before --" + example)
	}
	return lease.CheckName(args[0])
}
