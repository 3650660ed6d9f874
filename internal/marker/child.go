package marker

import (
	"errors"
	"os"
	"os/user"
	"slices"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/process"
)

// Child is the command that a run started. It can be saved as JSON.
type Child struct {
	PID int
	// StartedAt is taken just before the command starts.
	StartedAt time.Time
	// Elsewhere, if set, reports that another Terraform surely works on another state, and so does not count.
	Elsewhere func(pid int) bool `json:"-"`
}

// Owns reports whether a lock that Terraform wrote is surely the child's, whether that still runs or has just ended:
// Who is this user on this machine, Created lies within the child's life, and no other Terraform of this user runs.
// Call it after reading the lock.
func (c Child) Owns(lock Info) bool {
	return c.fits(lock, terraformWho(), time.Now()) && c.alone()
}

func (c Child) fits(lock Info, who string, now time.Time) bool {
	born := c.PID != 0 && !c.StartedAt.IsZero()
	return born && lock.ID != "" && lock.Who == who && !lock.Created.Before(c.StartedAt) && !lock.Created.After(now)
}

// alone reports whether it is sure that this user runs no Terraform but the child and what that has started.
func (c Child) alone() bool {
	table, err := process.List()
	if err != nil || process.CheckTable() != nil {
		return false
	}
	below := table.Descendants(c.PID)
	for pid, p := range table {
		if pid == c.PID || slices.Contains(below, p) || !process.IsTerraform(p.Program()) {
			continue
		}
		if c.Elsewhere != nil && c.Elsewhere(pid) {
			continue
		}
		err = syscall.Kill(pid, 0) // sends nothing, and is not permitted on another user's process
		if !errors.Is(err, syscall.EPERM) {
			return false
		}
	}
	return true
}

// terraformWho is the Who of a lock that Terraform takes for this user on this machine.
func terraformWho() string {
	host, _ := os.Hostname() // Terraform too leaves out what it cannot learn
	current, err := user.Current()
	if err != nil {
		return "@" + host
	}
	return current.Username + "@" + host
}
