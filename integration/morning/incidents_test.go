package morning_test

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

var crashed = lease.Outcome{End: lease.EndCrashed, ExitCode: 137}

// wantNames checks the names in what a command prints as JSON.
func (s scene) wantNames(want string, args ...string) {
	s.Helper()
	var answer struct{ Leases, Locks []struct{ Name string } }
	err := json.Unmarshal([]byte(s.Lockd(append(args, "--json")...).Expect(0)), &answer)
	var got []string
	for _, entry := range append(answer.Leases, answer.Locks...) {
		got = append(got, entry.Name)
	}
	if err != nil || strings.Join(got, " ") != want {
		s.Errorf("%q lists %q (%v), want %q", args, got, err, want)
	}
}

func (s scene) awaitMetric(line string) {
	s.Helper()
	rig.Eventually(s.T, line, func() bool {
		metrics, _ := s.call(200, "GET /metrics", "")
		return strings.Contains(metrics, "\n"+line+"\n")
	})
}

func TestTheMorningAfter(t *testing.T) {
	for store, spec := range map[string]func(*testing.T) string{
		"embedded": (*testing.T).TempDir,
		"etcd": func(t *testing.T) string {
			return cluster.Start(t, cluster.Etcd, cluster.Options{}).Spec("lockd")
		},
		"consul": func(t *testing.T) string {
			return cluster.Start(t, cluster.Consul, cluster.Options{}).Spec("lockd")
		},
	} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			var hook receiver
			s := scene{t, rig.StartDaemon(t, rig.DaemonOptions{Store: spec(t), Config: hook.start(t, "prod/**")})}
			s.finish("prod/net", "apply", crashed)
			s.finish("dev/net", "apply", crashed)
			s.finish("prod/dns", "apply", lease.Outcome{})
			s.finish("prod/db", "plan", crashed)

			s.wantNames("prod/db prod/dns dev/net prod/net", "history", "--all")
			s.wantNames("dev/net prod/net", "history", "--all", "--since", "1d", "--unclean")
			s.wantNames("prod/db prod/dns", "history", "--all", "prod/", "--limit", "2")
			s.wantNames("dev/net prod/net", "status", "--unclean")
			s.Lockd("status", "--unclean").Expect(0, "prod/net", "crashed", "https://ci.example/jobs/7", "lockd ack")
			s.awaitMetric("lockd_unclean_endings 2")
			hook.await(t, "crashed prod/net", "crashed prod/db")

			s.Lockd("ack", "prod/net").Expect(1, "--reason")
			s.Lockd("ack", "prod/net", "--who", "on-call", "--reason", "no drift").Expect(0, "acknowledged")
			s.Lockd("ack", "prod/net", "--reason", "again").Expect(0, "no unclean ending")
			s.Lockd("history", "--all", "--unclean").Expect(0, "acknowledged by on-call: no drift")
			s.wantNames("dev/net", "status", "--unclean")
			s.awaitMetric("lockd_unclean_endings 1")

			s.Lockd("freeze", "prod/**", "--for", "3d", "--reason", "end of quarter").Expect(0, "frozen until")
			s.Lockd("run", "prod/new", "--wait", "0s", "--", "true").
				Expect(75, "end of quarter", "3 days", "lockd thaw")
		})
	}
}

func TestFreezeWithTerraform(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	s.Lockd("hold", "prod/**", "--for", "1h").Expect(0, "no pattern", "lockd freeze 'prod/**'")
	s.Lockd("freeze", "prod/a", "prod/b", "--for", "1h").Expect(1, "in quotes")
	s.Lockd("freeze", "app/**", "--for", "1h", "--reason", "audit").
		Expect(0, "no name that has been used so far matches")
	st := s.stack("tofu", "app/net", "")
	st.run("lockd", "run", "app/net", "--wait", "0s", "--", st.tool, "init").Expect(0)
	st.run("lockd", "run", "app/net", "--wait", "0s", "--", st.tool, "plan").Expect(0, "1 to add")
	st.plain("apply", "-auto-approve").Expect(1, "frozen", "audit")
	s.Lockd("status", "app/net").Expect(0, "frozen", "audit")
	s.Lockd("status").Expect(0, "app/**", "audit")

	waiting := st.run("lockd", "run", "app/net", "--", st.tool, "apply", "-auto-approve")
	waiting.AwaitOutput("audit")
	st.plain("plan").Expect(0, "1 to add")
	s.Lockd("thaw", "app/net").Expect(1, "lockd thaw 'app/**'")
	s.Lockd("thaw", "app/**").Expect(0, "ended the freeze")
	waiting.Expect(0, "1 added")
}

