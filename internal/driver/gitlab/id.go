package gitlab

import (
	"cmp"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/leaser"
)

// lockID is all that GitLab can keep of a run. It is written lockd1_OPERATION_RUN_LEASE_SECONDS_WHO, in characters
// that need no quotes in a shell or an address. Another format must get another prefix.
type lockID struct {
	operation, run string
	// lease is the ID of the daemon's lease, if there is one.
	lease string
	// lifetime is how long after locking the run will be dead at the latest, or zero if it has no deadline.
	lifetime time.Duration
	who      string
}

const (
	idPrefix = "lockd1"
	// maxField keeps an ID within GitLab's 255 characters.
	maxField = 48
	// jobKillDelay is the longest that a GitLab runner lets a job go on after its timeout.
	jobKillDelay = 10 * time.Minute
)

func newLockID(h leaser.Holder) lockID {
	id := lockID{operation: h.Operation, run: h.ID, lease: h.Lease.ID, who: h.Who}
	jobSeconds, _ := strconv.ParseUint(os.Getenv("CI_JOB_TIMEOUT"), 10, 31)
	switch {
	case !h.Deadline.IsZero():
		id.lifetime = max(time.Until(h.Deadline), time.Second)
	case jobSeconds > 0 && os.Getenv("GITLAB_CI") != "":
		id.lifetime = time.Duration(jobSeconds)*time.Second + jobKillDelay
	}
	return id
}

func (id lockID) String() string {
	seconds := strconv.Itoa(int(math.Ceil(id.lifetime.Seconds())))
	fields := []string{idPrefix, field(id.operation), field(id.run), field(id.lease), seconds, field(id.who)}
	return strings.Join(fields, "_")
}

func field(s string) string {
	s = strings.Map(func(r rune) rune {
		if r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r == '.' || r == '@' {
			return r
		}
		return '-'
	}, s)
	return s[:min(len(s), maxField)]
}

// parseLockID reports false for an ID that lockd did not make.
func parseLockID(s string) (lockID, bool) {
	fields := strings.Split(s, "_")
	if len(fields) != 6 || fields[0] != idPrefix {
		return lockID{}, false
	}
	seconds, err := strconv.ParseUint(fields[4], 10, 32)
	id := lockID{fields[1], fields[2], fields[3], time.Duration(seconds) * time.Second, fields[5]}
	return id, err == nil && id.run != "" && id.String() == s
}

// probe returns the ID with which a run tries to lock in order to learn who holds the lock. If that attempt takes a
// lock that was free, GitLab still refuses the run's writes, and the lock lapses as the run's own would.
func (id lockID) probe() lockID {
	id.run = "probe-" + id.run
	return id
}

func (id lockID) holder() string {
	return cmp.Or(id.who, "a run") + " (" + cmp.Or(id.operation, "run") + ")"
}
