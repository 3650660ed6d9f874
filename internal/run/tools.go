package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

// pollTools follows the real tools of the run: the one behind a wrapper, or those that a script has started by
// their full paths, past the shims.
func (r *runner) pollTools() {
	started, ended := r.tools.Poll()
	for _, tool := range ended {
		job := jobOf(tool)
		end := exitOf(tool)
		switch {
		case r.SingleTool && job.Operation == r.Work.Operation:
			r.RealToolExit = end
		case !r.SingleTool && job.MayLock() && !r.Refused:
			r.reportUnshimmed(r.workOfUnshimmed(tool, job), end)
		}
	}
	for _, tool := range started {
		if r.SingleTool {
			r.armLifeline(tool.PID)
			r.checkWrapped(tool)
		} else {
			r.checkUnshimmed(tool)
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
		if tool.Env != nil && tool.Env[variable] != os.Getenv(variable) {
			changed = variable
		}
	}
	now, err := drivers.Inspect(r.expected.Argv).FindLock(r.spec.ttl())
	if changed == "" && err == nil && now.Name != r.leaser.Name {
		changed = "workspace or the backend"
	}
	if changed != "" {
		r.refuse(tool, fmt.Sprintf("%s is a wrapper that changes the %s, so the lock that lockd holds is not that of "+
			"Terraform's state; give the wrapper another name, and let it find terraform on PATH",
			r.spec.Argv[0], changed))
	}
}

// checkUnshimmed is for a tool that was started past the shims. It warns that its lock will not free itself.
func (r *runner) checkUnshimmed(tool supervise.Tool) {
	job := jobOf(tool)
	if !job.MayLock() || tool.Dir == "" {
		return
	}
	if r.opensStored(tool, job) {
		r.checkUnshimmedModule(tool, job.Terraform)
		return
	}
	found, err := job.FindLock(r.spec.ttl())
	if err != nil || found.Lock == nil {
		return // the shim could have done nothing for it
	}
	why := fmt.Sprintf("%s was started by its path, or with another PATH, so lockd does not look after the lock of %s",
		tool.Args[0], found.Name)
	if r.spec.Strict {
		r.supervisor.BeginStop(supervise.Stop{Cause: supervise.CauseFailure, Why: why + ", which --strict refuses"})
		return
	}
	r.once("uncovered "+tool.Args[0], func() {
		r.out.Warn("%s, which is left behind if it is killed; call it as plain %s, or put `lockd run --` before it",
			why, tool.Program())
	})
}

// opensStored reports whether a tool uses the address that the run has given its script.
func (r *runner) opensStored(tool supervise.Tool, job drivers.Job) bool {
	return job.State.Type == "http" && job.State.HTTPSetting(tfconfig.Address) == "" &&
		r.StateURL != "" && tool.Env[tfconfig.VariableOf(tfconfig.Address)] == r.StateURL
}

// checkUnshimmedModule makes the shim's checks on a Terraform that has started already, and is paused meanwhile.
func (r *runner) checkUnshimmedModule(tool supervise.Tool, terraform tfconfig.Command) {
	_ = tool.Signal(syscall.SIGSTOP)   // one that cannot be signalled cannot be refused either
	defer tool.Signal(syscall.SIGCONT) //nolint:errcheck // likewise
	ctx, cancel := context.WithTimeout(context.Background(), daemonTimeout)
	defer cancel()
	err := r.claimState(r.leaser.Name, "", terraform.ModuleFolder())
	if err == nil {
		err = r.compareModule(ctx, r.leaser.Name, terraform)
	}
	refusal, isRefusal := errors.AsType[exitError](err)
	if isRefusal {
		r.refuse(tool, refusal.Error())
	}
}

func (r *runner) compareModule(ctx context.Context, name string, terraform tfconfig.Command) error {
	versions, err := r.leaser.Client.Versions(ctx, name, 0)
	if err == nil {
		_, err = r.moduleToRecord(ctx, name, versions, terraform)
	}
	return err
}

func (r *runner) workOfUnshimmed(tool supervise.Tool, job drivers.Job) work {
	w := workOf(job)
	w.Variant += tool.Env["TF_WORKSPACE"]
	if r.opensStored(tool, job) {
		w.State = r.leaser.Name
	}
	return w
}

// refuse kills a tool that is about to write the wrong state, and stops the rest of the run.
func (r *runner) refuse(tool supervise.Tool, why string) {
	_ = tool.Signal(syscall.SIGKILL) // the stop reports a process that cannot be signalled
	r.Refused = true
	r.supervisor.BeginStop(supervise.Stop{Cause: supervise.CauseFailure, Why: why})
}

// reportUnshimmed adds to the run's own reports one for a tool that had no shim to make it.
func (r *runner) reportUnshimmed(w work, end toolExit) {
	r.warnIfApplyDied(w, end)
	e := ending{End: lease.EndReleased, Detail: r.uncleanReason(w, end)}
	if e.Detail != "" {
		e.End = lease.EndCrashed
	}
	e.Applied = w.Reconciles && end.Known && end.Code == 0
	if end.Known || e.Detail != "" {
		r.RunDir.addReport(report{Work: w, Ending: &e})
	}
}
