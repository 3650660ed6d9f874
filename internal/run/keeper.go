package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/run/launch"
	"github.com/lockd/lockd/pkg/lease"
)

// Keeper is the main function of the process named [launch.KeeperName].
func Keeper() int {
	signals := catchSignals()
	fd, err := strconv.Atoi(os.Args[len(os.Args)-1])
	if err != nil {
		return exitFailed
	}
	syscall.CloseOnExec(fd)
	l := newLink(fd)
	first := (<-l.received).Start
	if first == nil {
		return exitFailed
	}
	for i, arg := range first.Argv {
		first.Spec.Argv[i] = string(arg)
	}
	s := &supervisor{
		spec: first.Spec, out: newNotices(), signals: signals, front: l.received,
		share: func(p progress) { l.send(message{Progress: &p}) },
	}
	flushOutput := carryOutput(first.Pipes)
	code := s.keep(first)
	flushOutput()
	s.out.flush()
	l.send(message{Exit: &code})
	return code
}

// failure is an error with the exit code that it ends the run with.
type failure struct {
	error
	code int
}

func (s *supervisor) keep(first *start) int {
	ctx, whichSignal := s.untilSignalled()
	command, err := s.prepare(ctx)
	if sig := whichSignal(); sig != 0 {
		err = failure{fmt.Errorf("got %s; the command was not started", unix.SignalName(sig)), exitFor(sig)}
	}
	if err == nil {
		if first.TrackingID != "" {
			command.env[launch.TrackingVariable] = first.TrackingID
		}
		err = s.spawn(command, commandFiles(first.Pipes))
	}
	if closeWriters(first.Pipes); err == nil {
		return s.supervise()
	}
	f, ok := errors.AsType[failure](err)
	if !ok {
		f = failure{err, exitFailed}
	}
	s.out.say("%v", err)
	s.release(lease.Outcome{ExitCode: f.code})
	return f.code
}

// command is what is ready to be started.
type command struct {
	path string
	argv []string
	env  environment
}

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil && !errors.Is(err, exec.ErrDot) { // a shell, too, runs what PATH finds in "."
		return "", cannotRun(name, errors.Unwrap(err))
	}
	return path, nil
}

func cannotRun(name string, cause error) error {
	f := failure{fmt.Errorf("cannot run %s: %w", name, cause), exitCannotRun}
	if errors.Is(cause, exec.ErrNotFound) || errors.Is(cause, fs.ErrNotExist) {
		f.code = exitNotFound
	}
	return f
}

func (s *supervisor) spawn(c command, files []uintptr) error {
	if err := process.AdoptOrphans(); err != nil {
		return err
	}
	s.share(s.progress)
	// The command inherits the ignoring of SIGHUP, which would kill Terraform uncleanly; it gets a gentle stop instead.
	underNohup := signal.Ignored(syscall.SIGHUP)
	signal.Ignore(syscall.SIGHUP)
	pid, err := syscall.ForkExec(c.path, c.argv, &syscall.ProcAttr{Env: c.env.list(), Files: files})
	if !underNohup {
		signal.Notify(s.signals, syscall.SIGHUP)
	}
	if err != nil {
		return cannotRun(s.spec.Argv[0], err)
	}
	// A run that is suspended at a terminal is alive, and keeps its lease.
	signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	s.Main = pid
	s.share(s.progress)
	for len(s.signals) > 0 {
		if sig, ok := asStopSignal(<-s.signals); ok {
			s.begin(stopFor(sig, false)) // it may have been sent before the command was there to get it
		}
	}
	return nil
}
