// Package identity says who runs this process, and in which CI job.
package identity

import (
	"cmp"
	"net/url"
	"os"
	"os/user"
	"strconv"
	"sync"

	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// Who names this process's user as Terraform does.
var Who = sync.OnceValue(func() string {
	name := cmp.Or(os.Getenv("USER"), "uid "+strconv.Itoa(os.Getuid()))
	u, err := user.Current()
	if err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return text.Clip(name+"@"+host, lease.MaxWho)
})

// runURLs has, for each CI system, a variable that only it sets, and the template of the present run's address.
var runURLs = []struct{ variable, template string }{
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
		complete := os.Getenv(ci.variable) != ""
		address := os.Expand(ci.template, func(variable string) string {
			complete = complete && os.Getenv(variable) != ""
			return os.Getenv(variable)
		})
		u, err := url.Parse(address)
		if complete && err == nil && len(address) <= lease.MaxURL {
			u.User = nil // everyone who can see the lock sees the address, so it must hold no password
			return u.String()
		}
	}
	return ""
}
