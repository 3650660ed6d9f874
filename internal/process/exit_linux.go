package process

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Exit learns how a process ended that is not this one's child. That takes Linux 6.15.
type Exit struct{ pidfd int }

// WatchExit must be called while the process lives, and the result closed.
func WatchExit(id ID) Exit {
	pidfd, err := unix.PidfdOpen(id.PID, 0)
	if err != nil {
		return Exit{-1}
	}
	return Exit{pidfd}
}

// Status returns nil if the kernel does not tell. It is pending until the process's parent has collected it.
func (e Exit) Status() (status *syscall.WaitStatus, pending bool) {
	info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
	err := unix.IoctlPidfdInfo(e.pidfd, &info)
	if err != nil {
		return nil, false
	}
	if info.Mask&unix.PIDFD_INFO_EXIT == 0 {
		return nil, true
	}
	return new(syscall.WaitStatus(info.Exit_code)), false
}

// Close frees the watch.
func (e Exit) Close() { unix.Close(e.pidfd) }

// KillOnClose has the kernel kill a process when the last write end of a pipe closes. read is the pipe's read end,
// which some process must keep open. A later call replaces the pid.
func KillOnClose(read, pid int) error {
	settings := []struct{ command, value int }{
		{unix.F_SETOWN, pid},
		{unix.F_SETSIG, int(unix.SIGKILL)},
		{unix.F_SETFL, unix.O_ASYNC},
	}
	for _, setting := range settings {
		_, err := unix.FcntlInt(uintptr(read), setting.command, setting.value)
		if err != nil {
			return err
		}
	}
	return nil
}
