package deploy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

// examplePods returns, for each example, a Pod with its settings where the chart or the runner puts them.
func examplePods(t *testing.T) map[string]string {
	t.Helper()
	pods := map[string]string{}
	for _, file := range rig.Must(os.ReadDir(deployPath("sidecar")))(t) {
		text := read(t, deployPath("sidecar/"+file.Name()))
		var spec map[string]json.RawMessage
		switch file.Name() {
		case "job.yaml":
			pods[file.Name()] = asPod(t, decode[object](t, text).Spec.Template)
			continue
		case "github-runner-values.yaml":
			pods[file.Name()] = asPod(t, decode[struct{ Template json.RawMessage }](t, text).Template)
			continue
		case "gitlab-runner.toml":
			spec = decode[map[string]json.RawMessage](t, strings.Split(text, "'''")[1])
			spec["containers"] = json.RawMessage(`[{"name": "build", "image": "build"}]`)
		case "atlantis-values.yaml":
			values := decode[map[string]json.RawMessage](t, text)
			spec = decode[map[string]json.RawMessage](t, string(values["statefulSet"]))
			spec["initContainers"] = values["initContainers"]
			spec["terminationGracePeriodSeconds"] = values["terminationGracePeriodSeconds"]
			env := string(values["environmentRaw"])
			spec["containers"] = json.RawMessage(`[{"name": "atlantis", "image": "atlantis", "env": ` + env + "}]")
		default:
			t.Fatalf("no test knows the example %s", file.Name())
		}
		pods[file.Name()] = asPod(t, json.RawMessage(`{"spec": `+string(rig.Must(json.Marshal(spec))(t))+"}"))
	}
	return pods
}

const exampleStore = "etcd://etcd.lockd.svc:2379/lockd"

func TestExamplesLetTheSidecarSeeTheRun(t *testing.T) {
	t.Parallel()
	etcd := cluster.Start(t, cluster.Etcd, cluster.Options{})
	for name, manifest := range examplePods(t) {
		t.Run(name, func(t *testing.T) {
			const address = `LOCKD_ADDR(=|, value: ")http://127\.0\.0\.1:7420"`
			if !regexp.MustCompile(address).MatchString(read(t, deployPath("sidecar/"+name))) {
				t.Error("it does not set LOCKD_ADDR, so a run would go on without a sidecar that is down")
			}
			expectCleanLint(t, string(rig.Must(yaml.JSONToYAML([]byte(manifest)))(t)))
			p := decode[pod](t, manifest)
			sidecar, shared := p.Spec.InitContainers[0], p.Spec.SecurityContext
			for claim, holds := range map[string]bool{
				"the sidecar is native":           sidecar.RestartPolicy == "Always",
				"the process namespace is shared": p.Spec.ShareProcessNamespace,
				"the pod sets a user and a group": shared.RunAsUser != 0 && shared.RunAsGroup != 0,
				"no container has its own": sidecar.SecurityContext == identity{} &&
					p.Spec.Containers[0].SecurityContext == identity{},
				"the store is shared": strings.Contains(manifest, "--store="+exampleStore),
			} {
				if !holds {
					t.Fatalf("not true: %s", claim)
				}
			}
			newKubelet(t, p, nil, nil).run(sidecar, []probe{sidecar.StartupProbe}, exampleStore, etcd.Spec("lockd"))
		})
	}
}

// rootModule returns a folder whose apply runs script.
func rootModule(t *testing.T, script string) string {
	programs.Find(t, "terraform")
	return filepath.Dir(rig.WriteFile(t, t.TempDir(), "main.tf", `
terraform {
  backend "http" {}
}
resource "terraform_data" "work" {
  provisioner "local-exec" { command = "`+script+`" }
}
`))
}

func TestKilledJobMakesWayForTheNext(t *testing.T) {
	t.Parallel()
	store := cluster.Start(t, cluster.Etcd, cluster.Options{}).Spec("lockd")
	job := decode[pod](t, examplePods(t)["job.yaml"])
	runJob := func(script string) *rig.Process {
		k, sidecar := newKubelet(t, job, nil, nil), job.Spec.InitContainers[0]
		k.run(sidecar, []probe{sidecar.StartupProbe}, exampleStore, store)
		return k.run(job.Spec.Containers[0], nil,
			"git::https://example.com/infra.git//network", rootModule(t, script), "/tmp", t.TempDir())
	}
	observer := rig.StartDaemon(t, rig.DaemonOptions{Store: store})
	first := runJob("sleep 600")
	first.AwaitOutput("Provisioning with")
	holder := observer.AwaitHolder("prod/network")
	if holder.Witness != lease.WitnessProcess {
		t.Fatalf("the witness is %s, want process", holder.Witness)
	}
	second := runJob("true")
	second.AwaitOutput("Acquiring state lock")
	first.Signal(syscall.SIGKILL)
	second.Expect(0, "Apply complete")
	history := observer.History("prod/network")
	if len(history) != 2 || history[1].End != lease.EndCrashed {
		t.Errorf("got %+v, want a crash and then the second run", history)
	}
}
