package adapters

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func TestWhatARunMakesOfItsCommand(t *testing.T) {
	stories(t, map[string]func(*site){
		"what it cannot be sure of is refused":      refusals,
		"subcommands and lock flags":                subcommands,
		"a migration":                               migration,
		"a name that is given":                      givenName,
		"a folder that changes during the wait":     changedFolder,
		"an http backend that points at this lockd": httpBackend,
	})
}

func refusals(s *site) {
	s.standIn("touch started")
	s.write("deploy.sh", "#!/bin/sh\ntouch started\n")
	s.run("-- "+apply).Expect(125, "run init first")
	const s3 = `"type": "s3", "config": {"bucket": "b", "key": "k", `
	for backend, why := range map[string]string{
		`"type": "gcs", "config": {"bucket": "b"}`:          `is "gcs"`,
		s3 + `"dynamodb_table": "t"}`:                       "DynamoDB",
		s3 + `"dynamodb_table": "t", "use_lockfile": true}`: "remove dynamodb_table",
		s3 + `"use_lockfile": null}`:                        "set use_lockfile = true",
		s3 + `"use_lockfile": "yes"}`:                       "cannot be read",
		`"type": "http", "config": {"address": null}`:       "has no address",
		`"type": "http", "config": {"address": "` + rig.StartDaemon(s.t, rig.DaemonOptions{}).Addr + `/tf/a"}`: "does not point at this lockd",
		`"type": `: "terraform.tfstate: invalid character",
	} {
		s.write(".terraform/terraform.tfstate", `{"version": 3, "backend": {`+backend+`}}`)
		s.run("-- "+apply).Expect(125, why, "give one NAME")
	}
	s.write(".terraform/terraform.tfstate", `{"version": 3, "backend": {`+s3+`"use_lockfile": true}}}`)
	for command, why := range map[string]string{
		"./deploy.sh": "cannot see into ./deploy.sh", "sh -c '" + apply + "'": "cannot see into sh",
		"env TF_WORKSPACE=blue " + apply: "cannot see into env", apply + " missing.plan": "missing.plan cannot be read",
	} {
		s.run("-- "+command).Expect(125, why)
	}
	if locks := rig.Must(s.Client.List(s.t.Context(), "", lease.Page{}))(s.t); s.has("started") || len(locks.Locks) > 0 {
		s.t.Errorf("a command was started, or these are held: %+v", locks)
	}
}

func subcommands(s *site) {
	name := s.onS3("terraform", s.minio.URL, "")
	// Each of these would fail on lockd's marker if Terraform locked, and the last lot on -lock.
	s.sh(`TF_CLI_ARGS=-lock=true TF_CLI_ARGS_apply=-lock-timeout=1s lockd run -- ` + apply + ` -lock -lock=true
		for command in refresh "taint terraform_data.gated" "state mv terraform_data.gated terraform_data.b" "state rm -lock-timeout 1s terraform_data.b" \
			"import terraform_data.gated x" "destroy -auto-approve"; do lockd run -- "$TF" $command; done`).Expect(0)
	s.sh(`for command in -version "state list" "workspace list" "plan -help"; do LOCKD_ADDR=` + s.minio.URL + ` lockd run -- "$TF" $command; done`).Expect(0)
	if leases := s.History(name); len(leases) != 7 {
		s.t.Errorf("there were %d leases, want one for each of the 7 commands that lock", len(leases))
	}
	s.expectObject(markerKey, "")
}

func migration(s *site) {
	s.onS3("terraform", s.minio.URL, "")
	s.run("-- " + apply).Expect(0)
	s.write("backend.tf", s.backend("moved", s.minio.URL, ""))
	s.run("-- "+apply).Expect(1, "Backend initialization required") // so the marker on the old state covers nothing else
	s.write("backend.tf", s.backend(stateKey, s.minio.URL, ""))
	s.atGate("a", "exec lockd run --ttl 2s -- "+apply).KillTree()
	s.write("backend.tf", s.backend("moved", s.minio.URL, ""))

	// Terraform locks both states itself: lockd's dead marker is out of its way, and a live lock on the new one is not.
	s.put("moved.tflock", `{"ID": "theirs", "Who": "colleague"}`)
	s.run(`-- "$TF" init -force-copy`).Expect(1, "replaced the lock", "colleague")
	s.expectObject(markerKey, "")
	s.expectObject("moved", "")
}

func givenName(s *site) {
	name := s.onS3("terraform", s.minio.URL, "")
	other := s.atGate("a", "exec lockd run prod/network -- "+apply)
	if m, content := s.marker(markerKey); m.Lockd.Format != 0 {
		s.t.Errorf("under another name the lock is %s, want Terraform's own", content)
	}
	s.write("a.open", "")
	other.Expect(0, "does not free itself", name)

	s.env = append(s.env, "NAME="+name)
	same := s.atGate("b", `exec lockd run "$NAME" -- `+apply)
	if m, content := s.marker(markerKey); m.Lockd.Name != name {
		s.t.Errorf("under the backend's name the lock is %s, want lockd's", content)
	}
	s.write("b.open", "")
	same.Expect(0)

	// A script keeps one lease over several commands, of which one at a time has the marker.
	s.write("script", `lockd run -- `+plan+`; GATE=$SITE/c lockd run -- `+apply+` &
		until [ -e c.reached ]; do sleep 0.05; done; lockd run -- `+plan+` || echo refused with $?; touch c.open; wait $!`)
	s.run(`"$NAME" -- sh -e script`).Expect(0, "another command of this same run", "refused with 125")
	if s.expectApplied(stateKey); len(s.History(name)) != 2 {
		s.t.Errorf("got the leases %+v, want one for each run", s.History(name))
	}
}

func changedFolder(s *site) {
	name := s.onS3("terraform", s.minio.URL, "")
	s.Lockd("hold", name, "--for", "1h", "--reason", "freeze").Expect(0)
	p := s.run("-- " + apply)
	s.AwaitWaiters(name, 1)
	s.sh(`"$TF" workspace new blue`).Expect(0)
	s.Lockd("release", name).Expect(0)
	p.Expect(125, "changed while this run waited")
	s.expectObject(markerKey, "")
}

func httpBackend(s *site) {
	s.using("terraform").write("main.tf", gated)
	s.write("backend.tf", "terraform {\n  backend \"http\" {}\n}\n")
	spelling := strings.Replace(s.Addr, "127.0.0.1", "localhost", 1)
	s.run(`-- "$TF" init -backend-config=address=` + spelling + "/tf/prod/network").Expect(0)
	p := s.atGate("a", "exec lockd run -- "+apply)
	if held := s.AwaitHolder("prod/network"); held.Witness != lease.WitnessHeartbeat || held.Inner == nil {
		s.t.Errorf("got %+v, want the run's lease with Terraform's lock inside", held)
	}
	s.write("a.open", "")
	if p.Expect(0); !strings.Contains(s.State("prod/network", 0), `"gated"`) {
		s.t.Error("the state is not in lockd")
	}
}