func TestFreezesAndAcknowledgementsSurviveABackup(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	s.finish("seen", "apply", crashed)
	s.finish("unseen", "apply", crashed)
	s.Lockd("ack", "seen", "--reason", "no drift").Expect(0)
	s.Lockd("freeze", "**", "--for", "1h", "--reason", "audit").Expect(0)
	file := filepath.Join(t.TempDir(), "backup")
	s.Lockd("backup", file).Expect(0)

	restored := scene{t, rig.StartDaemon(t, rig.DaemonOptions{})}
	restored.wantNames("", "status", "--unclean")
	restored.Lockd("restore", file).Expect(0)
	restored.wantNames("unseen", "status", "--unclean")
	restored.Lockd("history", "--all").Expect(0, "unseen", "no drift")
	restored.call(409, "POST /v1/locks/new", "")
}

func TestEndingsInAStoreOfFormat1AreFound(t *testing.T) {
	packed, dir := rig.Must(zip.OpenReader("../testdata/format-1.zip"))(t), t.TempDir()
	err := errors.Join(os.CopyFS(dir, packed), packed.Close())
	if err != nil {
		t.Fatal(err)
	}
	key := rig.WriteFile(t, t.TempDir(), "keys", "bG9ja2QncyBmaXh0dXJlcyBoYXZlIHRoaXMga2V5ISE=")
	s := start(t, rig.DaemonOptions{Store: dir, Args: []string{"--state-key-file", key}})
	const name = "prod/réseau eu"
	s.wantNames(name, "history", "--all", "--unclean")
	s.wantNames(name, "status", "--unclean")
	s.Lockd("ack", name, "--reason", "long ago").Expect(0, "first")
	s.Lockd("history", name).Expect(0, "long ago")
}

func TestWhoMayEndAHoldFreezeAndSee(t *testing.T) {
	config := "policies: [{match: prod/reviewed, on_crash: review}]\naccess:\n"
	grants := map[string]string{"ops": "admin: ['**']", "lead": "admin: ['prod/*']", "ci": "write: ['prod/**']"}
	for name, grant := range grants {
		config += fmt.Sprintf("- {name: %s, token_sha256: '%x', %s}\n",
			name, sha256.Sum256([]byte("token-of-"+name)), grant)
	}
	s := start(t, rig.DaemonOptions{Config: config})
	s.Client = rig.Must(client.New(client.Options{Addr: s.Addr, Token: "token-of-ops"}))(t)
	as := func(name, command string) *rig.Process {
		return s.Lockd(append(strings.Fields(command), "--token", "token-of-"+name)...)
	}
	as("ops", "hold prod/a --for 1h").Expect(0)
	as("ci", "release prod/a").Expect(1, "only its maker or an admin")
	as("lead", "release prod/a").Expect(0, "ended the hold")
	as("ci", "hold prod/a --for 1h").Expect(0)
	as("ci", "release prod/a").Expect(0, "ended the hold")
	s.finish("prod/reviewed", "apply", crashed)
	as("ci", "release prod/reviewed").Expect(1, "only its maker or an admin")

	as("ci", "freeze prod/a --for 1h --reason r").Expect(1, "role admin")
	as("lead", "freeze prod/** --for 1h --reason r").Expect(1, "role admin")
	as("lead", "freeze prod/* --for 1h --reason r").Expect(0)
	as("ci", "thaw prod/*").Expect(1, "role admin")

	s.finish("vault/keys", "apply", crashed)
	as("ops", "freeze vault/** --for 1h --reason r").Expect(0)
	for _, command := range []string{"history --all", "status --unclean", "freeze"} {
		output := as("ci", command).Expect(0, "prod/")
		if strings.Contains(output, "vault") {
			t.Errorf("%s shows a name that the caller may not read: %s", command, output)
		}
	}
}
