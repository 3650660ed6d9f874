package integration

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func shell(t *testing.T, d *rig.Daemon, script string) *rig.Process {
	return rig.Start(t, d.Command("sh", "-ec", script))
}

func TestHoldKeepsRunsOutAndSaysWhy(t *testing.T) {
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{})
	d.Lockd("status").Expect(0, "nothing is held")
	d.Lockd("hold", name, "--for", "1h", "--reason", "freeze\x1b[2J", "--who", "ops").Expect(0, "is on hold until")
	const said = `is held by ops (hold, freeze\x1b[2J)`
	shell(t, d, `lockd run '`+name+`' --wait 0s -- touch ran || echo "exit $?"; [ ! -e ran ]`).
		Expect(0, said, "a hold that ends in ", "lockd release '"+name+"'", "exit 75")
	d.Lockd("hold", name, "--for", "1h").Expect(1, said, "add --wait")
	waiter := d.Lockd("run", name, "--who", "ci", "--", "true")
	d.AwaitWaiters(name, 1)
	d.Lockd("status", name).Expect(0, said, "waiting at place 1: ci (true)")
	d.Lockd("status").Expect(0, name+" ops hold none")
	d.Lockd("__complete", "release", "prod/").Expect(0, name)
	d.Lockd("release", name, "--who", "lead").Expect(0, "ended the hold of ops")
	waiter.Expect(0)
	d.Lockd("release", name).Expect(0, "is not held")
	d.Lockd("history", name).Expect(0, "ops hold by lead; freeze")
}

func TestOnlyForceEndsALiveRunsLease(t *testing.T) {
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{})
	run := shell(t, d, `export GITLAB_CI=true CI_JOB_URL=https://gitlab.example.com/jobs/7; `+
		`exec lockd run a -- sh -c 'echo begun; exec sleep 600'`)
	run.AwaitOutput("begun")
	var status lease.Status
	err := json.Unmarshal([]byte(d.Lockd("status", "a", "--json").Expect(0)), &status)
	if err != nil || !strings.Contains(status.Holders[0].Who, "@") ||
		status.Holders[0].URL != "https://gitlab.example.com/jobs/7" {
		t.Fatalf("got %+v, %v", status, err)
	}
	d.Lockd("release", "a").Expect(1, "only --force would end it", "alive", "lockd cancel a")
	d.Lockd("release", "a", "--force", "--id", "mistyped").Expect(1, "no lease on a has the id")
	d.Lockd("release", "a", "--force", "--reason", "stuck").Expect(0, "revoked")
	run.Expect(123, "revoked", "stuck")
}

func TestEnvSurvivesAShell(t *testing.T) {
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{})
	shell(t, d, `eval "$(lockd env 'it'\''s $(x)?#/é')"; `+
		`echo "$TF_HTTP_ADDRESS|$TF_HTTP_LOCK_ADDRESS|$TF_HTTP_UNLOCK_ADDRESS|"`).
		Expect(0, strings.Repeat(d.Addr+"/tf/it%27s%20$%28x%29%3F%23/%C3%A9|", 3))
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	d := rig.StartDaemon(t, rig.DaemonOptions{Store: store})
	for _, c := range []struct {
		script string
		code   int
		says   string
	}{
		{"lockd run a terraform", 125, "put the command after --"},
		{"lockd run a b -- true", 125, "one NAME"},
		{"lockd run a//b -- true", 125, "empty segment"},
		{"lockd run a --ttl 90 -- true", 125, "has no unit"},
		{"LOCKD_TTL=soon lockd run a -- true", 125, "LOCKD_TTL"},
		{"lockd run a --tll 1m -- true", 125, "unknown flag: --tll"},
		{"lockd run a --addr http://" + cluster.FreeAddress() + " -- true", 125, "no lockd daemon at"},
		{"LOCKD_ADDR=ftp://localhost lockd status", 1, "is not a URL like"},
		{"lockd hold a", 1, "--for 2h"},
		{"lockd history", 1, "NAME"},
		{"lockd state get a", 1, "a has none"},
		{"lockd stauts", 1, "status"},
		{"lockd serve --listen 0.0.0.0:0", 1, "not a loopback address"},
		{"lockd serve --listen 7420", 1, "HOST:PORT"},
		{"lockd serve --listen " + strings.TrimPrefix(d.Addr, "http://"), 1, "is in use"},
		{"lockd serve --listen 127.0.0.1:0 --store " + store, 1, "in use by another process"},
		{"lockd --version; LOCKD_VERSION=1.2 lockd completion bash", 0, "lockd version"},
	} {
		refused := shell(t, d, c.script)
		refused.Expect(c.code, c.says)
		// A run's keeper starts before its flags are read.
		rig.Eventually(t, c.script+" to leave no process", func() bool { return len(refused.Tree()) == 0 })
	}
}

func TestStoreIsInTheUsersStateFolderByDefault(t *testing.T) {
	t.Parallel()
	d, home := rig.StartDaemon(t, rig.DaemonOptions{}), t.TempDir()
	shell(t, d, "HOME="+home+" exec lockd serve --listen 127.0.0.1:0 --log-format json").AwaitOutput(`"msg":"serving"`)
	if !rig.Exists(filepath.Join(home, ".local/state/lockd/lockd.db")) {
		t.Error("there is no store")
	}
}
