package rig

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/supervise/launch"
)

// Tree returns the process and all that it has started, as far as they live, oldest first.
func (p *Process) Tree() (tree []process.ID) {
	for _, pid := range listPIDs() {
		environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ") // one that has gone has none
		if !bytes.Contains(environ, []byte(p.tag)) {
			continue
		}
		info, err := process.Inspect(pid)
		if err == nil {
			tree = append(tree, info.ID)
		}
	}
	slices.SortFunc(tree, func(a, b process.ID) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.PID-b.PID) })
	return tree
}

func listPIDs() (pids []int) {
	entries, _ := os.ReadDir("/proc") // it is there
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Keeper returns the youngest process of the tree that keeps a run's lease.
func (p *Process) Keeper() (keeper process.ID) {
	for _, id := range p.Tree() {
		if id.Title() == launch.KeeperName {
			keeper = id
		}
	}
	return keeper
}

// Terraform returns the one process of the tree that is Terraform or OpenTofu itself.
func (p *Process) Terraform() process.ID {
	p.t.Helper()
	tree := p.Tree()
	i := slices.IndexFunc(tree, process.ID.IsRealTerraform)
	if i < 0 {
		p.t.Fatal("no Terraform is running")
	}
	return tree[i]
}

// Find waits for a process of the tree that runs program, and returns the oldest.
func (p *Process) Find(program string) (found process.ID) {
	p.t.Helper()
	Eventually(p.t, program+" to start", func() bool {
		tree := p.Tree()
		i := slices.IndexFunc(tree, func(id process.ID) bool { return id.Program() == program })
		if i >= 0 {
			found = tree[i]
		}
		return i >= 0
	})
	return found
}

// SignalTree signals every process of the tree, oldest first.
func (p *Process) SignalTree(sig syscall.Signal) {
	for _, id := range p.Tree() {
		err := id.Signal(sig)
		if err != nil {
			p.t.Errorf("signalling %d: %v", id.PID, err)
		}
	}
}

// KillTree ends the whole tree as a power cut would: none of it sees the rest die.
func (p *Process) KillTree() {
	p.t.Helper()
	p.SignalTree(syscall.SIGSTOP)
	Eventually(p.t, "the tree to die", func() bool {
		p.SignalTree(syscall.SIGKILL)
		_ = p.Process.Kill() // it may have ended
		return p.Gone()
	})
}

// Signal signals a process, which must be alive.
func Signal(t testing.TB, id process.ID, sig syscall.Signal) {
	t.Helper()
	if !id.Alive() {
		t.Fatalf("there is no process %d to signal", id.PID)
	}
	err := id.Signal(sig)
	if err != nil {
		t.Fatal(err)
	}
}

// Kill kills a process, which must be alive.
func Kill(t testing.TB, id process.ID) {
	t.Helper()
	Signal(t, id, syscall.SIGKILL)
}
