package access

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/auth/issuertest"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	emptyBackend = "terraform {\n  backend \"http\" {}\n}\n"
	oneResource  = emptyBackend + "resource \"terraform_data\" \"a\" {}\noutput \"word\" { value = \"hello\" }\n"
	apply        = "terraform init && terraform apply -auto-approve"
	awaitGo      = "echo started; until [ -e go ]; do sleep 0.05; done"
)

func module(t *testing.T, text string) string {
	programs.Find(t, "terraform")
	dir := t.TempDir()
	rig.WriteFile(t, dir, "main.tf", text)
	return dir
}

func TestRunGivesTerraformItsCAAndSecretButNotTheToken(t *testing.T) {
	for _, program := range []string{"terraform", "tofu"} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			programs.Find(t, program)
			s := startSite(t)
			runApply := func(name, dir string) *rig.Process {
				script := fmt.Sprintf(`exec lockd run %s --token "$(cat %s)" -- sh -ec '%s; %s'`,
					name, rig.WriteFile(t, t.TempDir(), "token", s.ci.Token),
					awaitGo, strings.ReplaceAll(apply, "terraform", program))
				run := s.shell(dir, script)
				run.AwaitOutput("started")
				for _, child := range run.Tree() {
					arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child.PID)) // it may have ended
					variables, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", child.PID))
					exposed := strings.Contains(string(arguments)+string(variables), s.ci.Token)
					if child.PID != run.Process.Pid && exposed {
						t.Errorf("%s was given the token", child.Program())
					}
				}
				rig.WriteFile(t, dir, "go", "")
				return run
			}
			runApply("prod/base", module(t, oneResource)).Expect(0, "1 added")
			s.wantReleased("prod/base", "ci")

			readerOf := func(name string) string {
				return module(t, emptyBackend+`data "terraform_remote_state" "other" {
  backend = "http"
  config  = { address = "`+s.addr+"/tf/"+name+`" }
}
output "heard" { value = data.terraform_remote_state.other.outputs.word }
`)
			}
			runApply("prod/app", readerOf("prod/base")).Expect(0, `heard = "hello"`)
			runApply("prod/app", readerOf("secret/base")).Expect(1, "invalid auth")
			log := s.Output()
			if strings.Contains(log, s.ci.Token) || strings.Contains(log, "lease_") ||
				!strings.Contains(log, "request denied") {
				t.Error("the daemon's log has a credential, or lacks the denial")
			}
		})
	}
}

func TestRunOutlivesItsToken(t *testing.T) {
	for name, deadFirst := range map[string]bool{"one daemon": false, "through the relay": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, dir := startSite(t), module(t, oneResource)
			addr := s.addr
			if deadFirst {
				addr = "https://" + cluster.FreeAddress() + "," + addr
			}
			script := `lockd run prod/a --ttl 8s -- sh -ec '` + awaitGo + `` +
				`; lockd status prod/a; lockd run prod/a -- sh -ec "` + apply + `"'`
			run := s.shell(dir, script,
				"LOCKD_TOKEN="+s.ci.Token, "LOCKD_ADDR="+addr)
			run.AwaitOutput("started")
			s.reload(s.onlyOps(), "configuration reloaded")
			s.shell(dir, "lockd status", "LOCKD_TOKEN="+s.ci.Token).Expect(1, "not one that this daemon knows")
			removed := time.Now()
			rig.Eventually(t, "a renewal", func() bool {
				return s.status("prod/a").Holders[0].RenewedAt.After(removed)
			})
			rig.WriteFile(t, dir, "go", "")
			run.Expect(0, "prod/a is held by", "1 added")
			s.wantReleased("prod/a", "ci")
		})
	}
}

