package backends

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func TestWhatARunMakesOfItsCommand(t *testing.T) {
	all := map[string]func(*s3Site){
		"what it cannot make out is passed through": passedThrough,
		"subcommands and lock flags":                subcommands,
		"a migration":                               migration,
		"a name that is given":                      givenName,
		"a folder that changes during the wait":     changedFolder,
		"an http backend that points at this lockd": ownHTTPBackend,

		"a killed workspace new": func(s *s3Site) { killedWithOwnLock(s, "terraform", "workspace new blue") },
		"a killed tofu console":  func(s *s3Site) { killedWithOwnLock(s, "tofu", "console") },
		"a killed migration": func(s *s3Site) {
			killedWithOwnLock(s, "terraform", "init -migrate-state -force-copy")
		},
	}
	for _, tool := range []string{"terraform", "tofu"} {
		all[tool+"/workspaces"] = func(s *s3Site) { s3Workspaces(s, tool) }
		all[tool+"/saved plans"] = func(s *s3Site) { s3SavedPlans(s, tool) }
	}
	s3Stories(t, all)
}

func passedThrough(s *s3Site) {
	s.standIn(`echo "started with: $*."`)
	const s3 = `"type": "s3", "config": {"bucket": "b", "key": "k", `
	for backend, why := range map[string]string{
		`"type": "oss", "config": {"bucket": "b"}`: "oss",
		s3 + `"use_lockfile": "yes"}`:              "cannot be read",
		`"type": `:                                 "terraform.tfstate: invalid character",
	} {
		s.Write(".terraform/terraform.tfstate", `{"version": 3, "backend": {`+backend+`}}`)
		s.run("-- "+apply).Expect(0, why, "started with: apply -auto-approve.")
		expectAbsent(s.t, s.run("--strict -- "+apply).Expect(125, why), "started with")
	}
	s.Write(".terraform/terraform.tfstate", `{"version": 3, "backend": {`+s3+`"use_lockfile": true}}}`)
	s.run("-- "+apply+" missing.plan").Expect(0, "missing.plan cannot be read", "apply -auto-approve missing.plan.")
}

func subcommands(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	// Each of these would fail on lockd's marker if Terraform locked, and the last lot on -lock.
	s.sh(`TF_CLI_ARGS=-lock=true TF_CLI_ARGS_apply=-lock-timeout=1s lockd run -- ` + apply + ` -lock -lock=true
		for command in refresh "taint terraform_data.gated" "state mv terraform_data.gated terraform_data.b" \
			"state rm -lock-timeout 1s terraform_data.b" "import terraform_data.gated x" "destroy -auto-approve"
		do lockd run -- "$TF" $command; done`).Expect(0)
	leases := s.daemon.History(s.leaseName)
	if len(leases) != 7 {
		s.t.Errorf("there were %d leases, want one for each of the 7 commands that lock", len(leases))
	}
	s.expectFree(s3StateKey)

	s.put(s3LockKey, `{"ID": "theirs"}`)
	s.daemon.KillTree()
	s.sh(`for command in -version output "state list" "workspace list" "plan -help"
		do lockd run --wait 0s -- "$TF" $command; done`).Expect(0)
}

func migration(s *s3Site) {
	s.prepare(byFile, "")
	s.run("-- " + apply).Expect(0)
	s.configure(s.block(byFile, "moved", ""))
	s.run("-- "+apply).Expect(1, "Backend initialization required") // so the old state's marker covers no other
	s.configure(s.block(byFile, s3StateKey, ""))
	s.atGate("a", shortRun("-- "+apply)).KillTree()
	s.configure(s.block(byFile, "moved", ""))

	// Terraform locks both states itself: lockd's dead marker is out of its way, and a live lock on the new one is not.
	s.put("moved.tflock", `{"ID": "theirs", "Who": "colleague"}`)
	s.run(`-- "$TF" init -force-copy`).Expect(1, "colleague")
	s.expectFree(s3StateKey)
	s.expectObject("moved", "")
}

// killedWithOwnLock kills a command once it has taken all of its locks. lockd is sure that they are the command's
// only if the user runs no other Terraform, so the run gets a process table of its own.
func killedWithOwnLock(s *s3Site, tool, command string) {
	unshare := programs.Find(s.t, "unshare")
	s.using(tool)
	s.prepare(s3Lockings["both"], "")
	key := s3StateKey
	switch {
	case strings.HasPrefix(command, "workspace"):
		key = "env:/blue/" + s3StateKey
	case strings.HasPrefix(command, "init"):
		s.run("-- " + apply).Expect(0)
		key = "moved" // which is locked after the old state
		s.configure(s.block(s3Lockings["both"], key, ""))
	}
	var locked atomic.Bool
	env := s.via(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body, _ := io.ReadAll(r.Body) // a caller that has gone gets no answer
		r.Body = io.NopCloser(bytes.NewReader(body))
		takesItem := bytes.Contains(body, []byte("attribute_not_exists")) && bytes.Contains(body, []byte(`"Item"`))
		isLast := bytes.Contains(body, []byte(s.bucket+"/"+key+`"`))
		if !takesItem || !isLast || bytes.Contains(body, []byte("Lockd")) {
			server.ServeHTTP(w, r)
			return
		}
		server.ServeHTTP(httptest.NewRecorder(), r)
		locked.Store(true)
		<-r.Context().Done()
	})
	p := s.sh(env + "exec " + unshare + ` -rpf --mount-proc sh -c 'lockd run -- "$TF" ` + command + `; exit $?'`)
	rig.Eventually(s.t, "the command's locks", func() bool { return locked.Load() || p.Ended() })
	if s.lockFile(key+".tflock").Lockd.Format != 0 || s.attribute(key, "Info") == "" {
		s.t.Fatalf("the locks are %s, want the command's own", s.lock(key))
	}
	rig.Kill(s.t, p.Find(s.tool))
	p.Expect(137, "removed the lock")
	s.expectFree(key)
	s.expectFree(s3StateKey)
}

