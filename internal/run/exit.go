package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/pkg/lease"
)

// exitError is an error with the exit code that it ends the run with.
type exitError struct {
	error
	code int
}

// exitCodeOf returns the exit code of a run that fails with err.
func exitCodeOf(err error) int {
	exit, hasCode := errors.AsType[exitError](err)
	if !hasCode {
		return supervise.ExitFailed
	}
	return exit.code
}

// notStarted is the error of a run that ends before its command starts.
func notStarted(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format+"; the command was not started", args...), code}
}

func cannotRun(name string, cause error) error {
	f := exitError{fmt.Errorf("cannot run %s: %w", name, cause), supervise.ExitCannotRun}
	if errors.Is(cause, exec.ErrNotFound) || errors.Is(cause, fs.ErrNotExist) {
		f.code = supervise.ExitNotFound
	}
	return f
}

// withExitCode gives an error of the leaser its exit code.
func withExitCode(err error) error {
	_, notGranted := errors.AsType[leaser.NotGranted](err)
	_, gone := errors.AsType[*lease.GoneError](err)
	switch {
	case notGranted:
		return exitError{err, supervise.ExitNotGranted}
	case gone:
		return exitError{err, supervise.ExitLost}
	}
	return err
}
