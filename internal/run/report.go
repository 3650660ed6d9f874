package run

import (
	"cmp"
	"os"
	"slices"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

// report is what a nested run tells the runs that enclose it: once as its command starts, and once as it ends. They
// could not learn it otherwise, since a script may hide both the nested run's exit code and its death.
type report struct {
	ID   string
	Work work
	// From is the process that reports.
	From process.ID
	// Ending is nil at the start.
	Ending *ending
}

func (r *runner) report(e *ending) {
	self, _ := process.Inspect(os.Getpid()) // the front has checked the table of processes
	for _, f := range r.Enclosing {
		f.addReport(report{ID: r.leaser.Holder.ID, Work: r.Work, From: self.ID, Ending: e})
	}
}

func (r report) isRunningTool() bool { return r.Work.Tool != "" && r.From.Alive() }

// unfinished returns the starts that no end has followed.
func unfinished(reports []report) []report {
	ended := map[string]bool{}
	for _, r := range reports {
		ended[r.ID] = ended[r.ID] || r.Ending != nil
	}
	return slices.DeleteFunc(slices.Clone(reports), func(r report) bool { return ended[r.ID] })
}

// summary is the combined result of the reports from within a script.
type summary struct {
	// unclean is a command that did not finish, and that no clean apply on the same state has followed.
	unclean *report
	// applied says, by state, whether the last apply ended cleanly.
	applied map[string]bool
}

func summarise(reports []report) summary {
	for _, r := range unfinished(reports) {
		if !r.From.Alive() { // else it was left running on purpose
			r.Ending = &ending{End: lease.EndCrashed, Detail: "a lockd run within this one was killed"}
			reports = append(reports, r)
		}
	}
	s := summary{applied: map[string]bool{}}
	var unclean []report
	for _, r := range reports {
		if r.Ending == nil {
			continue
		}
		state := r.Work.state()
		_, seen := s.applied[state]
		if r.Work.Reconciles || r.Ending.Applied || (drivers.Applies(r.Work.Operation) && !seen) {
			s.applied[state] = r.Ending.Applied
		}
		if r.Ending.Applied {
			unclean = slices.DeleteFunc(unclean, func(earlier report) bool { return earlier.Work.state() == state })
		}
		if r.Ending.isUnclean(r.Work) {
			unclean = append(unclean, r)
		}
	}
	if len(unclean) > 0 {
		crashed := slices.IndexFunc(unclean, func(r report) bool { return r.Ending.End == lease.EndCrashed })
		s.unclean = &unclean[max(crashed, 0)]
	}
	return s
}

// detail describes an unclean report for the enclosing run's history.
func (r report) detail() string {
	what := r.Work.Operation + " on " + cmp.Or(r.Work.State, r.Work.Dir, "an unknown state")
	return what + ": " + cmp.Or(r.Ending.Detail, "it ended as "+string(r.Ending.End))
}