func TestGitHubJobFetchesItsOwnTokens(t *testing.T) {
	t.Parallel()
	s, dir := startSite(t), module(t, oneResource)
	s.issuer.JobTokenSeconds.Store(4)
	rig.Must(s.operatorClient.Hold(t.Context(), "prod/a", lease.HoldRequest{For: lease.Duration(time.Hour)}))(t)
	run := s.shell(dir, "lockd run prod/a -- sh -ec '"+apply+"'", s.issuer.JobEnv()...)
	run.AwaitOutput("waiting at place 1")
	rig.Eventually(t, "the first token to expire", func() bool { return s.issuer.JobTokens.Load() >= 3 })

	// The restart makes the job ask again, and the daemon start while the issuer is down.
	s.issuer.Down.Store(true)
	s.KillTree()
	s.start()
	run.AwaitOutput("still waiting")
	s.issuer.Down.Store(false)
	rig.Must(s.operatorClient.Unhold(t.Context(), "prod/a", lease.Intervention{}))(t)
	run.Expect(0, "1 added")
	s.wantReleased("prod/a", "github")

	s.issuer.JobTokenSeconds.Store(300)
	s.shell(dir, "lockd state get prod/a", s.issuer.JobEnv()...).Expect(0, "hello")
	s.shell(dir, "lockd status --oidc-audience other", s.issuer.JobEnv()...).
		Expect(1, `no access entry matches its audience ["other"]`)
	s.shell(dir, "lockd run prod/a -- true", "GITHUB_ACTIONS=true").
		Expect(125, "set LOCKD_TOKEN, or give the job the permission `id-token: write`")
}

func TestDaemonWithNoAccessControlCostsNoIDToken(t *testing.T) {
	t.Parallel()
	d, issuer := rig.StartDaemon(t, rig.DaemonOptions{}), issuertest.Start(t)
	cmd := d.Command("lockd", "run", "a", "--", "true")
	cmd.Env = append(cmd.Env, issuer.JobEnv()...)
	rig.Start(t, cmd).Expect(0)
	if issuer.JobTokens.Load() != 0 {
		t.Error("a token was fetched that nobody asked for")
	}
}

func TestPlainTerraform(t *testing.T) {
	t.Parallel()
	s, dir := startSite(t), module(t, oneResource)
	// As in GitLab, the job is given an ID token.
	idToken := s.issuer.Token(nil)
	printed := s.shell(dir, "lockd env prod/a; lockd env prod/a --json", "LOCKD_TOKEN="+idToken).
		Expect(0, "set TF_HTTP_PASSWORD")
	if strings.Contains(printed, idToken) {
		t.Error("lockd env printed the token")
	}
	s.shell(dir, `eval "$(lockd env prod/a)"; `+apply, "LOCKD_TOKEN="+idToken).Expect(0, "1 added")
	last := s.wantReleased("prod/a", "github")
	if last.Witness != lease.WitnessProcess {
		t.Errorf("a local Terraform has the witness %s", last.Witness)
	}
	s.shell(dir, `eval "$(lockd env prod/a)"; terraform plan`).Expect(1, "export LOCKD_TOKEN first", "requires auth")
}

func TestOnlyTheUsersDaemonSeesACredential(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	var calls atomic.Int64
	foreign := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		if r.Header.Get("Authorization")+r.Header.Get("Lease-Secret") != "" {
			t.Errorf("another server was sent %v", r.Header)
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, `{"detail":"give me a token"}`, http.StatusUnauthorized)
	}))
	defer foreign.Close()
	const script = `lockd run prod/a -- sh -c 'echo "password=${TF_HTTP_PASSWORD:+set}."'`
	for _, credential := range [][]string{{"LOCKD_TOKEN=" + s.ci.Token}, s.issuer.JobEnv()} {
		s.shell(t.TempDir(), script, append(credential, "TF_HTTP_ADDRESS="+foreign.URL+"/tf/prod/a")...).
			Expect(0, "points at another server", "password=.")
		sameDaemon := strings.Replace(s.addr, "127.0.0.1", "localhost", 1)
		s.shell(t.TempDir(), script, append(credential, "TF_HTTP_ADDRESS="+sameDaemon+"/tf/prod/a")...).
			Expect(0, "password=set.")
	}
	if calls.Load() == 0 {
		t.Error("the other server was never asked who it is")
	}
}
