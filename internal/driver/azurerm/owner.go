package azurerm

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// tick is the unit in which Linux gives a process's start.
	tick = 10 * time.Millisecond
	// startMargin covers the rounding of that start.
	startMargin = 10 * tick
)

// ownerOf returns the test of whether a lock on that state is surely a child's. Other Terraforms are common on a CI
// runner and under Terragrunt, so it rules out those that cannot have taken the lock. Without /proc it rules out none.
func ownerOf(state location, workspace string) func(marker.Child, marker.Info) bool {
	return func(child marker.Child, info marker.Info) bool {
		child.Elsewhere = func(pid int) bool {
			other, err := procfs.NewProc(pid)
			if err != nil {
				return false
			}
			return startedAfter(other, info.Created) || worksElsewhere(other, state, workspace, info.Created)
		}
		return child.Owns(info)
	}
}

func startedAfter(other procfs.Proc, moment time.Time) bool {
	now := time.Now() // before the uptime, so that a delay makes the process look older
	uptime, uptimeErr := os.ReadFile("/proc/uptime")
	word, _, _ := strings.Cut(string(uptime), " ")
	seconds, parseErr := strconv.ParseFloat(word, 64)
	stat, statErr := other.Stat()
	if uptimeErr != nil || parseErr != nil || statErr != nil {
		return false
	}
	age := time.Duration(seconds*float64(time.Second)) - time.Duration(stat.Starttime)*tick
	return now.Add(-age - startMargin).After(moment)
}

// worksElsewhere reports whether a Terraform had surely opened another state when the lock was made.
func worksElsewhere(other procfs.Proc, state location, workspace string, locked time.Time) bool {
	argv, argvErr := other.CmdLine()
	dir, dirErr := other.Cwd()
	environment, environmentErr := other.Environ()
	if argvErr != nil || dirErr != nil || environmentErr != nil || len(argv) == 0 || dir == "" {
		return false
	}
	return otherTerraform{argv, environment, dir}.isElsewhere(state, workspace, locked)
}

// otherTerraform is another Terraform on this machine.
type otherTerraform struct {
	argv, environment []string
	dir               string
}

func (n otherTerraform) isElsewhere(state location, workspace string, locked time.Time) bool {
	command := tfconfig.ParseTerraform(n.argv)
	command.Dir = n.dir // Terraform has followed its -chdir before it locks anything
	isOperand := func(word string) bool { return !strings.HasPrefix(word, "-") }
	words := strings.Fields(n.variable("TF_CLI_ARGS") + " " + n.variable("TF_CLI_ARGS_apply"))
	switch {
	case command.IsInit():
		return false // init locks the backend that it is moving to as well
	case n.variable("TF_DATA_DIR") != os.Getenv("TF_DATA_DIR"), slices.ContainsFunc(words, isOperand):
		return false // the command would be read by this process's variables
	}
	selected := n.variable("TF_WORKSPACE")
	followsSelection := command.Operation == lease.OperationPlan || command.Operation == lease.OperationDestroy ||
		command.Operation == lease.OperationApply
	if followsSelection && selected != "" && selected != workspace {
		return true
	}
	theirs, err := command.State()
	if err != nil {
		return false
	}
	source, err := os.Stat(theirs.Source)
	if err == nil && source.ModTime().After(locked) {
		return false // it may have named another backend then
	}
	if theirs.Type != "azurerm" {
		return true
	}
	var theirLocation location
	err = json.Unmarshal(theirs.Config, &theirLocation)
	return err == nil && !theirLocation.mayShareBlobs(state)
}

// mayShareBlobs allows for a key that spells out another key's workspace.
func (p location) mayShareBlobs(other location) bool {
	key, _, _ := strings.Cut(p.Key, workspaceInfix)
	otherKey, _, _ := strings.Cut(other.Key, workspaceInfix)
	return strings.EqualFold(p.Account, other.Account) && p.Container == other.Container && key == otherKey
}

func (n otherTerraform) variable(name string) string {
	for _, entry := range n.environment {
		value, isIt := strings.CutPrefix(entry, name+"=")
		if isIt {
			return value
		}
	}
	return ""
}
