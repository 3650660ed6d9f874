package supervise

import (
	"os/signal"
	"syscall"

	"github.com/lockd/lockd/internal/process"
)

// Command is what is ready to be started.
type Command struct {
	Path      string
	Argv, Env []string
	Pipes     []Pipe
}

// Start starts the command as this process's child.
func (s *Supervisor) Start(c Command) error {
	err := process.AdoptOrphans()
	if err != nil {
		return err
	}
	s.ShareProgress()
	// The command inherits the ignoring of SIGHUP, which would kill Terraform uncleanly; it gets a gentle stop instead.
	underNohup := signal.Ignored(syscall.SIGHUP)
	signal.Ignore(syscall.SIGHUP)
	pid, err := syscall.ForkExec(c.Path, c.Argv, &syscall.ProcAttr{Env: c.Env, Files: commandFiles(c.Pipes)})
	if !underNohup {
		signal.Notify(s.Signals, syscall.SIGHUP)
	}
	if err != nil {
		return err
	}
	// A run that is suspended at a terminal is alive, and keeps its lease.
	signal.Ignore(syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	s.PID = pid
	s.ShareProgress()
	for len(s.Signals) > 0 {
		sig, ok := AsStopSignal(<-s.Signals)
		if ok {
			s.BeginStop(StopFor(sig, false)) // it may have been sent before the command was there to get it
		}
	}
	return nil
}
