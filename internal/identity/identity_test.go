package identity

import (
	"strings"
	"testing"
)

func TestRunURL(t *testing.T) {
	for want, env := range map[string]string{
		"https://github.com/acme/infra/actions/runs/7": "GITHUB_ACTIONS=true GITHUB_SERVER_URL=https://github.com " +
			"GITHUB_REPOSITORY=acme/infra GITHUB_RUN_ID=7",
		"https://gitlab.example.com/pipelines/7": "GITLAB_CI=true " +
			"CI_PIPELINE_URL=https://gitlab.example.com/pipelines/7",
		"https://ci.example.com/job/7/": "JENKINS_URL=x BUILD_URL=https://bot:hunter2@ci.example.com/job/7/",
		"https://buildkite.com/acme/builds/7#j": "BUILDKITE=true " +
			"BUILDKITE_BUILD_URL=https://buildkite.com/acme/builds/7 BUILDKITE_JOB_ID=j",
		"https://dev.azure.com/a/p/_build/results?buildId=7": "TF_BUILD=True " +
			"SYSTEM_TEAMFOUNDATIONSERVERURI=https://dev.azure.com/a/ SYSTEM_TEAMPROJECTID=p BUILD_BUILDID=7",
		"": "GITHUB_ACTIONS=true GITHUB_RUN_ID=",
	} {
		for _, ci := range runURLs {
			t.Setenv(ci.variable, "")
		}
		t.Setenv("CI_JOB_URL", "")
		for _, entry := range strings.Fields(env) {
			key, value, _ := strings.Cut(entry, "=")
			t.Setenv(key, value)
		}
		got := RunURL()
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
