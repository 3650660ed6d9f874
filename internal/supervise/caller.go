package supervise

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/lockd/lockd/internal/process"
)

// CallerKilled is the value that the front relays to the keeper when a caller has died. It is never sent as a signal.
const CallerKilled = syscall.SIGPIPE

// Callers are the scripts above this process whose death means that the job was stopped. A runner signals only a
// step's first process, and a shell passes nothing on.
type Callers []caller

type caller struct {
	process.ID
	exit process.Exit
	// isStep is set for the first process of a step of a GitHub job.
	isStep bool
}

// FindCallers returns the ancestors that share this process's group, and on GitHub those that share its step.
// An interactive shell is in another group. Under nohup there are none.
func FindCallers() (found Callers) {
	if signal.Ignored(syscall.SIGHUP) {
		return nil
	}
	for pid := os.Getppid(); pid > 1; {
		info, err := process.Inspect(pid)
		if err != nil {
			break
		}
		inStep := inSameStep(info.ID)
		if !inStep && info.Group != syscall.Getpgrp() {
			break
		}
		if inStep && len(found) > 0 {
			found[len(found)-1].isStep = false
		}
		found = append(found, caller{info.ID, process.WatchExit(info.ID), inStep})
		pid = info.Parent
	}
	return found
}

// inSameStep goes by GITHUB_OUTPUT, which names another file in each step.
func inSameStep(id process.ID) bool {
	if os.Getenv("GITHUB_ACTIONS") != "true" {
		return false
	}
	env := id.Env()
	return env["GITHUB_ACTIONS"] == "true" && env["GITHUB_OUTPUT"] == os.Getenv("GITHUB_OUTPUT")
}

// Killed reports whether one of them has died of a signal. One that exits has left its command running on purpose.
// Where the system does not tell the two apart, only the end of a GitHub step counts.
func (c Callers) Killed() bool {
	for _, caller := range c {
		if caller.Alive() {
			continue
		}
		status, pending := caller.exit.Status()
		if status != nil && ShellCode(*status) > ExitFor(0) {
			return true
		}
		if status == nil && !pending && caller.isStep {
			return true
		}
	}
	return false
}
