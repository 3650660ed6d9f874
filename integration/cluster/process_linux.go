package cluster

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent has the kernel kill a server when the test's process dies. It also gives the server a session of its
// own: Linux divides processor time by session, and every run under test has one, so all the servers together would
// otherwise get the share of a single run.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// awaitStopped returns once every thread has stopped; until then, one of them could still answer a request.
func awaitStopped(pid int) error {
	return unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil)
}
