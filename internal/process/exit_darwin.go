package process

import "syscall"

// Exit would learn how a process ended that is not this one's child. On macOS it learns nothing.
type Exit struct{}

// WatchExit returns an [Exit] that knows nothing.
func WatchExit(ID) Exit { return Exit{} }

// Status returns nil.
func (Exit) Status() (status *syscall.WaitStatus, pending bool) { return nil, false }

// Close does nothing.
func (Exit) Close() {}

// KillOnClose does nothing: macOS cannot choose the signal that a pipe sends.
func KillOnClose(_, _ int) error { return nil }
