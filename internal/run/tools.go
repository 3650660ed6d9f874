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
			r.reportUncovered(r.workOfUncovered(tool, job), end)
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
		if tool.Env != nil && tool.Env[variable] != os.Getenv(variable) {
			changed = variable
		}
	}
	now, err := drivers.Inspect(r.expected.Argv).Cover(r.spec.ttl())
	if changed == "" && err == nil && now.Name != r.place.Name {
		changed = "workspace or the backend"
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
	if r.opensStored(tool, job) {
		r.checkUncoveredModule(tool, job.Terraform)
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

// opensStored reports whether a tool uses the address that the run has given its script.
func (r *runner) opensStored(tool supervise.Tool, job drivers.Job) bool {
	return job.State.Type == "http" && job.State.HTTPSetting(tfconfig.Address) == "" &&
		r.StateURL != "" && tool.Env[tfconfig.VariableOf(tfconfig.Address)] == r.StateURL
}

// checkUncoveredModule makes the shim's checks on a Terraform that has started already, and is paused meanwhile.
func (r *runner) checkUncoveredModule(tool supervise.Tool, terraform tfconfig.Command) {
	_ = tool.Signal(syscall.SIGSTOP)   // one that cannot be signalled cannot be refused either
	defer tool.Signal(syscall.SIGCONT) //nolint:errcheck // likewise
	ctx, cancel := context.WithTimeout(context.Background(), briefPatience)
	defer cancel()
	err := r.claimState(r.place.Name, "", terraform.ModuleFolder())
	if err == nil {
		err = r.compareModule(ctx, r.place.Name, terraform)
	}
	refusal, isRefusal := errors.AsType[failure](err)
	if isRefusal {
		r.refuse(tool, refusal.Error())
	}
}

func (r *runner) compareModule(ctx context.Context, name string, terraform tfconfig.Command) error {
	versions, err := r.place.Client.Versions(ctx, name, 0)
	if err == nil {
		_, err = r.moduleToRecord(ctx, name, versions, terraform)
	}
	return err
}

func (r *runner) workOfUncovered(tool supervise.Tool, job drivers.Job) work {
	w := workOf(job)
	w.Variant += tool.Env["TF_WORKSPACE"]
	if r.opensStored(tool, job) {
		w.State = r.place.Name
	}
	return w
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
	e.Applied = w.Reconciles && end.Known && end.Code == 0
	if end.Known || e.Detail != "" {
		r.Folder.addReport(report{Work: w, Ending: &e})
	}
}
