package adapters

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	stateKey  = "net/é state.tfstate"
	markerKey = stateKey + ".tflock"
	// apply and plan are for scripts, in which $TF is Terraform or OpenTofu.
	apply = `"$TF" apply -auto-approve`
	plan  = `"$TF" plan`

	// gated is replaced by every apply, which waits if GATE is set.
	gated = `resource "terraform_data" "gated" {
  triggers_replace = timestamp()
  provisioner "local-exec" {
    command = "[ -z \"$GATE\" ] || { touch $GATE.reached; until [ -e $GATE.open ]; do sleep 0.05; done; }"
  }
}
`
)

func (s *site) backend(key, endpoint, more string) string {
	return fmt.Sprintf(`terraform {
  backend "s3" {
    bucket       = %q
    key          = %q
    endpoints    = { s3 = %q, sts = %[3]q }
    use_lockfile = true
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
    %s
  }
}
`, s.bucket, key, endpoint, more)
}

func (s *site) using(tool string) *site {
	s.env = append(s.env, "TF="+programs.Find(s.t, tool))
	return s
}

// onS3 initialises the folder for "terraform" or "tofu", and returns the name of its lease.
func (s *site) onS3(tool, endpoint, more string) (name string) {
	s.t.Helper()
	s.using(tool).write("backend.tf", s.backend(stateKey, endpoint, more))
	s.write("main.tf", gated)
	s.run(`-- "$TF" init`).Expect(0)
	return "s3/" + s.bucket + "/" + stateKey
}

type marker struct {
	ID, Who string
	Lockd   struct {
		Format             int
		Store, Name, Lease string
		Token              uint64
	}
}

// marker returns a lock that must be there, and its text.
func (s *site) marker(key string) (m marker, content string) {
	s.t.Helper()
	content, _ = s.object(key)
	if err := json.Unmarshal([]byte(content), &m); err != nil {
		s.t.Fatalf("%s holds %q: %v", key, content, err)
	}
	return m, content
}

func (s *site) expectApplied(key string) {
	s.t.Helper()
	if state, _ := s.object(key); !strings.Contains(state, `"gated"`) {
		s.t.Errorf("%s holds %q, want the state of an apply", key, state)
	}
	s.expectObject(key+".tflock", "")
}

func TestTerraformAndOpenTofuOnS3(t *testing.T) {
	all := map[string]func(*site){}
	for _, tool := range []string{"terraform", "tofu"} {
		for name, story := range map[string]func(*site, string){
			"a lost machine is followed by a run that succeeds": lostMachine,
			"a run of which one process is killed unlocks":      killedAlone,
			"a plain run's lock is waited for":                  plainRunFirst,
			"a paused run leaves its successor's marker":        pausedRun,
			"workspaces":  workspaces,
			"saved plans": savedPlans,
		} {
			all[tool+"/"+name] = func(s *site) { story(s, tool) }
		}
	}
	stories(t, all)
}

func lostMachine(s *site, tool string) {
	name := s.onS3(tool, s.minio.URL, "")
	p := s.atGate("a", "exec lockd run --ttl 2s --who ci@runner-7 -- "+apply)
	held := s.AwaitHolder(name)
	m, content := s.marker(markerKey)
	if store := rig.Must(s.Client.StoreID(s.t.Context()))(s.t); m.Lockd.Store != store || m.Lockd.Token != held.Token || held.Operation != "apply" {
		s.t.Errorf("the marker is %s under the lease %+v of the store %s", content, held, store)
	}
	s.sh(plan).Expect(1, "Error acquiring the state lock", "ci@runner-7", "lockd status")
	s.run(`-- "$TF" output`).Expect(0) // it takes no lock, so it does not queue

	p.KillTree()
	s.expectEnd(name, lease.EndExpired)
	s.expectObject(markerKey, content)
	s.run("-- "+apply).Expect(0, "replaced the lock that ci@runner-7 left")
	s.expectApplied(stateKey)
}

func killedAlone(s *site, tool string) {
	name := s.onS3(tool, s.minio.URL, "")
	for part, find := range deaths {
		p := s.atGate(part, "exec lockd run --ttl 1h -- "+apply)
		s.kill(find(p, filepath.Base(rig.Must(filepath.EvalSymlinks(programs.Find(s.t, tool)))(s.t))))
		s.AwaitFree(name)
		s.expectObject(markerKey, "")
	}
	s.sh(apply).Expect(0)
}

