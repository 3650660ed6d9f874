package run

import (
	"os"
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
	shrinkAfterStartUp()
	fd, err := strconv.Atoi(os.Args[len(os.Args)-1])
	if err != nil {
		return supervise.ExitFailed
	}
	syscall.CloseOnExec(fd)
	l := newLink(fd)
	start := (<-l.received).Start
	if start == nil {
		return supervise.ExitFailed
	}
	for i, arg := range start.Argv {
		start.Spec.Argv[i] = string(arg)
	}
	syscall.CloseOnExec(start.Lifeline[0])
	syscall.CloseOnExec(start.Lifeline[1])
	initial := progress{Enclosing: enclosingRunDirs(start.Spec.Shim)}
	r := newRunner(start.Spec, initial, signals, start.Lifeline[0])
	r.listenTo(l)
	flushOutput := supervise.ForwardOutput(start.Pipes)
	code := r.runCommand(start)
	flushOutput()
	r.out.Flush()
	l.send(message{Exit: &code})
	return code
}

// listenTo connects the runner to the front: progress goes out, and signals and acknowledgements come in.
func (r *runner) listenTo(l link) {
	var unacked atomic.Int64
	r.sendProgress = func(p progress) {
		unacked.Add(1)
		l.send(message{Progress: &p})
	}
	r.frontIsBehind = func() bool { return unacked.Load() > 0 }
	signals := make(chan syscall.Signal, 16)
	r.supervisor.Front = signals
	go func() {
		defer close(signals)
		for m := range l.received {
			if m.Ack {
				unacked.Add(-1)
			} else {
				signals <- m.Signal
			}
		}
	}()
}

// runCommand takes the lease and the lock, runs the command, frees both, and returns the exit code.
func (r *runner) runCommand(start *startMessage) int {
	ctx, whichSignal := r.supervisor.UntilSignalled()
	command, err := r.prepare(ctx)
	sig := whichSignal()
	if sig != 0 {
		stop := supervise.StopFor(sig, false)
		err = notStarted(supervise.ExitFor(stop.Signal), "%s", stop.Why)
	}
	if err == nil {
		if start.TrackingID != "" {
			command.env[launch.TrackingVariable] = start.TrackingID
		}
		err = r.spawn(command, start.Pipes)
	}
	supervise.CloseWriters(start.Pipes)
	if err == nil {
		return r.waitAndRelease()
	}
	code := exitCodeOf(err)
	r.out.Say("%v", err)
	r.release(ending{ExitCode: code})
	return code
}

// command is the program as it will be started.
type command struct {
	path string
	argv []string
	env  environment
	// startPaused is as in driver.Target.
	startPaused bool
}

func (r *runner) spawn(c command, pipes []supervise.Pipe) error {
	r.Halt.At = r.leaser.Status().SafeUntil
	r.Fenced = r.Halt.At.IsZero()
	if !r.Fenced {
		// The command inherits the lifeline. If this fails, armLifeline says so.
		_, _ = unix.FcntlInt(uintptr(r.lifeline), unix.F_SETFD, 0)
	}
	r.SpawnedAt = time.Now()
	r.report(nil)
	err := r.supervisor.Start(supervise.Command{Path: c.path, Argv: c.argv, Env: c.env.list(), Pipes: pipes})
	if err != nil {
		return cannotRun(r.spec.Argv[0], err)
	}
	syscall.CloseOnExec(r.lifeline)
	r.armLifeline(r.PID)
	session := r.leaser.Session()
	if session == nil {
		return nil
	}
	if c.startPaused {
		_ = syscall.Kill(r.PID, syscall.SIGSTOP)   // it is a child that has not been collected
		defer syscall.Kill(r.PID, syscall.SIGCONT) //nolint:errcheck // likewise
	}
	session.Started(r.PID)
	r.shareProgress()
	return nil
}
