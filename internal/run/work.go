package run

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path/filepath"

	"github.com/lockd/lockd/internal/driver/drivers"
)

// work is what a command does.
type work struct {
	Operation string
	// Tool is the program's name, and empty for a script or a command that takes no lock.
	Tool string
	// State is the name of what it works on, if that has one, and Dir is where a tool runs.
	State, Dir string
	// Variant tells apart the states with no name that one folder has: by workspace, backend or stack.
	Variant string
	// Reconciles is set if its clean end clears an earlier unclean ending.
	Reconciles bool
	// DetailedExitCode is set if exit code 2 means success.
	DetailedExitCode bool
}

func workOf(job drivers.Job) work {
	w := work{Operation: job.Operation, DetailedExitCode: job.Terraform.HasDetailedExitCode()}
	if job.MayLock() {
		w.Tool = filepath.Base(job.Argv[0])
		w.Dir, _ = filepath.Abs(job.Terraform.Dir) // with no working directory, the tool fails too
		w.Reconciles = drivers.Applies(job.Operation) && !job.Terraform.OnlyRefreshes()
		identity := []string{job.State.Workspace, job.State.Type, string(job.State.Config)}
		if !job.Terraform.IsTerraform() {
			identity = job.Argv // Pulumi's stack is among its arguments
		}
		w.Variant = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", identity)))
	}
	return w
}

// state identifies the state that the command works on, within one run.
func (w work) state() string { return cmp.Or(w.State, w.Dir+w.Variant) }
