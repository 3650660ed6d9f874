package run

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// catchSignals returns the stop signals and SIGCHLD on one channel, so that a Ctrl-C is seen before the exit that
// it causes. Signals that would kill lockd and leave the command behind come too, to be dropped.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 64)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGCHLD, syscall.SIGQUIT, syscall.SIGPIPE)
	return signals
}

func asStopSignal(received os.Signal) (sig syscall.Signal, ok bool) {
	sig, _ = received.(syscall.Signal)
	return sig, sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP
}

// reap collects every child that has ended, orphans included, and returns the status of one if it was among them.
func reap(wanted int) (found *syscall.WaitStatus, anyLeft bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return found, err == nil
		case pid == wanted:
			found = &status
		}
	}
}
