package run

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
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
	// Reconciles is set if its clean end makes an earlier unclean one good.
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

// state tells one state from the next.
func (w work) state() string { return cmp.Or(w.State, w.Dir+w.Variant) }

// ending is how a run ended. It is clean only if lockd knows that it was.
type ending struct {
	End      lease.End
	ExitCode int
	// Detail says what went wrong.
	Detail string
	// Operation is set if the run turned out to do more than its command showed.
	Operation string
	// Applied is set if an apply ended cleanly. If AppliedUnknown is set instead, the daemon must judge that.
	Applied, AppliedUnknown bool
	// OnOtherState is set if that apply says nothing of the state that the lease is named for.
	OnOtherState bool
	// Lost is set if the run lost its lease or its lock.
	Lost bool
}

// isUnclean reports whether the run may have left infrastructure that the state does not list.
func (e ending) isUnclean(w work) bool {
	return cmp.Or(e.Operation, w.Operation) != lease.OperationPlan && (e.Lost || cmp.Or(e.End, lease.EndReleased) != lease.EndReleased)
}

// toolEnd is how a tool's own process ended.
type toolEnd struct {
	// Code is as a shell would give it, if Known is set.
	Code                              int
	Known, LeftChildren, LostProvider bool
}

func endOf(tool supervise.Tool) toolEnd {
	end := toolEnd{LostProvider: tool.LostProvider, LeftChildren: tool.LeftChildren && tool.Status == nil}
	if tool.Status != nil {
		end.Code, end.Known = supervise.ShellCode(*tool.Status), true
	}
	return end
}

// faultOf says why a tool may have left work that it has not recorded, or returns "" if it ended in good order.
func (r *runner) faultOf(w work, end toolEnd) string {
	stopSignal := end.Code == supervise.ExitFor(syscall.SIGINT) || end.Code == supervise.ExitFor(syscall.SIGTERM)
	switch {
	case w.Tool == "":
		return ""
	case end.LeftChildren:
		return w.Tool + " died, and left its own processes behind"
	case end.Known && (end.Code == 0 || (end.Code == 2 && w.DetailedExitCode)):
		return ""
	case end.Code > supervise.ExitFor(0) && end.Code < 255 && (!stopSignal || !r.WasStopped()):
		return fmt.Sprintf("%s died of signal %d", w.Tool, end.Code-supervise.ExitFor(0))
	case r.SignalledTwice:
		return "a second signal made " + w.Tool + " abort what was in flight"
	case r.TerminatedAll:
		return "SIGTERM reached every process, so the providers died under " + w.Tool
	case w.Tool == "pulumi": // its exit codes tell nothing; the lock that it leaves does
		return ""
	case r.leftErroredState(w):
		return w.Tool + " could not save its state, and left it in " + erroredState(w)
	case end.Code > 1 && !stopSignal:
		return fmt.Sprintf("%s exited with %d, as it does on a fatal error or out of memory", w.Tool, end.Code)
	case end.Known && end.LostProvider:
		return "a provider died under " + w.Tool
	}
	return ""
}

func erroredState(w work) string { return filepath.Join(w.Dir, "errored.tfstate") }

// fileClockLag is more than the time by which a file's clock may be behind.
const fileClockLag = 20 * time.Millisecond

// leftErroredState also tells the user, once, how to save that file.
func (r *runner) leftErroredState(w work) bool {
	info, err := os.Stat(erroredState(w))
	if err != nil || info.ModTime().Before(r.SpawnedAt.Add(-fileClockLag)) {
		return false
	}
	push := fmt.Sprintf("%s -chdir=%s state push errored.tfstate", w.Tool, text.ShellWord(w.Dir))
	if r.StateURL != "" && w.State == r.place.Name {
		push = "lockd run " + text.ShellWord(w.State) + " -- " + push
	}
	advice := "Before any other apply, push it: " + push
	if r.Lost {
		advice = "This run had lost its lock, so first compare the file with the current state, which may be newer. " +
			"Only if nobody has written since, push it: " + push
	}
	r.out.Summarise(fmt.Sprintf("%s could not save its state, and left it in %s. Keep that file now: on a CI runner it is "+
		"about to be lost. %s", w.Tool, erroredState(w), advice))
	return true
}

// judge works out the ending of a run whose command has gone.
func (r *runner) judge(ctx context.Context) ending {
	e := ending{End: r.End(), ExitCode: r.ExitCode(), Lost: r.Lost}
	switch {
	case r.Refused && r.Direct:
		return ending{ExitCode: supervise.ExitFailed} // it was ended as it started
	case r.Direct:
		r.judgeTool(ctx, &e)
	default:
		r.judgeScript(ctx, &e)
	}
	if r.LockLost != "" {
		e.loseLock(r.LockLost)
	}
	e.Applied = e.Applied && e.End == lease.EndReleased && !e.Lost
	return e
}

func (e *ending) loseLock(why string) {
	e.End, e.ExitCode, e.Lost, e.Applied = lease.EndCrashed, supervise.ExitLost, true, false
	e.Detail = "it lost its lock, so others were not kept out: " + why
}

func (r *runner) judgeTool(ctx context.Context, e *ending) {
	end := r.Seen
	if !end.Known { // a wrapper's word is all that there is
		end.Code, end.Known = r.OwnCode(), r.Status != nil
	}
	if !r.Killed {
		e.Detail = r.faultOf(r.Work, end)
	}
	witness, isWitness := r.place.Session().(leaser.Witness)
	if isWitness && e.Detail == "" && witness.Abandoned(ctx) {
		e.Detail = r.Work.Tool + " ended without freeing its own lock"
	}
	if e.Detail != "" && !r.TimedOut {
		e.End = lease.EndCrashed
	}
	if r.place.Holder.Operation == lease.OperationPlan && r.Work.Tool != "" {
		e.Operation = r.Work.Operation // whatever --operation has claimed
	}
	e.Applied = r.Work.Reconciles && end.Code == 0 && r.Stop == nil
	e.OnOtherState = e.Applied && r.place.Secret != "" && r.Work.State != r.place.Name && r.namesAState(ctx)
}

func (r *runner) judgeScript(ctx context.Context, e *ending) {
	within := summarise(r.Folder.reports())
	if within.unclean != nil {
		e.Operation, e.Detail = within.unclean.Work.Operation, within.unclean.detail()
		if e.End == lease.EndReleased || (within.unclean.Ending.End == lease.EndCrashed && !r.TimedOut) {
			e.End = lease.EndCrashed
		}
		return
	}
	applied, onOwnName := within.applied[r.place.Name]
	switch {
	case onOwnName:
		e.Operation, e.Applied = lease.OperationApply, applied
	case len(within.applied) == 0:
		e.AppliedUnknown = true
	case r.place.Secret != "" && !r.namesAState(ctx):
		e.Operation = lease.OperationApply
		e.Applied = !slices.Contains(slices.Collect(maps.Values(within.applied)), false)
	}
}

// namesAState reports whether the NAME is that of one state, about which an apply on another says nothing.
func (r *runner) namesAState(ctx context.Context) bool {
	if drivers.IsBackendsName(r.place.Name) {
		return true
	}
	versions, err := r.place.Client.Versions(ctx, r.place.Name, 1)
	return err != nil || versions.Current != 0
}
