package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/run"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/internal/tfstate"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func statePutCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "put NAME FILE",
		Short: "Store a file as the new version of a state; a FILE of - reads standard input",
		Args:  nameAnd("FILE"),
	}
	request := leaseFlags(cmd, "state put")
	return callsDaemon(cmd, func(c caller, args []string) error {
		content, done, err := openState(args[1], cmd.InOrStdin())
		if err != nil {
			return err
		}
		defer done()
		// State is opaque to lockd, so this is no reason to refuse.
		_, err = tfstate.Read(io.NewSectionReader(content, 0, content.Size()))
		if err != nil {
			c.note("note on %s: %v", args[1], err)
		}
		return c.addVersion(args[0], *request, func(ctx context.Context, l *client.Lease) (uint64, error) {
			return l.WriteState(ctx, content)
		})
	})
}

func stateRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore NAME VERSION",
		Short: "Store a copy of an earlier or a refused version as the new version of a state",
		Args:  nameAnd("VERSION"),
	}
	request := leaseFlags(cmd, "state restore")
	return callsDaemon(cmd, func(c caller, args []string) error {
		number, err := versionNumber(args[1])
		if err != nil {
			return err
		}
		return c.addVersion(args[0], *request, func(ctx context.Context, l *client.Lease) (uint64, error) {
			return l.RestoreState(ctx, number)
		})
	})
}

func nameAnd(second string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 2 {
			return fmt.Errorf("this takes a NAME and a %s, and got %s; usage: %s",
				second, counted(len(args), "argument"), cmd.UseLine())
		}
		return lease.CheckName(args[0])
	}
}

func versionNumber(text string) (uint64, error) {
	number, err := strconv.ParseUint(text, 10, 63)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("the version %.40q is not a number from 1 up; `lockd state versions NAME` lists them",
			text)
	}
	return number, nil
}

func leaseFlags(cmd *cobra.Command, operation string) *client.Request {
	request := &client.Request{Operation: operation}
	durationVar(cmd, &request.Wait, "wait", "how long to wait if the name is held (default not at all)")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "the reason, which goes into the history")
	whoVar(cmd, &request.Who)
	return request
}

// openState opens a file, or reads a pipe into memory. The content may have to be sent twice, and its secrets must
// not go into a temporary file.
func openState(path string, stdin io.Reader) (content *io.SectionReader, done func(), err error) {
	done = func() {}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, nil, err
		}
		info, err := file.Stat()
		if err == nil && info.Mode().IsRegular() {
			content = io.NewSectionReader(file, 0, info.Size())
		}
		stdin, done = file, func() { file.Close() }
	}
	limit := state.LocalLimits.Size
	if content == nil {
		var data []byte
		data, err = io.ReadAll(io.LimitReader(stdin, limit+1))
		content = io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	}
	switch {
	case err != nil:
	case content.Size() == 0:
		err = fmt.Errorf("%s is empty, which Terraform would read as no state", path)
	case content.Size() > limit:
		err = fmt.Errorf("%w: the limit is %d MiB", state.ErrTooLarge, limit>>20)
	}
	if err != nil {
		done()
		return nil, nil, err
	}
	return content, done, nil
}

// versionWriter makes a new version of a state, and returns its number.
type versionWriter func(context.Context, *client.Lease) (uint64, error)

func (c caller) addVersion(name string, request client.Request, write versionWriter) error {
	var number uint64
	err := c.underLease(name, request, func(ctx context.Context, l *client.Lease) (err error) {
		number, err = write(ctx, l)
		return err
	})
	if err != nil {
		return err
	}
	result := struct {
		Name    string `json:"name"`
		Version uint64 `json:"version"`
	}{name, number}
	return show(c, result, func() { c.line("the state of %s is now version %d", name, number) })
}

// underLease calls work under a new lease on name, or under the lease of the run that this command is part of.
func (c caller) underLease(name string, request client.Request, work func(context.Context, *client.Lease) error) error {
	ctx, stop := interruptible(c.ctx)
	defer stop()
	l, joined, err := leaser.JoinOrAcquire(ctx, c.Client, name, run.EnclosingSecret(name), request)
	if err != nil {
		return err
	}
	err = work(ctx, l)
	if joined {
		l.Detach()
	} else {
		c.release(l, err)
	}
	return err
}

func (c caller) release(l *client.Lease, workErr error) {
	var outcome lease.Outcome
	if workErr != nil {
		outcome.ExitCode = 1
	}
	ctx, cancel := context.WithTimeout(c.ctx, 10*time.Second)
	defer cancel()
	err := l.Finish(ctx, outcome)
	if err != nil {
		c.note("%v", err)
	}
}
