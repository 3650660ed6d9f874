package backends

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/driver/gitlab/gitlabtest"
)

func gitlabState(server *gitlabtest.Server, name string) backendState {
	return backendState{
		block: `backend "http" {}`, env: server.Env(name),
		name:    "http/" + strings.TrimPrefix(server.Address(name), "http://"),
		lock:    func() string { return server.LockID(name) },
		content: func() string { return server.Content(name) },
	}
}

func gitlabBackend(t testing.TB) backend {
	server := gitlabtest.Start(t)
	newState := func(testing.TB) backendState { return gitlabState(server, rand.Text()) }
	return backend{newState: newState, needsDeadline: true}
}

func TestGitLab(t *testing.T) {
	t.Parallel()
	testPromises(t, gitlabBackend(t))
}

func BenchmarkRecoveryOnGitLab(b *testing.B) { measureRecovery(b, gitlabBackend(b)) }

// gitlabWrapper behaves as gitlab-terraform and gitlab-tofu do: it makes the settings of the job's variables, leaves
// those that are set, initialises before each command, and applies the plan that an earlier call has saved.
const gitlabWrapper = `#!/bin/sh -e
state=$CI_API_V4_URL/projects/$CI_PROJECT_ID/terraform/state/$TF_STATE_NAME
: "${TF_HTTP_ADDRESS:=$state}" "${TF_HTTP_USERNAME:=gitlab-ci-token}" "${TF_HTTP_PASSWORD:=$CI_JOB_TOKEN}"
: "${TF_HTTP_LOCK_ADDRESS:=$state/lock}" "${TF_HTTP_LOCK_METHOD:=POST}"
: "${TF_HTTP_UNLOCK_ADDRESS:=$state/lock}" "${TF_HTTP_UNLOCK_METHOD:=DELETE}"
export TF_HTTP_ADDRESS TF_HTTP_USERNAME TF_HTTP_PASSWORD
export TF_HTTP_LOCK_ADDRESS TF_HTTP_LOCK_METHOD TF_HTTP_UNLOCK_ADDRESS TF_HTTP_UNLOCK_METHOD
tool() { "${0##*-}" -chdir="$SITE" "$@"; }
cd /
tool init -input=false -reconfigure >&2
case $1 in
plan) tool plan -input=false -out="$SITE/plan.cache" ;;
apply) tool apply -input=false -auto-approve "$SITE/plan.cache" ;;
esac
`

func TestGitLabWrappers(t *testing.T) {
	t.Parallel()
	server := gitlabtest.Start(t)
	for tool, name := range map[string]string{"terraform": "", "tofu": "deploy"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			s := newSite(t).using(tool)
			if name != "" {
				s.withDaemon()
			}
			s.configure(`backend "http" {}`)
			s.env = append(s.env, "CI_API_V4_URL="+server.APIURL(), "CI_PROJECT_ID=42", "TF_STATE_NAME="+tool,
				"CI_JOB_TOKEN="+gitlabtest.Token, "WRAPPER="+s.Write("gitlab-"+tool, gitlabWrapper))
			run := fmt.Sprintf(`exec lockd run --strict %s -- "$WRAPPER" `, name)

			s.sh(run + "plan").Expect(0)
			killed := s.atGate("killed", run+"apply")
			if !strings.HasPrefix(server.LockID(tool), "lockd") {
				t.Errorf("the lock is %q, want one of lockd's", server.LockID(tool))
			}
			rig.Kill(s.t, killed.Find(s.tool))
			killed.AwaitGone()

			s.sh(`"$WRAPPER" plan`).Expect(0)
			s.sh(run+"apply").Expect(0, "1 added")
			if !strings.Contains(server.Content(tool), `"gated"`) || server.LockID(tool) != "" {
				t.Errorf("GitLab has the lock %q and the state %q", server.LockID(tool), server.Content(tool))
			}
		})
	}
}

// With -lock=false and no way to give it the lock's ID, Terraform would make its changes and then fail to save them.
func TestGitLabAddressThatBeatsTheVariable(t *testing.T) {
	t.Parallel()
	server := gitlabtest.Start(t)
	s := newSite(t).using("terraform")
	s.initialise(gitlabState(server, "prod"))
	s.sh(`"$TF" init -reconfigure -backend-config=address="$TF_HTTP_ADDRESS"; ` + plan + " -out=saved").Expect(0)
	s.run("--strict -- "+apply).Expect(125, "TF_HTTP_ADDRESS")

	// The plan keeps the address that init has now forgotten.
	s.sh(`"$TF" init -reconfigure`).Expect(0)
	s.run(`-- "$TF" apply saved`).Expect(0, "TF_HTTP_ADDRESS", "1 added")
	s.run("--strict -- "+apply).Expect(0, "1 destroyed")
	s.sh("lockd doctor").Expect(0)
	s.sh("TF_HTTP_PASSWORD=wrong lockd doctor").Expect(1, "401")
}

func TestGitLabUnderTerragrunt(t *testing.T) {
	t.Parallel()
	server := gitlabtest.Start(t)
	s := newSite(t).using("tofu")
	s.configure(`backend "http" {}`)
	s.Write("terragrunt.hcl", "")
	s.env = append(append(s.env, server.Env("prod")...), "TG="+programs.Find(t, "terragrunt"))
	p := s.atGate("a", `exec lockd run --strict -- "$TG" apply -auto-approve`)
	if !strings.HasPrefix(server.LockID("prod"), "lockd") {
		t.Errorf("the lock is %q, want one of lockd's", server.LockID("prod"))
	}
	s.OpenGate("a")
	p.Expect(0, "1 added")
}

// A run that is cut off from its daemon must not go on, since the daemon will tell the next run that it is dead.
func TestGitLabRunThatLosesItsLeaseStops(t *testing.T) {
	t.Parallel()
	s := newSite(t).using("terraform").withDaemon()
	state := gitlabState(gitlabtest.Start(t), "prod")
	s.initialise(state)
	link := rig.NewLink(t, s.daemon.Addr)
	cutOff := s.atGate("a", fmt.Sprintf("exec lockd run --addr %s --ttl %s -- %s", link.Addr, *shortTTL, apply))
	link.SetDown(true)
	s.daemon.AwaitFree(state.name)
	link.SetDown(false)
	cutOff.Expect(123)
}