func plainRunFirst(s *site, tool string) {
	name := s.onS3(tool, s.minio.URL, "")
	plain := s.atGate("plain", apply)
	theirs, content := s.marker(markerKey)
	s.run("--wait 0s -- "+plan).Expect(75, theirs.Who, "lockd did not write it", "force-unlock "+theirs.ID)
	s.run("--soft-timeout 1s -- "+plan).Expect(75, "soft timeout")
	cancelled := s.run("-- " + plan)
	cancelled.AwaitOutput("waiting")
	s.Lockd("cancel", name).Expect(0)
	cancelled.Expect(75, "cancelled by")

	wrapped := s.sh("GATE=$SITE/wrapped exec lockd run -- " + apply)
	wrapped.AwaitOutput("is held by " + theirs.Who)
	s.expectObject(markerKey, content)
	s.write("plain.open", "")
	plain.Expect(0)
	s.await(wrapped, "wrapped.reached")
	s.write("wrapped.open", "")
	wrapped.Expect(0, "1 destroyed") // what the plain run made
	s.expectApplied(stateKey)
}

func pausedRun(s *site, tool string) {
	s.onS3(tool, s.minio.URL, "")
	paused := s.atGate("a", "exec lockd run --ttl 2s -- "+apply)
	paused.SignalTree(syscall.SIGSTOP)
	successor := s.atGate("b", "exec lockd run -- "+apply)
	_, content := s.marker(markerKey)
	s.write("a.open", "")
	paused.SignalTree(syscall.SIGCONT)
	paused.Expect(123)
	s.expectObject(markerKey, content)
	s.write("b.open", "")
	successor.Expect(0)
	s.expectApplied(stateKey)
}

func workspaces(s *site, tool string) {
	s.using(tool).write("infra/backend.tf", s.backend(stateKey, s.minio.URL, `workspace_key_prefix = "spaces"`))
	s.write("infra/main.tf", gated)
	s.env = append(s.env, "TF_DATA_DIR=data")
	const tf = `-- "$TF" -chdir=infra `
	s.run(tf + "init").Expect(0)

	// Terraform would make this workspace under a lock of its own, and keep that for the whole apply.
	key := "spaces/blue/" + stateKey
	first := s.atGate("a", "TF_WORKSPACE=blue exec lockd run --ttl 2s "+tf+"apply -auto-approve")
	if m, content := s.marker(key + ".tflock"); m.Lockd.Name != "s3/"+s.bucket+"/"+key {
		s.t.Errorf("a new workspace's lock is %s", content)
	}
	first.KillTree()
	s.sh("TF_WORKSPACE=blue lockd run " + tf + "apply -auto-approve").Expect(0)
	s.expectApplied(key)

	key = "spaces/green/" + stateKey
	s.run(tf + "workspace new green").Expect(0)
	s.run(tf + "apply -auto-approve").Expect(0)
	s.expectApplied(key)
	s.run(tf+"workspace delete -force blue").Expect(0, "Deleted")
	s.expectObject("spaces/blue/"+stateKey, "")
	s.expectObject(stateKey, "")
	if leases := s.History("s3/" + s.bucket + "/" + key); len(leases) != 2 {
		s.t.Errorf("the selected workspace has had the leases %+v, want those of new and apply", leases)
	}
}

func savedPlans(s *site, tool string) {
	name := s.onS3(tool, s.minio.URL, "")
	s.run("-- " + plan + " -out saved").Expect(0)
	s.run(`-- "$TF" init -reconfigure -backend-config=key=other`).Expect(0)
	s.sh(`TF_WORKSPACE=blue lockd run -- "$TF" apply saved`).Expect(125, `made in the workspace "default"`)
	s.run(`-- "$TF" apply main.tf`).Expect(125, "is encrypted, or is not a plan", "give one NAME")

	p := s.atGate("a", `exec lockd run -- "$TF" apply -parallelism 2 saved`)
	if m, content := s.marker(markerKey); m.Lockd.Name != name {
		s.t.Errorf("the plan's lock is %s", content)
	}
	s.expectObject("other.tflock", "")
	s.write("a.open", "")
	p.Expect(0)
	s.expectApplied(stateKey)
}
