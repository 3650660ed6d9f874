//go:build !linux

package cluster

import "syscall"

// dieWithParent has no means outside Linux: there, a server outlives a test process that is killed.
func dieWithParent() *syscall.SysProcAttr { return nil }

func awaitStopped(int) error { return nil }
