// Package deploy tests the files in /deploy against the programs that read them.
package deploy

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// object has the fields that the tests read, of every kind of Kubernetes object.
type object struct {
	APIVersion, Kind string
	Metadata         metadata
	Data             map[string]string
	Spec             struct {
		Replicas  int
		Strategy  struct{ Type string }
		Template  json.RawMessage
		Selector  json.RawMessage
		Ports     []struct{ Name, TargetPort string }
		JobLabel  string
		Endpoints []struct{ Port, Path, Scheme string }
	}
	text string
}

type metadata struct {
	Name                string
	Labels, Annotations map[string]string
}

type pod struct {
	Metadata metadata
	Spec     struct {
		ShareProcessNamespace      bool
		SecurityContext            identity
		InitContainers, Containers []container
		Volumes                    []volume
	}
}

type identity struct{ RunAsUser, RunAsGroup int }

type container struct {
	Name, RestartPolicy, WorkingDir string
	Command, Args                   []string
	Env                             []struct{ Name, Value string }
	EnvFrom                         []struct{ SecretRef struct{ Name string } }
	Ports                           []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts                                []struct{ Name, MountPath string }
	SecurityContext                             identity
	StartupProbe, LivenessProbe, ReadinessProbe probe
}

type probe struct {
	timing
	HTTPGet struct{ Path, Port, Scheme string }
	Exec    struct{ Command []string }
}

type timing struct{ InitialDelaySeconds, PeriodSeconds, TimeoutSeconds, FailureThreshold int }

type volume struct {
	Name        string
	ConfigMap   struct{ Name string }
	Secret      struct{ SecretName string }
	DownwardAPI struct {
		Items []struct {
			Path     string
			FieldRef struct{ FieldPath string }
		}
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	err := yaml.Unmarshal([]byte(text), &value)
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

func deployPath(name string) string { return filepath.Join(rig.Root(), "deploy", name) }

func read(t *testing.T, path string) string {
	t.Helper()
	return string(rig.Must(os.ReadFile(path))(t))
}

func command(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	if program == "lockd" {
		program = rig.Binary(t)
	}
	cmd := exec.Command(programs.Find(t, program), args...)
	cmd.Env, cmd.Dir = rig.Env(t), t.TempDir()
	return cmd
}

func start(t *testing.T, program string, args ...string) *rig.Process {
	t.Helper()
	return rig.Start(t, command(t, program, args...))
}

type manifests []object

// helm runs one of its commands on the chart, as the release lockd.
func helm(t *testing.T, verb, values string, flags ...string) *rig.Process {
	t.Helper()
	args := []string{verb, "lockd", deployPath("helm/lockd"), "--namespace", "restricted", "-f", "-"}
	cmd := command(t, "helm", append(args, flags...)...)
	cmd.Stdin = strings.NewReader(values)
	return rig.Start(t, cmd)
}

func render(t *testing.T, values string, flags ...string) (all manifests) {
	t.Helper()
	for text := range strings.SplitSeq(helm(t, "template", values, flags...).Expect(0), "\n---\n") {
		o := decode[object](t, text)
		o.text = text
		all = append(all, o)
	}
	return all
}

func (m manifests) find(t *testing.T, kind string) object {
	t.Helper()
	i := slices.IndexFunc(m, func(o object) bool { return o.Kind == kind })
	if i < 0 {
		t.Fatalf("the chart has no %s", kind)
	}
	return m[i]
}

func (m manifests) pod(t *testing.T, kind string) pod {
	t.Helper()
	return decode[pod](t, string(m.find(t, kind).Spec.Template))
}

// asPod makes a Pod of a workload's template. Pod Security refuses only pods, and merely warns of workloads.
func asPod(t *testing.T, template json.RawMessage) string {
	t.Helper()
	spec := decode[struct{ Spec json.RawMessage }](t, string(template)).Spec
	return `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": ` + string(spec) + "}"
}

func expectCleanLint(t *testing.T, manifest string) {
	t.Helper()
	start(t, "lockd", "lint", rig.WriteFile(t, t.TempDir(), "manifest.yaml", manifest)).
		Expect(0, "1 file checked: 0 errors, 0 warnings, 0 notes")
}
