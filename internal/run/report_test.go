package run

import (
	"fmt"
	"os"
	"testing"

	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

func TestWhatReportsComeTo(t *testing.T) {
	self, err := process.Inspect(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	ended := func(operation, state string, e ending) report {
		return report{Work: work{Operation: operation, State: state, Reconciles: operation == "apply"}, Ending: &e}
	}
	started := func(from process.ID) report {
		return report{ID: "open", Work: work{Operation: "apply", State: "a"}, From: from}
	}
	clean := ending{End: lease.EndReleased, Applied: true}
	failed := ending{End: lease.EndReleased}
	crashed := ending{End: lease.EndCrashed}
	for name, c := range map[string]struct {
		reports          []report
		unclean, applied string
	}{
		"nothing ran": {nil, "", "map[]"},
		"a dead plan": {[]report{ended("plan", "a", crashed)}, "", "map[]"},
		"a dead apply, made good": {
			[]report{ended("apply", "a", crashed), ended("apply", "a", clean)}, "", "map[a:true]",
		},
		"but not by another state's": {
			[]report{ended("apply", "a", crashed), ended("apply", "b", clean)}, "a", "map[a:false b:true]",
		},
		"nor by one that fails": {
			[]report{ended("apply", "a", crashed), ended("apply", "a", failed)}, "a", "map[a:false]",
		},
		"nor by an earlier one": {
			[]report{ended("apply", "a", clean), ended("import", "a", crashed)}, "a", "map[a:true]",
		},
		"a lost lease": {
			[]report{ended("apply", "a", ending{End: lease.EndReleased, Lost: true})}, "a", "map[a:false]",
		},
		"a crash counts over a timeout": {
			[]report{ended("apply", "a", ending{End: lease.EndTimedOut}), ended("apply", "b", crashed)},
			"b", "map[a:false b:false]",
		},
		"a run that vanished": {
			[]report{started(process.ID{PID: self.PID, Start: self.Start + 1})}, "a", "map[a:false]",
		},
		"a run that is left running": {[]report{started(self.ID)}, "", "map[]"},
	} {
		got, unclean := summarise(c.reports), ""
		if got.unclean != nil {
			unclean = got.unclean.Work.State
		}
		if unclean != c.unclean || fmt.Sprint(got.applied) != c.applied {
			t.Errorf("%s: %q is unclean and %v applied, want %q and %s",
				name, unclean, got.applied, c.unclean, c.applied)
		}
	}
}
