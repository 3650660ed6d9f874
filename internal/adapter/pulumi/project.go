package pulumi

import (
	"cmp"
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v4"
)

// project is a Pulumi.yaml. The zero value is for a folder that has none.
type project struct {
	Name    string
	Backend struct{ URL string }
	path    string
}

// findProject looks in dir, which is absolute, and above it.
func findProject(dir string) (p project, err error) {
	for ; ; dir = filepath.Dir(dir) {
		for _, name := range []string{"Pulumi.json", "Pulumi.yaml", "Pulumi.yml"} {
			path := filepath.Join(dir, name)
			source, err := os.ReadFile(path)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err == nil {
				err = yaml.Unmarshal(source, &p)
			}
			if p.path = path; err != nil {
				return p, fmt.Errorf("%s: %w", path, err)
			}
			return p, nil
		}
		if dir == filepath.Dir(dir) {
			return p, nil
		}
	}
}

func home() string {
	return cmp.Or(os.Getenv("PULUMI_HOME"), filepath.Join(os.Getenv("HOME"), ".pulumi"))
}

// readJSON leaves value as it is if there is no such file.
func readJSON[T any](path string, value *T) (found bool, err error) {
	source, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil && len(source) > 0 {
		err = json.Unmarshal(source, value)
	}
	if err != nil {
		return true, fmt.Errorf("%s: %w", path, err)
	}
	return true, nil
}

// backendURL is empty if nobody has logged in, or if the logins are encrypted.
func (p project) backendURL() (string, error) {
	if url := cmp.Or(os.Getenv("PULUMI_BACKEND_URL"), p.Backend.URL); url != "" {
		return url, nil
	}
	var login struct{ Current string }
	_, err := readJSON(filepath.Join(cmp.Or(os.Getenv("PULUMI_CREDENTIALS_PATH"), home()), "credentials.json"), &login)
	return login.Current, err
}

// selectedStack is what `pulumi stack select` has chosen for a backend, or "".
func (p project) selectedStack(backendURL string) (string, error) {
	if stack, isSet := os.LookupEnv("PULUMI_STACK"); isSet || p.path == "" {
		return stack, nil
	}
	var settings struct {
		Stack  string
		Stacks map[string]string
	}
	resolved, _ := filepath.EvalSymlinks(p.path) // it has just been read
	for _, path := range []string{resolved, p.path} {
		name := fmt.Sprintf("%s-%x-workspace.json", p.Name, sha1.Sum([]byte(path)))
		if found, err := readJSON(filepath.Join(home(), "workspaces", name), &settings); found {
			return cmp.Or(settings.Stacks[backendURL], settings.Stack), err
		}
	}
	return "", nil
}

// qualify reads STACK, organization/STACK or organization/PROJECT/STACK.
func (p project) qualify(reference string) (projectName, stack string, err error) {
	parts := strings.Split(reference, "/")
	if projectName, stack = p.Name, parts[len(parts)-1]; len(parts) == 3 {
		projectName = cmp.Or(parts[1], p.Name)
	}
	isName := func(s string) bool { return filepath.IsLocal(s) && s != "." && !strings.Contains(s, "/") }
	switch {
	case reference == "":
		err = errors.New("no stack is selected; add --stack, or run `pulumi stack select`")
	case projectName == "":
		err = errors.New("no Pulumi.yaml here or above names a project")
	case len(parts) > 3 || (len(parts) > 1 && parts[0] != "organization") || !isName(stack) || !isName(projectName):
		err = fmt.Errorf("%q is not a stack of the project %q; write STACK or organization/PROJECT/STACK", reference, projectName)
	}
	return projectName, stack, err
}
