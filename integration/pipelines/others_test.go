package pipelines

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// gitLabJob is a job, or a hidden one.
type gitLabJob struct {
	Variables values
	Script    []yaml.Node
}

// gitLabScript joins a job's lines into one script, with the shipped template in place of a reference to it.
func gitLabScript(t *testing.T, lines []yaml.Node) string {
	templates := fromYAML[map[string]gitLabJob](t, shipped(t, "deploy/gitlab/setup.gitlab-ci.yml"))
	script := ""
	for _, line := range lines {
		if line.Tag == "!reference" {
			script += gitLabScript(t, templates[line.Content[0].Value].Script)
		} else {
			script += line.Value + "\n"
		}
	}
	return script
}

func (s *site) startGitLabExample() *rig.Process {
	example := fromYAML[struct{ Apply gitLabJob }](s.t, shipped(s.t, "deploy/gitlab/example.gitlab-ci.yml")).Apply
	for name, value := range example.Variables {
		s.env = append(s.env, name+"="+value)
	}
	return s.start("sh", "-ec", gitLabScript(s.t, example.Script))
}

func TestGitLab(t *testing.T) {
	t.Parallel()
	r := startRelease(t, "")
	t.Run("installs lockd, and frees a killed apply's lock", func(t *testing.T) {
		s := newSite(t).onS3(cluster.StartMinIO(t))
		s.install("terraform", programs.Find(t, "terraform"))
		s.env = append(s.env, "LOCKD_ARCHIVE_URL="+r.archiveURL, "LOCKD_ARCHIVE_SHA256="+r.sha256)
		s.expectKillFreesLock(s.startGitLabExample())
	})
	t.Run("takes the image's lockd, and sets the job's limits", func(t *testing.T) {
		s := newSite(t)
		s.install("lockd", rig.Binary(t))
		s.install("terraform", s.Write("bin/terraform", "#!/bin/sh\nenv\n"))
		s.startGitLabExample().Expect(0, "LOCKD_SOFT_DEADLINE=", "LOCKD_DEADLINE=")
	})
	t.Run("refuses a forged archive", func(t *testing.T) {
		s := newSite(t)
		s.env = append(s.env, "LOCKD_ARCHIVE_URL="+r.archiveURL, "LOCKD_ARCHIVE_SHA256="+wrongSum)
		s.startGitLabExample().Expect(1, "LOCKD_ARCHIVE_SHA256 says otherwise")
	})
	t.Run("does not go on without lockd", func(t *testing.T) {
		newSite(t).startGitLabExample().Expect(1, "it is not on PATH")
	})
}

// startJenkinsfile runs the sh step as Jenkins does.
func (s *site) startJenkinsfile() *rig.Process {
	script := between(s.t, shipped(s.t, "deploy/jenkins/Jenkinsfile"), "sh '''", "'''")
	s.env = append(s.env, "WORKSPACE_TMP="+filepath.Join(s.t.TempDir(), "a job@tmp"))
	return s.start("nohup", "sh", "-xe", s.Write("script.sh", script))
}

func TestJenkins(t *testing.T) {
	t.Parallel()
	minio := cluster.StartMinIO(t)
	t.Run("frees a killed apply's lock", func(t *testing.T) {
		s := newSite(t).onS3(minio).withTools()
		s.expectKillFreesLock(s.startJenkinsfile())
	})
	t.Run("frees the lock when every process gets SIGTERM", func(t *testing.T) {
		s := newSite(t).onS3(minio).withTools()
		build := s.startJenkinsfile()
		s.awaitGate(build)
		for _, id := range slices.Backward(build.Tree()) {
			_ = id.Signal(syscall.SIGTERM) // it may have ended
		}
		build.AwaitGone()
		s.expectGentleEnd()
	})
	t.Run("does not go on without lockd", func(t *testing.T) {
		newSite(t).startJenkinsfile().Expect(1, "not found")
	})
}

func TestAtlantis(t *testing.T) {
	s := newSite(t).onS3(cluster.StartMinIO(t))
	s.install("lockd", rig.Binary(t))
	s.install("terraform1.5.7", programs.Find(t, "terraform"))
	// Atlantis looks a version up on PATH once, and then starts it by that path.
	const server = `test "$ATLANTIS_TF_DOWNLOAD" = false
program=$(command -v terraform1.5.7)
"$program" version
"$program" init -input=false -upgrade
"$program" plan -input=false -refresh -out "$PWD/default.tfplan"
"$program" apply -input=false "$PWD/default.tfplan"`
	s.expectKillFreesLock(s.start(filepath.Join(rig.Root(), "deploy/atlantis/entrypoint.sh"), "sh", "-ec", server))
}

func TestRemoteStateRecipe(t *testing.T) {
	t.Parallel()
	recipe := between(t, shipped(t, "docs/guides/state-in-lockd.md"), "## Read one state from another", "\n## ")
	token := "lockd_" + rand.Text()
	const access = `access: [{name: ci, token_sha256: "%x", write: ["prod/**", "s3/*/prod/**"]}]`
	daemon := rig.StartDaemon(t, rig.DaemonOptions{Config: fmt.Sprintf(access, sha256.Sum256([]byte(token)))})
	reader := strings.ReplaceAll(between(t, recipe, "```hcl", "```"), "https://lockd.example.com:7420", daemon.Addr) +
		`output "heard" { value = data.terraform_remote_state.network.outputs.vpc }`
	const script = "terraform init; terraform apply -auto-approve"
	module := func(s *site, text string) *site {
		s.withTools().Write("main.tf", text)
		s.env = append(s.env, "LOCKD_NO_DAEMON=false", "LOCKD_ADDR="+daemon.Addr, "LOCKD_TOKEN="+token)
		return s
	}
	const stored = "terraform {\n  backend \"http\" {}\n}\n"

	network := module(newSerialSite(t), stored+`output "vpc" { value = "vpc-1" }`)
	network.start("sh", "-ec", "lockd run prod/network -- sh -ec '"+script+"'").Expect(0)

	t.Run("from state that lockd stores", func(t *testing.T) {
		s := module(newSite(t), stored+reader)
		s.start("sh", "-ec", "lockd run prod/app -- sh -ec '"+script+"'").Expect(0, `heard = "vpc-1"`)
	})
	t.Run("from state on S3", func(t *testing.T) {
		s := module(newSite(t).onS3(cluster.StartMinIO(t)), reader)
		const shims = `eval "$(lockd shim "$TMPDIR/shims")"; `
		s.start("sh", "-ec", shims+script).Expect(1, "requires auth")
		s.start("sh", "-ec", shims+between(t, recipe, "```sh", "```")+script).Expect(0, `heard = "vpc-1"`)
	})
}
