package scripts

import (
	"fmt"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

func TestARunReachesOnlyItsOwnState(t *testing.T) {
	stories(t, map[string]func(*site){
		"two root modules under one NAME":          twoModules,
		"the second is started by its full path":   twoModulesByPath,
		"a wrong NAME that exists":                 wrongName,
		"one folder with several names, and moved": movedModule,
		"a wrapper with an address of its own":     wrapperWithAddress,
		"a script that goes to another server":     scriptGoesElsewhere,
		"every spelling of -chdir":                 chdirSpellings,
		"an argument that lockd does not know":     unknownArgument,
		"one key on two servers":                   twoServers,
		"a wrapper that changes the state":         wrapperChangesState,
	})
}

func twoModules(s *site) {
	s.inLockd("net", thing("vpc"))
	s.inLockd("app", thing("web"))
	s.run(`x -- sh -ec 'cd net; `+apply+`; cd ../app; terraform init; `+apply+`'`).
		Expect(125, "Give each its own", "--allow-other-module")
	s.expectListed(s.State("x", 0), "vpc")
	s.expectWarned("x", false)
	// Each in a run of its own, they have a state each.
	s.run(`x -- sh -ec 'cd net; ` + apply + `; cd ../app; lockd run y -- ` + apply + `'`).Expect(0)
	s.expectListed(s.State("x", 0), "vpc")
	s.expectListed(s.State("y", 0), "web")
}

func twoModulesByPath(s *site) {
	s.inLockd("net", thing("vpc"))
	s.inLockd("app", thing("web"))
	// This one waits for an answer, so it is sure to be seen before it acts.
	s.Write("deploy", "cd net; "+apply+"; cd ../app; { sleep 600; echo yes; } | TF_INPUT=1 $REAL apply")
	s.sh(`REAL=$(command -v terraform) exec lockd run x --grace 5s -- sh -e deploy`).Expect(125, "Give each its own")
	s.expectListed(s.State("x", 0), "vpc")
}

func wrongName(s *site) {
	s.Write(".git/HEAD", "")
	s.inLockd("infra/net", thing("vpc"))
	s.inLockd("infra/app", thing("web")+
		"data \"terraform_remote_state\" \"vpc\" {\n  backend = \"local\"\n  count = 0\n}\n")
	s.sh("cd infra/net; lockd run net -- " + apply).Expect(0)
	versions := rig.Must(s.Client.Versions(s.t.Context(), "net", 1))(s.t)
	if versions.Versions[0].Module != "infra/net" {
		s.t.Errorf("the version is %+v, want one of infra/net", versions)
	}
	s.sh("cd infra/app; lockd run net -- terraform plan").Expect(0, "written by the root module infra/net")
	// A write that is no apply must not hand the state to this module.
	s.sh("cd infra/app; lockd run net -- terraform taint terraform_data.vpc").Expect(0, "check the NAME")
	commands := []string{
		apply,
		"terraform destroy -auto-approve",
		"sh -c '" + apply + "'",
		"env A=b $(command -v terraform) apply -auto-approve",
	}
	for _, command := range commands {
		s.sh("cd infra/app; lockd run net -- "+command).
			Expect(125, "infra/net", "terraform_data.vpc", "--allow-other-module")
	}
	s.sh(`cd infra/app; REAL=$(command -v terraform) `+
		`lockd run net --grace 5s -- sh -c 'sleep 600 | TF_INPUT=1 $REAL apply'`).
		Expect(125, "infra/net")
	s.expectListed(s.State("net", 0), "vpc")
	s.sh("cd infra/app; lockd run net --allow-other-module -- "+apply).Expect(0, "1 destroyed")
}

func movedModule(s *site) {
	s.inLockd("net", thing("vpc"))
	output := s.sh("cd net; lockd run dev -- " + apply + "; lockd run prod -- " + apply + "; " +
		"cd ..; mv net network; cd network; lockd run dev -- " + apply).Expect(0)
	s.Write("network/main.tf", httpBackend+thing("main")+
		"moved {\n  from = terraform_data.vpc\n  to = terraform_data.main\n}\n")
	output += s.sh("cd network; lockd run prod -- "+apply).Expect(0, "0 destroyed")
	// The module that wrote a state may replace all that it lists.
	s.Write("network/main.tf", httpBackend+thing("other"))
	output += s.sh("cd network; lockd run prod -- "+apply).Expect(0, "1 destroyed")
	s.expectSilentOn(output, "root module")
}

func wrapperWithAddress(s *site) {
	other := s.otherServer()
	s.inLockd("net", thing("vpc"))
	s.Write("wrapper", fmt.Sprintf("#!/bin/sh\nexport TF_HTTP_ADDRESS=${TF_HTTP_ADDRESS:-%s/$TF_STATE_NAME}\n"+
		"cd net; exec terraform \"$@\"\n", other.URL))
	s.sh("export TF_STATE_NAME=prod; ./wrapper apply -auto-approve; lockd run x -- ./wrapper plan").
		Expect(0, "No changes")
	s.run(`x -- sh -c 'TF_STATE_NAME=prod ./wrapper plan'`).
		Expect(125, "TF_STATE_NAME is set", "would create everything again")
	// If nobody gives an address after all, the shim supplies lockd's.
	s.sh("TF_STATE_NAME=prod lockd run x -- sh -ec 'cd net; terraform init; " + apply + "'").Expect(0)
	s.expectListed(s.State("x", 0), "vpc")
	s.run(`x -- sh -c 'echo $TF_HTTP_ADDRESS'`).Expect(0, s.Addr+"/tf/x")
}

func scriptGoesElsewhere(s *site) {
	other := s.otherServer()
	s.Write("web/main.tf", other.backend()+thing("web"))
	s.run("x -- sh -ec 'cd web; terraform init; " + apply + "'").Expect(0)
	state, passwords := other.seen()
	s.expectListed(state, "web")
	if passwords != "" {
		s.t.Error("the lease's secret was sent to another server")
	}
}

// asNewOpenTofu puts a tofu first on PATH that takes -chdir as OpenTofu 1.13 does, and prints its arguments.
func (s *site) asNewOpenTofu() string {
	s.Write("bin/tofu", `#!/bin/sh
echo "ran with $*"
case $1 in --chdir=*) dir=${1#*=}; shift ;; -chdir | --chdir) dir=$2; shift 2 ;; *) exit 0 ;; esac
exec `+programs.Find(s.t, "terraform")+` -chdir="$dir" "$@"`)
	return "export PATH=$SITE/bin:$PATH; "
}

func chdirSpellings(s *site) {
	s.onS3(thing("a"), "here", "here/there")
	for _, spelling := range []string{"--chdir=there", "-chdir there", "--chdir there"} {
		s.sh(s.asNewOpenTofu()+"cd here; lockd run -- tofu "+spelling+" plan").Expect(0, "1 to add")
	}
	right, wrong := s.History(s.s3Name("here/there")), s.History(s.s3Name("here"))
	if len(right) != 3 || len(wrong) != 0 {
		s.t.Errorf("the right state had %d leases and the wrong one %d", len(right), len(wrong))
	}
}

func unknownArgument(s *site) {
	s.onS3(thing("a"), "here")
	unknown := []string{
		"-folder=there apply",
		"apply -chdir=there",
		"apply -in-workspace=blue",
		"state rm a -chdir=there",
	}
	for _, arguments := range unknown {
		output := s.sh(s.asNewOpenTofu()+"cd here; lockd run -- tofu "+arguments).
			Expect(0, "does not know the argument")
		if !strings.Contains(output, "ran with "+arguments+"\n") {
			s.t.Errorf("the arguments %q were changed", arguments)
		}
	}
}

func wrapperChangesState(s *site) {
	s.onS3(gated, "here", "there")
	changes := map[string]string{
		"folder":       "cd ../there",
		"TF_WORKSPACE": "export TF_WORKSPACE=blue",
		"workspace":    "echo green >.terraform/environment",
	}
	for what, change := range changes {
		s.Write("here/.terraform/environment", "default")
		s.Write("bin/terraform", "#!/bin/sh\n"+change+"\nexec "+programs.Find(s.t, "terraform")+` "$@"`)
		s.sh("cd here; GATE=$SITE/never lockd run -- ../bin/"+apply).Expect(125, "is a wrapper that changes the "+what)
	}
	s.expectLocked("here", false)
	s.expectWarned(s.s3Name("here"), false)
}

func twoServers(s *site) {
	other := httptest.NewServer(cluster.Proxy(rig.Must(url.Parse(s.minio.URL))(s.t)))
	s.t.Cleanup(other.Close)
	s.Write("here/main.tf", s.s3Backend("state")+thing("a"))
	s.Write("there/main.tf", s.s3BackendAt("state", other.URL)+thing("a"))
	s.run("-- sh -ec 'for site in here there; do " +
		"terraform -chdir=$site init; terraform -chdir=$site apply -auto-approve; done'").Expect(0)
}
