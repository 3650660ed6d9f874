package run

import (
	"cmp"
	"context"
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
	"github.com/lockd/lockd/pkg/lease"
)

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
	onlyPlanned := cmp.Or(e.Operation, w.Operation) == lease.OperationPlan
	released := cmp.Or(e.End, lease.EndReleased) == lease.EndReleased
	return !onlyPlanned && (e.Lost || !released)
}

// toolExit is how a tool's own process ended.
type toolExit struct {
	// Code is as a shell would give it, if Known is set.
	Code                              int
	Known, LeftChildren, LostProvider bool
}

func (end toolExit) byStopSignal() bool {
	return end.Code == supervise.ExitFor(syscall.SIGINT) || end.Code == supervise.ExitFor(syscall.SIGTERM)
}

func exitOf(tool supervise.Tool) toolExit {
	end := toolExit{LostProvider: tool.LostProvider, LeftChildren: tool.LeftChildren && tool.Status == nil}
	if tool.Status != nil {
		end.Code, end.Known = supervise.ShellCode(*tool.Status), true
	}
	return end
}

// describeDeath says how a tool died, or returns "" if it exited by itself or ended as a stop had asked.
func (r *runner) describeDeath(w work, end toolExit) string {
	bySignal := end.Code > supervise.ExitFor(0) && end.Code < 255
	switch {
	case end.LeftChildren:
		return w.Tool + " died, and left its own processes behind"
	case bySignal && (!end.byStopSignal() || !r.WasStopped()):
		return fmt.Sprintf("%s died of signal %d", w.Tool, end.Code-supervise.ExitFor(0))
	}
	return ""
}

// uncleanReason says why a tool may have left work that it has not recorded, or returns "" if it ended in good order.
// If the tool left errored.tfstate, it also tells the user how to save that.
func (r *runner) uncleanReason(w work, end toolExit) string {
	death := r.describeDeath(w, end)
	switch {
	case w.Tool == "":
		return ""
	case death != "":
		return death
	case end.Known && (end.Code == 0 || (end.Code == 2 && w.DetailedExitCode)):
		return ""
	case r.SignalledTwice:
		return "a second signal made " + w.Tool + " abort what was in flight"
	case r.TerminatedAll:
		return "SIGTERM reached every process, so the providers died under " + w.Tool
	case w.Tool == "pulumi": // its exit codes tell nothing; the lock that it leaves does
		return ""
	case r.foundErroredState(w):
		r.warnOfErroredState(w)
		return w.Tool + " could not save its state, and left it in " + erroredState(w)
	case end.Code > 1 && !end.byStopSignal():
		return fmt.Sprintf("%s exited with %d, as it does on a fatal error or out of memory", w.Tool, end.Code)
	case end.Known && end.LostProvider:
		return "a provider died under " + w.Tool
	}
	return ""
}

func erroredState(w work) string { return filepath.Join(w.Dir, "errored.tfstate") }

// fileClockLag is more than the time by which a file's clock may be behind.
const fileClockLag = 20 * time.Millisecond

// foundErroredState reports whether the tool has written errored.tfstate during this run.
func (r *runner) foundErroredState(w work) bool {
	info, err := os.Stat(erroredState(w))
	return err == nil && !info.ModTime().Before(r.SpawnedAt.Add(-fileClockLag))
}

// determineEnding works out the ending of a run whose command has gone.
func (r *runner) determineEnding(ctx context.Context) ending {
	e := ending{End: r.End(), ExitCode: r.ExitCode(), Lost: r.Lost}
	switch {
	case r.Refused && r.SingleTool:
		return ending{ExitCode: supervise.ExitFailed} // it was ended as it started
	case r.SingleTool:
		r.fillToolEnding(ctx, &e)
	default:
		r.fillScriptEnding(ctx, &e)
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

// fillToolEnding is for a command that is one tool.
func (r *runner) fillToolEnding(ctx context.Context, e *ending) {
	end := r.RealToolExit
	if !end.Known { // the command's own exit code must do, though it may be a wrapper's
		end.Code, end.Known = r.CommandExitCode(), r.Status != nil
	}
	if !r.Killed {
		e.Detail = r.uncleanReason(r.Work, end)
	}
	// If a wrapper has started the tool through another lockd run, that run gives the warning.
	ranNested := r.tools.SawNestedRun() && r.RealToolExit == toolExit{}
	if !ranNested {
		r.warnIfApplyDied(r.Work, end)
	}
	observer, isObserver := r.leaser.Session().(leaser.ToolLockObserver)
	if isObserver && e.Detail == "" {
		abandoned := observer.Abandoned(ctx)
		if abandoned {
			e.Detail = r.Work.Tool + " ended without freeing its own lock"
		}
	}
	if e.Detail != "" && !r.TimedOut {
		e.End = lease.EndCrashed
	}
	if r.leaser.Holder.Operation == lease.OperationPlan && r.Work.Tool != "" {
		e.Operation = r.Work.Operation // whatever --operation has claimed
	}
	e.Applied = r.Work.Reconciles && end.Code == 0 && r.Stop == nil
	if e.Applied && r.leaser.Secret != "" && r.Work.State != r.leaser.Name {
		e.OnOtherState = r.nameIsAState(ctx)
	}
}

// fillScriptEnding goes by the reports of the tools that the script has run.
func (r *runner) fillScriptEnding(ctx context.Context, e *ending) {
	within := summarise(r.RunDir.reports())
	if within.unclean != nil {
		e.Operation, e.Detail = within.unclean.Work.Operation, within.unclean.detail()
		if e.End == lease.EndReleased || (within.unclean.Ending.End == lease.EndCrashed && !r.TimedOut) {
			e.End = lease.EndCrashed
		}
		return
	}
	applied, onOwnName := within.applied[r.leaser.Name]
	switch {
	case onOwnName:
		e.Operation, e.Applied = lease.OperationApply, applied
	case len(within.applied) == 0:
		e.AppliedUnknown = true
	case r.leaser.Secret != "":
		isState := r.nameIsAState(ctx)
		if isState {
			return
		}
		e.Operation = lease.OperationApply
		e.Applied = !slices.Contains(slices.Collect(maps.Values(within.applied)), false)
	}
}

// nameIsAState reports whether the NAME is that of one state, about which an apply on another says nothing.
func (r *runner) nameIsAState(ctx context.Context) bool {
	if drivers.IsStateName(r.leaser.Name) {
		return true
	}
	versions, err := r.leaser.Client.Versions(ctx, r.leaser.Name, 1)
	return err != nil || versions.Current != 0
}
