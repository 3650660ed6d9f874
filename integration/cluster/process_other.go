//go:build !linux

package cluster

import "syscall"

// dieWithParent does nothing outside Linux, so there a server outlives a test process that is killed.
func dieWithParent() *syscall.SysProcAttr { return nil }

func awaitStopped(int) error { return nil }
