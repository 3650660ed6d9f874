package lint

import (
	"os"
	"path/filepath"
	"testing"
)

// The samples are real files from public repositories. They are kept beside the project, not in it.
func TestSamples(t *testing.T) {
	const folder = "../../../shared/samples"
	_, err := os.Stat(folder)
	if err != nil {
		t.Logf("leaving out the real samples: %v", err)
		return
	}
	for name, want := range map[string]string{
		"ci/github-starter-terraform.yml":   "",
		"ci/github-azure-plan-apply.yml":    "",
		"ci/github-pulumi-go.yaml":          "",
		"ci/github-seichi-apply.yaml":       "",
		"ci/aws-orchestrator.gitlab-ci.yml": "",
		"ci/gcp-foundation.gitlab-ci.yml":   "",
		"ci/github-chainguard-release.yaml": "160 hard-timeout-only",
		"ci/github-otel-pr-build.yml":       "32 cancel-in-progress note, 394 hard-timeout-only note",
		"k8s/pulumi-operator-manager.yaml":  "76 probe-too-tight",
		"k8s/atlantis-bundle.yaml":          "24 grace-too-short, 44 probe-too-tight",
		"k8s/gatekeeper.yaml":               "2577 probe-too-tight",
		"k8s/ingress-nginx-do.yaml":         "456 probe-too-tight",
	} {
		t.Run(name, func(t *testing.T) {
			content, err := os.ReadFile(filepath.Join(folder, name))
			if err != nil {
				t.Fatal(err)
			}
			for _, f := range expect(t, string(content), want) {
				if f.Patch == nil {
					t.Errorf("line %d: no patch", f.Line)
				}
			}
		})
	}
	report, err := Run([]string{folder}, nil, anyLine)
	if err != nil || len(report.Skipped) != 1 ||
		filepath.Base(report.Skipped[0].File) != "helm-unrendered-cert-manager-webhook.yaml" {
		t.Errorf("got %v, %v; want only the Helm template skipped", report.Skipped, err)
	}
}
