// Package identity says who runs this process, and in which CI job.
package identity

import (
	"cmp"
	"net/url"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"

	"github.com/lockd/lockd/pkg/lease"
)

// Who names this process's user as Terraform does.
var Who = sync.OnceValue(func() string {
	name := cmp.Or(os.Getenv("USER"), "uid "+strconv.Itoa(os.Getuid()))
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	who := name + "@" + host
	return strings.ToValidUTF8(who[:min(len(who), lease.MaxWho)], "")
})

// runURLs gives, for the variable that marks each CI system, the address of the present run.
var runURLs = []struct{ marker, template string }{
	{"GITHUB_ACTIONS", "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"},
	{"GITLAB_CI", "$CI_JOB_URL"},
	{"GITLAB_CI", "$CI_PIPELINE_URL"},
	{"BUILDKITE", "$BUILDKITE_BUILD_URL#$BUILDKITE_JOB_ID"},
	{"TF_BUILD", "${SYSTEM_TEAMFOUNDATIONSERVERURI}${SYSTEM_TEAMPROJECTID}/_build/results?buildId=$BUILD_BUILDID"},
	{"JENKINS_URL", "$BUILD_URL"},
	{"CIRCLECI", "$CIRCLE_BUILD_URL"},
	{"ATLANTIS_TERRAFORM_VERSION", "$PULL_URL"},
}

// RunURL returns the address of the CI run that this process is part of, if there is one.
func RunURL() string {
	for _, ci := range runURLs {
		complete := os.Getenv(ci.marker) != ""
		address := os.Expand(ci.template, func(variable string) string {
			complete = complete && os.Getenv(variable) != ""
			return os.Getenv(variable)
		})
		if u, err := url.Parse(address); complete && err == nil && len(address) <= lease.MaxURL {
			u.User = nil // everyone who can see the lock sees this
			return u.String()
		}
	}
	return ""
}
