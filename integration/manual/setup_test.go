package manual

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

const (
	// module has one resource. Its apply is killed once if there is a file named crash.
	module = `resource "terraform_data" "network" {
  provisioner "local-exec" {
    command = "if rm crash 2>/dev/null; then kill -9 $PPID; else sleep $${APPLY_SECONDS:-0}; fi"
  }
}
`
	s3Backend = `terraform {
  backend "s3" {
    bucket                      = "acme-state"
    key                         = %q
    use_lockfile                = true
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}
`
	terragruntRoot = `generate "backend" {
  path      = "backend.tf"
  if_exists = "overwrite"
  contents  = <<END
%sEND
}
`
	podTemplate = `apiVersion: v1
kind: Pod
metadata:
  name: {{ .Chart.Name }}
spec:
  containers: [{name: app, image: app}]
`
	httpBackend = "terraform {\n  backend \"http\" {}\n}\n"
	makefile    = "deploy:\n\tterraform -chdir=network apply -auto-approve\n"
	neverEnding = "APPLY_SECONDS=600"
	useDaemon   = "export LOCKD_ADDR=http://127.0.0.1:7420"
	killedApply = "touch crash; lockd run -- terraform apply; [ $? = 137 ]"
)

// setUps gives each page, by its file's name, what it takes for granted.
var setUps = map[string]func(*terminal){
	"README": func(term *terminal) {
		term.onS3("work", "prod/network.tfstate")
		term.withCheckout()
	},
	"start": func(term *terminal) {
		term.onS3("work", "prod/network.tfstate")
		term.run(`mkdir ~/checkout && cp -R "$REPOSITORY/examples" ~/checkout`)
	},
	"scripts": func(term *terminal) {
		term.withMakefile()
		term.write("work/tools/main.tf", "provider \"terraform\" {}\n")
		term.startDaemon("lockd serve")
	},
	"terragrunt":         (*terminal).withUnits,
	"pulumi":             (*terminal).withStack,
	"dead-locks":         (*terminal).withAbandonedLocks,
	"after-a-dead-apply": (*terminal).withDeadApplies,
	"incidents": func(term *terminal) {
		term.onS3("work", "prod/network.tfstate")
		term.startDaemon("lockd serve")
		term.run(useDaemon)
		term.run(killedApply)
	},
	"stopping": func(term *terminal) {
		term.onS3("work", "prod/network.tfstate")
		term.write("work/lockd.yaml", "")
		term.startDaemon("lockd serve --config lockd.yaml")
		term.run(`daemon=$!
			reload() {
				kill -HUP $daemon
				until lockd policy s3/acme-state/prod/network.tfstate | grep lockd.yaml; do :; done
			}`)
	},
	"lint": func(term *terminal) {
		programs.Find(term.t, "helm")
		term.withMakefile()
		term.write("chart/Chart.yaml", "apiVersion: v2\nname: runner\nversion: 1.0.0\n")
		term.write("chart/templates/pod.yaml", podTemplate)
		term.run("mkdir .git")
	},
	"state-in-lockd": func(term *terminal) {
		term.write("work/main.tf", module)
		term.onS3("on-s3", "prod/dns.tfstate")
		term.run("terraform -chdir=../on-s3 apply")
		term.startDaemon("lockd serve")
		term.run(useDaemon)
	},
}

// onS3 makes a folder below the home folder an initialised root module.
func (term *terminal) onS3(folder, key string) {
	term.write(folder+"/main.tf", module)
	term.write(folder+"/backend.tf", term.localise(fmt.Sprintf(s3Backend, key)))
	term.run(`terraform -chdir="$HOME/` + folder + `" init`)
}

func (term *terminal) withMakefile() {
	programs.Find(term.t, "make")
	term.onS3("work/network", "prod/network.tfstate")
	term.write("work/Makefile", makefile)
}

// withCheckout copies the source to ~/checkout, where it builds with this user's Go caches.
func (term *terminal) withCheckout() {
	programs.Find(term.t, "make")
	term.run(`mkdir ~/checkout && cp -R "$REPOSITORY"/{Makefile,go.mod,go.sum,cmd,internal,pkg} ~/checkout`)
	for _, name := range []string{"GOCACHE", "GOMODCACHE"} {
		value := rig.Must(exec.Command("go", "env", name).Output())(term.t)
		term.run(fmt.Sprintf("export %s=%q", name, strings.TrimSpace(string(value))))
	}
}

func (term *terminal) withUnits() {
	programs.Find(term.t, "terragrunt")
	programs.Find(term.t, "tofu")
	backend := term.localise(fmt.Sprintf(s3Backend, "${path_relative_to_include()}.tfstate"))
	term.write("work/root.hcl", fmt.Sprintf(terragruntRoot, backend))
	for _, unit := range []string{"work/dns", "work/network"} {
		term.write(unit+"/terragrunt.hcl", `include "root" { path = find_in_parent_folders("root.hcl") }`)
		term.write(unit+"/main.tf", module)
	}
}

func (term *terminal) withStack() {
	programs.Find(term.t, "pulumi")
	term.write("work/Pulumi.yaml", "name: shop\nruntime: yaml\n")
	term.run(`export PULUMI_BACKEND_URL="s3://acme-state?s3ForcePathStyle=true&endpoint=$AWS_ENDPOINT_URL"`)
	term.run("export PULUMI_CONFIG_PASSPHRASE=secret PULUMI_CREDENTIAL_STORE=plaintext; pulumi stack init prod")
}

// withAbandonedLocks leaves the lock of a plain Terraform, and that of a run whose machine is lost.
func (term *terminal) withAbandonedLocks() {
	term.onS3("dns", "prod/dns.tfstate")
	term.run("touch ~/dns/crash; ! terraform -chdir=../dns apply")

	term.onS3("work", "prod/network.tfstate")
	apply := exec.Command(rig.Binary(term.t), "run", "--ttl", "5s", "--", "terraform", "apply")
	apply.Dir = filepath.Join(term.home, "work")
	apply.Env = append(slices.Clone(term.env), neverEnding)
	machine := rig.Start(term.t, apply)
	machine.AwaitOutput("Creating...")
	machine.KillTree()
	rig.Eventually(term.t, "the lock to count as dead", func() bool {
		return strings.Contains(term.run("lockd locks s3://acme-state --json"), `"verdict": "dead"`)
	})
}

// withDeadApplies leaves a killed apply on S3 in ~/work, and in ~/stored a state whose last write was refused.
func (term *terminal) withDeadApplies() {
	term.onS3("work", "prod/network.tfstate")
	term.run(killedApply)

	term.startDaemon("lockd serve")
	term.write("stored/main.tf", httpBackend+`resource "terraform_data" "vpc" {}`)
	term.run(`(set -e; cd ~/stored; ` + useDaemon + `
		eval "$(lockd env prod/network)"
		terraform init && terraform apply
		echo 'resource "terraform_data" "subnet" {}' >subnet.tf
		lockd hold prod/network --for 1h
		! terraform apply -lock=false
		lockd release prod/network)`)
}
