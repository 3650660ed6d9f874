package stops

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
)

// reload makes the daemon read a new configuration, and waits until it has logged says once more.
func (w *workspace) reload(config, says string) {
	w.t.Helper()
	before := strings.Count(w.Output(), says)
	rig.WriteFile(w.t, filepath.Dir(w.ConfigFile), filepath.Base(w.ConfigFile), config)
	w.Signal(syscall.SIGHUP)
	rig.Eventually(w.t, "the daemon to log "+says, func() bool { return strings.Count(w.Output(), says) > before })
}

const reloaded = "configuration reloaded"

const layered = `policies:
  - match: "prod/**"
    ttl: 5m
    soft_timeout: 15m
    timeout: 20m
  - match: prod/network
    timeout: 30m
    on_loss: kill
`

func TestPolicyIsTheDefaultAndTheCeiling(t *testing.T) {
	w := newWorkspace(t, "")
	w.reload(layered, reloaded)
	at := w.ConfigFile + ":"
	w.Lockd("policy", name).Expect(0,
		"ttl 5m0s "+at+"3", "soft_timeout 15m0s "+at+"4", "timeout 30m0s "+at+"7",
		"on_loss kill "+at+"8", "on_crash release default")
	w.Lockd("policy", "dev").Expect(0, "timeout none default")

	w.run("--ttl 6m -- touch ran").Expect(125, "ceiling", at+"3")
	w.run("--soft-timeout 16m -- touch ran").Expect(125, "ceiling", at+"4")
	w.run("--timeout 31m -- touch ran").Expect(125, "ceiling", at+"7")
	if w.has("ran") || len(w.History(name)) > 0 {
		t.Error("a refused run started")
	}
	w.run("-- true").Expect(0)
	expectLimits(t, w.AwaitFree(name).Lease, 15*time.Minute, 30*time.Minute)
	w.run("--timeout 8m -- true").Expect(0, "the hard timeout is 8m, so the soft timeout is 6m")
	expectLimits(t, w.AwaitFree(name).Lease, 6*time.Minute, 8*time.Minute)
}

func TestBadReloadKeepsTheOldPolicies(t *testing.T) {
	w := newWorkspace(t, "")
	w.reload(layered, reloaded)
	for _, c := range []struct{ old, bad, line, fix string }{
		{"soft_timeout", "soft_timout", "lockd.yaml:4", "soft_timeout"},
		{"30m", "30", "lockd.yaml:7", "30m for minutes"},
		{"prod/**", "prod**", "lockd.yaml:2", "write prod/**"},
	} {
		seen := len(w.Output())
		w.reload(strings.NewReplacer(c.old, c.bad, "ttl: 5m", "ttl: 9m").Replace(layered), "the old one stays in force")
		logged := w.Output()[seen:]
		if !strings.Contains(logged, c.line) || !strings.Contains(logged, c.fix) {
			t.Errorf("for %s the daemon logged %s; want %s and %s", c.bad, logged, c.line, c.fix)
		}
		w.Lockd("policy", name).Expect(0, "ttl 5m0s", "timeout 30m0s")
	}
}

func TestDeadlineIsSharedBySteps(t *testing.T) {
	w := newWorkspace(t, "")
	in := func(d time.Duration) string { return time.Now().Add(d).Format(time.RFC3339) }
	deadline := in(time.Hour)
	w.run("--deadline "+deadline+` -- lockd run other -- sh -c 'echo "$LOCKD_DEADLINE"'`).Expect(0, deadline)
	got := w.AwaitFree("other")
	if got.Deadline.Sub(got.AcquiredAt).Round(10*time.Minute) != time.Hour {
		t.Errorf("the nested run's deadline was %v, want about %s", got.Deadline, deadline)
	}
	w.run("--deadline "+deadline+" --soft-timeout 2h -- true").Expect(125, "LOCKD_DEADLINE is the hard limit here")

	w.env = []string{"LOCKD_DEADLINE=" + in(6*time.Second)}
	w.run(`-- sh -c 'trap "" INT; sleep 600'`).Expect(137, "the soft timeout has come", "the hard timeout has come")
	w.run("-- true").Expect(75, "the deadline passed")
	w.env = []string{"LOCKD_DEADLINE=tomorrow"}
	w.run("-- true").Expect(125, "LOCKD_DEADLINE", "tomorrow")
}
