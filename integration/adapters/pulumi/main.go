// Command pulumi stands in for Pulumi's CLI, which the tests do not install. Pulumi's own code finds the project, the
// backend and the stack, and takes and releases the lock. In place of an update it waits at a gate: if GATE is set, it
// makes the file GATE.reached and waits for GATE.open, or for SIGINT.
//
// It is a module of its own, so that nothing else compiles Pulumi's dependencies or is held to their versions.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/pulumi/pulumi/pkg/v3/backend"
	"github.com/pulumi/pulumi/pkg/v3/backend/diy"
	"github.com/pulumi/pulumi/pkg/v3/backend/state"
	"github.com/pulumi/pulumi/pkg/v3/workspace"
	"github.com/pulumi/pulumi/sdk/v3/go/common/env"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/cmdutil"
	"github.com/spf13/pflag"
)

func main() {
	stack, dir := pflag.StringP("stack", "s", "", ""), pflag.StringP("cwd", "C", ".", "")
	pflag.BoolP("yes", "y", false, "")
	pflag.Parse()
	err := os.Chdir(*dir)
	if err == nil {
		err = run(context.Background(), pflag.Args(), *stack)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stack string) error {
	project, _, err := workspace.Instance.ReadProject("")
	if err != nil {
		return err
	}
	if args[0] == "login" {
		_, err := diy.Login(ctx, cmdutil.Diag(), args[1], project)
		return err
	}
	url, err := workspace.GetCurrentCloudURL(workspace.Instance, env.Global(), project)
	if err != nil {
		return err
	}
	b, err := diy.New(ctx, cmdutil.Diag(), url, project)
	if err != nil {
		return err
	}
	switch command := strings.Join(args[:min(2, len(args))], " "); command {
	case "stack init":
		ref, err := b.ParseStackReference(args[2])
		if err == nil {
			_, err = b.CreateStack(ctx, ref, "", nil, nil)
		}
		if err != nil {
			return err
		}
		return state.SetCurrentStack(workspace.Instance, state.BackendURLKey(b), ref.FullyQualifiedName().String())
	case "up":
		ref, err := reference(ctx, b, stack)
		if err != nil {
			return err
		}
		return update(ctx, b, ref)
	default:
		return fmt.Errorf("the stand-in cannot %s", command)
	}
}

func reference(ctx context.Context, b diy.Backend, stack string) (backend.StackReference, error) {
	if stack != "" {
		return b.ParseStackReference(stack)
	}
	selected, err := state.CurrentStack(ctx, workspace.Instance, b)
	if selected == nil {
		return nil, cmp.Or(err, errors.New("no stack is selected"))
	}
	return selected.Ref(), nil
}

func update(ctx context.Context, b diy.Backend, ref backend.StackReference) error {
	interrupted, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if err := b.Lock(ctx, ref); err != nil {
		return err
	}
	defer b.(interface {
		Unlock(context.Context, backend.StackReference)
	}).Unlock(ctx, ref)
	fmt.Println("updating", ref.FullyQualifiedName())
	gate := os.Getenv("GATE")
	if gate == "" {
		return nil
	}
	if err := os.WriteFile(gate+".reached", nil, 0o600); err != nil {
		return err
	}
	for interrupted.Err() == nil {
		if _, err := os.Stat(gate + ".open"); err == nil {
			return nil
		}
		time.Sleep(20 * time.Millisecond)
	}
	return errors.New("update canceled")
}
