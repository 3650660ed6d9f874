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
	cmd := &cobra.Command{Use: "put NAME FILE", Short: "Make a file the state, as a new version; - reads stdin", Args: nameAnd("FILE")}
	request := leaseFlags(cmd, "state put")
	return calling(cmd, func(c caller, args []string) error {
		content, done, err := openState(args[1], cmd.InOrStdin())
		if err != nil {
			return err
		}
		defer done()
		// State is opaque to lockd, so this is no reason to refuse.
		if _, err := tfstate.Read(io.NewSectionReader(content, 0, content.Size())); err != nil {
			c.note("note on %s: %v", args[1], err)
		}
		return c.addVersion(args[0], *request, func(ctx context.Context, l *client.Lease) (uint64, error) { return l.WriteState(ctx, content) })
	})
}

func stateRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore NAME VERSION", Short: "Make an earlier or a refused version the state, as a new version", Args: nameAnd("VERSION")}
	request := leaseFlags(cmd, "state restore")
	return calling(cmd, func(c caller, args []string) error {
		number, err := versionNumber(args[1])
		if err != nil {
			return err
		}
		return c.addVersion(args[0], *request, func(ctx context.Context, l *client.Lease) (uint64, error) { return l.RestoreState(ctx, number) })
	})
}

func nameAnd(second string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 2 {
			return fmt.Errorf("this takes a NAME and a %s, and got %s; usage: %s", second, counted(len(args), "argument"), cmd.UseLine())
		}
		return lease.CheckName(args[0])
	}
}

func versionNumber(text string) (uint64, error) {
	number, err := strconv.ParseUint(text, 10, 63)
	if err != nil || number == 0 {
		return 0, fmt.Errorf("the version %.40q is not a number from 1 up; `lockd state versions NAME` lists them", text)
	}
	return number, nil
}

func leaseFlags(cmd *cobra.Command, operation string) *client.Request {
	request := &client.Request{Operation: operation}
	durationVar(cmd, &request.Wait, "wait", "how long to queue if the name is held (default not at all)")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "why, for the history")
	cmd.Flags().StringVar(&request.Who, "who", "", "your name (default user@host)")
	return request
}

// openState keeps what comes from a pipe in memory: it may have to be sent twice, and has secrets that no disk should see.
func openState(path string, stdin io.Reader) (content *io.SectionReader, done func(), err error) {
	done = func() {}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, nil, err
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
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

// addVersion writes under a lease of its own, or under that of the run which this command is part of.
func (c caller) addVersion(name string, request client.Request, write func(context.Context, *client.Lease) (uint64, error)) error {
	ctx, stop := interruptible(c.ctx)
	defer stop()
	l, joined, err := c.leaseOn(ctx, name, request)
	if err != nil {
		return err
	}
	number, err := write(ctx, l)
	if joined {
		l.Detach()
	} else {
		c.release(l, err)
	}
	if err != nil {
		return err
	}
	result := struct {
		Name    string `json:"name"`
		Version uint64 `json:"version"`
	}{name, number}
	return show(c, result, func() { c.line("the state of %s is now version %d", name, number) })
}

func (c caller) leaseOn(ctx context.Context, name string, request client.Request) (l *client.Lease, joined bool, err error) {
	return leaser.JoinOrAcquire(ctx, c.Client, name, run.EnclosingSecret(name), request)
}

func (c caller) release(l *client.Lease, workErr error) {
	var outcome lease.Outcome
	if workErr != nil {
		outcome.ExitCode = 1
	}
	ctx, cancel := context.WithTimeout(c.ctx, 10*time.Second)
	defer cancel()
	if err := l.Finish(ctx, outcome); err != nil {
		c.note("%v", err)
	}
}
