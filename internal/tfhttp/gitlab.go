package tfhttp

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// GitLab's wrappers set each TF_HTTP_* only where it is unset, so lockd's values would win over theirs.
var (
	wrapperVariables = []string{"TF_STATE_NAME", "TF_ADDRESS", "GITLAB_TOFU_STATE_NAME", "GITLAB_TOFU_STATE_ADDRESS"}
	wrappers         = []string{"gitlab-terraform", "gitlab-tofu"}
)

// WrapperVariable returns a variable which shows that a wrapper is to give Terraform another server's address, or "".
func WrapperVariable() string {
	for _, variable := range wrapperVariables {
		if os.Getenv(variable) != "" {
			return variable
		}
	}
	return ""
}

// MayHaveOwnAddress reports whether a script may reach such a wrapper.
func MayHaveOwnAddress(argv []string) bool {
	for _, wrapper := range wrappers {
		_, err := exec.LookPath(wrapper)
		if err == nil || slices.ContainsFunc(argv, func(word string) bool { return filepath.Base(word) == wrapper }) {
			return true
		}
	}
	return WrapperVariable() != ""
}
