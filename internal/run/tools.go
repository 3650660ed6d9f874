package run

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

// lookAtTools follows the real tools of the run: the one behind a wrapper, or those that a script has started by
// their full paths, past the shims.
func (r *runner) lookAtTools() {
	started, ended := r.tools.Look()
	for _, tool := range ended {
		job := jobOf(tool)
		end := endOf(tool)
		switch {
		case r.Direct && job.Operation == r.Work.Operation:
			r.Seen = end
		case !r.Direct && job.MayLock() && !r.Refused:
			r.reportUncovered(workOf(job), end)
		}
	}
	for _, tool := range started {
		if r.Direct {
			r.guardTool(tool.PID)
			r.checkWrapped(tool)
		} else {
			r.checkUncovered(tool)
		}
	}
}

func jobOf(tool supervise.Tool) drivers.Job {
	if filepath.Base(tool.Args[0]) == "pulumi" {
		return drivers.Inspect(tool.Args)
	}
	return drivers.InspectTerraform(tool.Args, tfconfig.ParseTerraform(tool.Args).SeenIn(tool.Dir))
}

// checkWrapped ends a Terraform that a wrapper of the same name has sent to another state than the one that lockd has
// locked for it. It runs with -lock=false, and is still starting.
func (r *runner) checkWrapped(tool supervise.Tool) {
	if r.expected == nil || tool.Dir == "" {
		return
	}
	expected, seen := r.expected.Terraform, tfconfig.ParseTerraform(tool.Args)
	if seen.Locking() != tfconfig.Replaceable || !seen.DeclinesLock() {
		return
	}
	folder := expected.ModuleFolder()
	changed := ""
	if seen.SeenIn(tool.Dir).ModuleFolder() != folder && (tfconfig.Command{Dir: tool.Dir}).ModuleFolder() != folder {
		changed = "folder"
	}
	for _, variable := range []string{"TF_WORKSPACE", "TF_DATA_DIR"} {
		value, known := tool.Getenv(variable)
		if known && value != os.Getenv(variable) {
			changed = variable
		}
	}
	if changed != "" {
		r.refuse(tool, fmt.Sprintf("%s is a wrapper that changes the %s, so the lock that lockd holds is not that of "+
			"Terraform's state; give the wrapper another name, and let it find terraform on PATH", r.spec.Argv[0], changed))
	}
}

// checkUncovered says what a tool that has gone round the shims goes without.
func (r *runner) checkUncovered(tool supervise.Tool) {
	job := jobOf(tool)
	if !job.MayLock() || tool.Dir == "" {
		return
	}
	address, _ := tool.Getenv(tfconfig.VariableOf(tfconfig.Address))
	if job.State.Type == "http" && r.StateURL != "" && address == r.StateURL && job.State.HTTPSetting(tfconfig.Address) == "" {
		err := r.claimState(r.place.Name, job.Terraform.ModuleFolder())
		if err != nil {
			r.refuse(tool, err.Error())
		}
		return
	}
	cover, err := job.Cover(r.spec.ttl())
	if err != nil || cover.Lock == nil {
		return // the shim could have done nothing for it
	}
	why := fmt.Sprintf("%s was started by its path, or with another PATH, so lockd does not look after the lock of %s",
		tool.Args[0], cover.Name)
	if r.spec.Strict {
		r.supervisor.Begin(supervise.Stop{Cause: supervise.CauseFailure, Why: why + ", which --strict refuses"})
	} else if r.once("uncovered " + tool.Args[0]) {
		r.out.Warn("%s, which is left behind if it is killed; call it as plain %s, or put `lockd run --` before it", why, tool.Program())
	}
}

// refuse kills a tool that is about to write the wrong state, and stops the rest of the run.
func (r *runner) refuse(tool supervise.Tool, why string) {
	_ = tool.Signal(syscall.SIGKILL) // the stop reports a process that cannot be signalled
	r.Refused = true
	r.supervisor.Begin(supervise.Stop{Cause: supervise.CauseFailure, Why: why})
}

// reportUncovered adds to the run's own reports one for a tool that had no shim to make it.
func (r *runner) reportUncovered(w work, end toolEnd) {
	e := ending{End: lease.EndReleased, Detail: r.faultOf(w, end)}
	if e.Detail != "" {
		e.End = lease.EndCrashed
	}
	e.Applied = drivers.Applies(w.Operation) && end.Known && end.Code == 0
	r.Folder.addReport(report{Work: w, Ending: &e})
}
