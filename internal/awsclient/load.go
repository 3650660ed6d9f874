package awsclient

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsbase "github.com/hashicorp/aws-sdk-go-base/v2"
	"github.com/hashicorp/aws-sdk-go-base/v2/diag"
)

// pathVariables are those that only the SDK reads, and takes to start in this process's folder.
var pathVariables = []string{"AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"}

// load gets the credentials. It changes the process's environment while it runs, so loads must take turns.
func (s Settings) load(ctx context.Context) (aws.Config, error) {
	base, err := s.base()
	if err != nil {
		return aws.Config{}, err
	}
	defer keepVariable("AWS_EC2_METADATA_DISABLED")() // the library sets it, and the command must not inherit that
	for _, name := range pathVariables {
		path := os.Getenv(name)
		if path != "" && !filepath.IsAbs(path) {
			defer keepVariable(name)()
			_ = os.Setenv(name, filepath.Join(s.Dir, path)) // the name is valid
		}
	}

	// The first call to the service proves the credentials as well as a call to STS would.
	unvalidated := *base
	unvalidated.SkipCredsValidation = true
	_, config, problems := awsbase.GetAwsConfig(ctx, &unvalidated)
	if problems.HasError() {
		return aws.Config{}, firstError(problems)
	}
	if len(s.AllowedAccounts) == 0 && len(s.ForbiddenAccounts) == 0 {
		return config, nil
	}
	account, _, problems := awsbase.GetAwsAccountIDAndPartition(ctx, config, base)
	if problems.HasError() {
		return aws.Config{}, firstError(problems)
	}
	return config, base.VerifyAccountIDAllowed(account)
}

// keepVariable returns a function that gives a variable the value back that it has now.
func keepVariable(name string) (restore func()) {
	value, isSet := os.LookupEnv(name)
	if !isSet {
		return func() { _ = os.Unsetenv(name) }
	}
	return func() { _ = os.Setenv(name, value) }
}

// firstError puts a diagnostic on one line.
func firstError(problems diag.Diagnostics) error {
	problem := problems.Errors()[0]
	message := problem.Summary()
	withCause, hasCause := problem.(diag.DiagnosticWithErr)
	switch {
	case strings.HasSuffix(message, "Proxy"): // the detail quotes its URL, which may hold a password
	case hasCause && withCause.Err().Error() != message:
		message += ": " + withCause.Err().Error()
	case problem.Detail() != "":
		message += ": " + problem.Detail()
	}
	return errors.New(strings.Join(strings.Fields(message), " "))
}
