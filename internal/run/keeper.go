package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/supervise/launch"
)

// Keeper is the main function of the process named [launch.KeeperName].
func Keeper() int {
	signals := supervise.CatchSignals()
	fd, err := strconv.Atoi(os.Args[len(os.Args)-1])
	if err != nil {
		return supervise.ExitFailed
	}
	syscall.CloseOnExec(fd)
	l := newLink(fd)
	first := (<-l.received).Start
	if first == nil {
		return supervise.ExitFailed
	}
	for i, arg := range first.Argv {
		first.Spec.Argv[i] = string(arg)
	}
	syscall.CloseOnExec(first.Lifeline[0])
	syscall.CloseOnExec(first.Lifeline[1])
	r := newRunner(first.Spec, progress{Enclosing: enclosingFolders(first.Spec.Shim)}, signals, first.Lifeline[0])
	r.listenTo(l)
	flushOutput := supervise.CarryOutput(first.Pipes)
	code := r.keep(first)
	flushOutput()
	r.out.Flush()
	l.send(message{Exit: &code})
	return code
}

func (r *runner) listenTo(l link) {
	var unheard atomic.Int64
	r.tell = func(p progress) {
		unheard.Add(1)
		l.send(message{Progress: &p})
	}
	r.frontIsBehind = func() bool { return unheard.Load() > 0 }
	signals := make(chan syscall.Signal, 16)
	r.supervisor.Front = signals
	go func() {
		defer close(signals)
		for m := range l.received {
			if m.Heard {
				unheard.Add(-1)
			} else {
				signals <- m.Signal
			}
		}
	}()
}

func (r *runner) keep(first *start) int {
	ctx, whichSignal := r.supervisor.UntilSignalled()
	command, err := r.prepare(ctx)
	sig := whichSignal()
	if sig != 0 {
		stop := supervise.StopFor(sig, false)
		err = notStarted(supervise.ExitFor(stop.Signal), "%s", stop.Why)
	}
	if err == nil {
		if first.TrackingID != "" {
			command.env[launch.TrackingVariable] = first.TrackingID
		}
		err = r.spawn(command, first.Pipes)
	}
	supervise.CloseWriters(first.Pipes)
	if err == nil {
		return r.see()
	}
	f, hasCode := errors.AsType[failure](err)
	if !hasCode {
		f.code = supervise.ExitFailed
	}
	r.out.Say("%v", err)
	r.release(ending{ExitCode: f.code})
	return f.code
}

// command is what is ready to be started.
type command struct {
	path string
	argv []string
	env  environment
	// startPaused is as in driver.Target.
	startPaused bool
}

func cannotRun(name string, cause error) error {
	f := failure{fmt.Errorf("cannot run %s: %w", name, cause), supervise.ExitCannotRun}
	if errors.Is(cause, exec.ErrNotFound) || errors.Is(cause, fs.ErrNotExist) {
		f.code = supervise.ExitNotFound
	}
	return f
}

func (r *runner) spawn(c command, pipes []supervise.Pipe) error {
	r.Halt.At = r.place.Situation().SafeUntil
	r.Fenced = r.Halt.At.IsZero()
	if !r.Fenced {
		_, _ = unix.FcntlInt(uintptr(r.lifeline), unix.F_SETFD, 0) // the command inherits it; guardTool reports a failure
	}
	r.SpawnedAt = time.Now()
	r.report(nil)
	err := r.supervisor.Start(supervise.Command{Path: c.path, Argv: c.argv, Env: c.env.list(), Pipes: pipes})
	if err != nil {
		return cannotRun(r.spec.Argv[0], err)
	}
	syscall.CloseOnExec(r.lifeline)
	r.guardTool(r.Main)
	session := r.place.Session()
	if session == nil {
		return nil
	}
	if c.startPaused {
		_ = syscall.Kill(r.Main, syscall.SIGSTOP)   // it is a child that has not been collected
		defer syscall.Kill(r.Main, syscall.SIGCONT) //nolint:errcheck // likewise
	}
	session.Started(r.Main)
	r.share()
	return nil
}
