package supervise

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// CatchSignals returns the stop signals and SIGCHLD on one channel, so that a Ctrl-C is seen before the exit that it
// causes. It also catches SIGQUIT and SIGPIPE, which would otherwise kill lockd and leave the command behind.
func CatchSignals() chan os.Signal {
	signals := make(chan os.Signal, 64)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGCHLD, syscall.SIGQUIT, syscall.SIGPIPE)
	return signals
}

// AsStopSignal reports whether a signal asks a run to stop.
func AsStopSignal(received os.Signal) (sig syscall.Signal, ok bool) {
	sig, _ = received.(syscall.Signal)
	return sig, sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP
}

// UntilSignalled returns a context that a stop signal or the front's death ends, and a function that stops
// listening and returns the signal, or 0.
func (s *Supervisor) UntilSignalled() (ctx context.Context, which func() syscall.Signal) {
	ctx, cancel := context.WithCancel(context.Background())
	received := make(chan syscall.Signal, 1)
	go func() {
		defer cancel()
		received <- s.nextStopSignal(ctx)
	}()
	return ctx, func() syscall.Signal {
		cancel()
		return <-received
	}
}

func (s *Supervisor) nextStopSignal(ctx context.Context) syscall.Signal {
	for {
		select {
		case received := <-s.Signals:
			sig, ok := AsStopSignal(received)
			if ok {
				return sig
			}
		case sig, open := <-s.Front:
			if !open {
				s.Front = nil
				return syscall.SIGKILL
			}
			return sig
		case <-ctx.Done():
			return 0
		}
	}
}
