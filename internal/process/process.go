// Package process looks at the processes of this machine: who is calling, whether they live, and what they started.
package process

import (
	"errors"
	"slices"
	"syscall"
)

// ID identifies a process even after its pid has been given to another.
type ID struct {
	PID int
	// Start is when it started, in the system's own unit.
	Start uint64
}

// Info is a living process.
type Info struct {
	ID
	Parent, Group int
	// Paused is set if a signal such as Ctrl-Z has suspended it.
	Paused bool
}

// Table is the living processes at about one moment, by pid.
type Table map[int]Info

// Has reports whether the process was alive.
func (t Table) Has(id ID) bool { return t[id.PID].ID == id }

// Descendants returns everything below the given pids, parents before their children.
func (t Table) Descendants(roots ...int) (found []Info) {
	children := map[int][]Info{}
	for _, p := range t {
		children[p.Parent] = append(children[p.Parent], p)
	}
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		for _, child := range children[queue[0]] {
			found = append(found, child)
			queue = append(queue, child.PID)
		}
		delete(children, queue[0])
	}
	return found
}

// walkTable is [Walk] for a system that does not list a process's children.
func walkTable(root int, visit func(Info) (descend bool)) {
	table, _ := List() // callers poll, so a failure only delays them
	entered := map[int]bool{root: true}
	for _, p := range table.Descendants(root) {
		if entered[p.Parent] {
			entered[p.PID] = visit(p)
		}
	}
}

// Alive reports whether the process still runs, or is paused.
func (id ID) Alive() bool {
	now, err := Inspect(id.PID)
	return err == nil && now.ID == id
}

// Signal sends sig to the process, unless it has gone.
func (id ID) Signal(sig syscall.Signal) error {
	if !id.Alive() {
		return nil
	}
	err := syscall.Kill(id.PID, sig)
	if err != nil && !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}