func givenName(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	s.env = append(s.env, "NAME="+s.leaseName)
	for gate, name := range map[string]string{"a": "prod/network", "b": `"$NAME"`} {
		p := s.atGate(gate, "exec lockd run "+name+" -- "+apply)
		if s.lockFile(s3LockKey).Lockd.Format != 2 {
			s.t.Errorf("under the name %s the lock is %s, want lockd's", name, s.object(s3LockKey))
		}
		s.OpenGate(gate)
		p.Expect(0)
	}

	// A script keeps one lease over several commands, of which one at a time has the marker.
	before := len(s.daemon.History(s.leaseName))
	s.Write("script", `lockd run -- `+plan+`; GATE=$SITE/c lockd run -- `+apply+` &
		until [ -e c.reached ]; do sleep 0.1; done
		lockd run -- `+plan+` || echo refused with $?; touch c.open; wait $!`)
	s.run(`"$NAME" -- sh -e script`).Expect(0, "another command of this same run", "refused with 125")
	s.expectApplied(s3StateKey)
	if len(s.daemon.History(s.leaseName)) != before+1 {
		s.t.Errorf("got the leases %+v, want one for the script", s.daemon.History(s.leaseName))
	}
}

func changedFolder(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	s.daemon.Lockd("hold", s.leaseName, "--for", "1h", "--reason", "freeze").Expect(0)
	p := s.run("-- " + apply)
	s.daemon.AwaitWaiters(s.leaseName, 1)
	s.sh(`"$TF" workspace new blue`).Expect(0)
	s.daemon.Lockd("release", s.leaseName).Expect(0)
	p.Expect(125, "changed while this run waited")
	s.expectFree(s3StateKey)
}

func ownHTTPBackend(s *s3Site) {
	s.withDaemon().configure(`backend "http" {}`)
	spelling := strings.Replace(s.daemon.Addr, "127.0.0.1", "localhost", 1)
	s.run(`-- "$TF" init -backend-config=address=` + spelling + "/tf/prod/network").Expect(0)
	p := s.atGate("a", "exec lockd run -- "+apply)
	held := s.daemon.AwaitHolder("prod/network")
	if held.Witness != lease.WitnessHeartbeat || held.Inner == nil {
		s.t.Errorf("got %+v, want the run's lease with Terraform's lock inside", held)
	}
	s.OpenGate("a")
	p.Expect(0)
	if !strings.Contains(s.daemon.State("prod/network", 0), `"gated"`) {
		s.t.Error("the state is not in lockd")
	}
}

func s3Workspaces(s *s3Site, tool string) {
	s.using(tool).withDaemon()
	s.configure(s.block(s3Lockings["both"], s3StateKey, `workspace_key_prefix = "spaces"`))
	s.env = append(s.env, "TF_DATA_DIR=data")
	const tf = `-- "$TF" -chdir=infra `
	s.sh("mkdir infra; mv *.tf infra; lockd run " + tf + "init").Expect(0)

	// Terraform would make this workspace under a lock of its own.
	blue := "spaces/blue/" + s3StateKey
	first := s.atGate("a", "TF_WORKSPACE=blue "+shortRun(tf+"apply -auto-approve"))
	if s.lockFile(blue+".tflock").Lockd.Name != s.name(blue) {
		s.t.Errorf("a new workspace's lock is %s", s.lock(blue))
	}
	first.KillTree()
	s.sh("TF_WORKSPACE=blue lockd run "+tf+"plan").Expect(0, "did not finish")
	_, workspaces, _ := strings.Cut(s.sh(`"$TF" -chdir=infra workspace list`).Expect(0), "* default")
	if strings.TrimSpace(workspaces) != "blue" || s.object(blue+".lockd-note") == "" {
		s.t.Errorf("got the workspaces %q of the objects %q, want one workspace and its note", workspaces, s.keys())
	}
	s.sh("TF_WORKSPACE=blue lockd run " + tf + "apply -auto-approve").Expect(0)
	s.expectApplied(blue)

	green := "spaces/green/" + s3StateKey
	s.run(tf + "workspace new green").Expect(0)
	s.run(tf + "apply -auto-approve").Expect(0)
	s.expectApplied(green)
	s.run(tf+"workspace delete -force blue").Expect(0, "Deleted")
	if !slices.Equal(s.keys(), []string{green}) {
		s.t.Errorf("the bucket holds %q, want only %s", s.keys(), green)
	}
	leases := s.daemon.History(s.name(green))
	if len(leases) != 2 {
		s.t.Errorf("the selected workspace has had the leases %+v, want those of new and apply", leases)
	}
}

func s3SavedPlans(s *s3Site, tool string) {
	s.using(tool)
	s.prepare(s3Lockings["both"], "max_retries = 3")
	s.run("-- " + plan + " -out saved").Expect(0)
	s.run(`-- "$TF" init -reconfigure -backend-config=key=other`).Expect(0)
	s.sh(`TF_WORKSPACE=blue lockd run --strict -- "$TF" apply saved`).Expect(125, `made in the workspace "default"`)
	s.run(`--strict -- "$TF" apply main.tf`).Expect(125, "is encrypted, or is not a plan")

	p := s.atGate("a", `exec lockd run -- "$TF" apply -parallelism 2 saved`)
	if s.lockFile(s3LockKey).Lockd.Format != 2 {
		s.t.Errorf("the plan's lock is %s", s.lock(s3StateKey))
	}
	s.expectFree("other")
	s.OpenGate("a")
	p.Expect(0)
	s.expectApplied(s3StateKey)
}
