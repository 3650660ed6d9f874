package run

import (
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

func TestTimeouts(t *testing.T) {
	const m = time.Minute
	started, none, ruled := time.Now(), lease.DefaultPolicy(), lease.DefaultPolicy()
	ruled.SoftTimeout = lease.Setting[lease.Duration]{Value: lease.Duration(15 * m), Source: "lockd.yaml:3"}
	ruled.Timeout = lease.Setting[lease.Duration]{Value: lease.Duration(20 * m), Source: "lockd.yaml:4"}
	for _, c := range []struct {
		name       string
		policy     lease.Policy
		spec       Spec
		soft, hard time.Duration
		refusal    string
	}{
		{name: "no limits", policy: none},
		{name: "soft only", policy: none, spec: Spec{SoftTimeout: m}, soft: m},
		{name: "hard only", policy: none, spec: Spec{Timeout: 20 * m}, soft: 15 * m, hard: 20 * m},
		{name: "a long hard limit", policy: none, spec: Spec{Timeout: 360 * m}, soft: 330 * m, hard: 360 * m},
		{name: "equal", policy: none, spec: Spec{SoftTimeout: m, Timeout: m}, refusal: "try a soft timeout of 45s"},
		{name: "the policy's", policy: ruled, soft: 15 * m, hard: 20 * m},
		{name: "below the policy's soft limit", policy: ruled, spec: Spec{Timeout: 8 * m}, soft: 6 * m, hard: 8 * m},
		{name: "above a ceiling", policy: ruled, spec: Spec{Timeout: 21 * m}, refusal: "lockd.yaml:4"},
		{name: "deadline only", policy: none, spec: Spec{Deadline: started.Add(4 * m)}, soft: 3 * m, hard: 4 * m},
		{
			name:   "deadline first",
			policy: none, spec: Spec{Timeout: 9 * m, Deadline: started.Add(4 * m)}, soft: 3 * m, hard: 4 * m,
		},
		{
			name:   "a deadline beyond a ceiling",
			policy: ruled, spec: Spec{Deadline: started.Add(60 * m)}, soft: 15 * m, hard: 20 * m,
		},
		{
			name:   "deadline before the soft limit",
			policy: none, spec: Spec{SoftTimeout: 5 * m, Deadline: started.Add(m)}, refusal: "LOCKD_DEADLINE",
		},
		{
			name:   "a job's two deadlines",
			policy: none,
			spec:   Spec{SoftDeadline: started.Add(19 * m), Deadline: started.Add(20 * m)},
			soft:   19 * m,
			hard:   20 * m,
		},
		{
			name:   "a soft deadline after the policy's",
			policy: ruled, spec: Spec{SoftDeadline: started.Add(19 * m)}, soft: 15 * m, hard: 20 * m,
		},
		{
			name:   "soft deadline passed",
			policy: none, spec: Spec{SoftDeadline: started.Add(-m)}, refusal: "the soft deadline passed 1m ago",
		},
		{
			name:   "deadline passed",
			policy: none, spec: Spec{Deadline: started.Add(-m)}, refusal: "the deadline passed 1m ago",
		},
	} {
		c.spec.Started = started
		soft, hard, err := c.spec.timeouts(c.policy)
		switch {
		case c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)):
			t.Errorf("%s: got %v, want a refusal that says %q", c.name, err, c.refusal)
		case c.refusal == "" && (err != nil || soft != c.soft || hard != c.hard):
			t.Errorf("%s: got %v, %v, %v; want %v, %v", c.name, soft, hard, err, c.soft, c.hard)
		}
	}
}
