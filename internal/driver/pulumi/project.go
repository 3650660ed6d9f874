package pulumi

import (
	"cmp"
	"crypto/sha1"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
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
func findProject(dir string) (project, error) {
	for ; ; dir = filepath.Dir(dir) {
		for _, name := range []string{"Pulumi.json", "Pulumi.yaml", "Pulumi.yml"} {
			p, err := readProject(filepath.Join(dir, name))
			if !errors.Is(err, fs.ErrNotExist) {
				return p, err
			}
		}
		if dir == filepath.Dir(dir) {
			return project{}, nil
		}
	}
}

func readProject(path string) (project, error) {
	p := project{path: path}
	source, err := os.ReadFile(path)
	if err != nil {
		return p, err
	}
	if filepath.Ext(path) == ".json" {
		err = json.Unmarshal(withoutBOM(source), &p)
	} else {
		err = yaml.Unmarshal(source, &p)
	}
	if err != nil {
		return p, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

func withoutBOM(source []byte) []byte { return []byte(strings.TrimPrefix(string(source), "\ufeff")) }

func home() string { return cmp.Or(os.Getenv("PULUMI_HOME"), filepath.Join(userHome(), ".pulumi")) }

// userHome is the one in the system's list of users. Pulumi prefers that to HOME, which container jobs often change.
func userHome() string {
	me, err := user.Current()
	if err != nil {
		return os.Getenv("HOME")
	}
	return me.HomeDir
}

// readJSON leaves value as it is if there is no such file.
func readJSON[T any](path string, value *T) (found bool, err error) {
	source, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil && len(source) > 0 {
		err = json.Unmarshal(withoutBOM(source), value)
	}
	if err != nil {
		return true, fmt.Errorf("%s: %w", path, err)
	}
	return true, nil
}

// backendURL is empty if nobody has logged in, or if the logins are encrypted.
func (p project) backendURL() (string, error) {
	url := cmp.Or(os.Getenv("PULUMI_BACKEND_URL"), p.Backend.URL)
	if url != "" {
		return url, nil
	}
	var login struct{ Current string }
	dir := cmp.Or(os.Getenv("PULUMI_CREDENTIALS_PATH"), home())
	_, err := readJSON(filepath.Join(dir, "credentials.json"), &login)
	return login.Current, err
}

// selectedStack is what `pulumi stack select` has chosen for a backend, or "".
func (p project) selectedStack(backendURL string) (string, error) {
	stack, isSet := os.LookupEnv("PULUMI_STACK")
	if isSet || p.path == "" {
		return stack, nil
	}
	var settings struct {
		Stack  string
		Stacks map[string]string
	}
	resolved, _ := filepath.EvalSymlinks(p.path) // it has just been read
	for _, path := range []string{resolved, p.path} {
		name := fmt.Sprintf("%s-%x-workspace.json", p.Name, sha1.Sum([]byte(path)))
		found, err := readJSON(filepath.Join(home(), "workspaces", name), &settings)
		if found {
			return cmp.Or(settings.Stacks[backendURL], settings.Stack), err
		}
	}
	return "", nil
}

// stack is one stack of a backend.
type stack struct{ project, name string }

// findStack reads STACK, organization/STACK or organization/PROJECT/STACK, or "" for the selected stack.
func (p project) findStack(reference, backendURL string) (stack, error) {
	if reference == "" {
		selected, err := p.selectedStack(backendURL)
		if err != nil {
			return stack{}, err
		}
		reference = selected
	}
	parts := strings.Split(reference, "/")
	s := stack{project: p.Name, name: parts[len(parts)-1]}
	if len(parts) == 3 {
		s.project = cmp.Or(parts[1], p.Name)
	}
	switch {
	case reference == "":
		return s, errors.New("no stack is selected; add --stack, or run `pulumi stack select`")
	case s.project == "":
		return s, errors.New("no Pulumi.yaml here or above names a project")
	case len(parts) > 3, len(parts) > 1 && parts[0] != "organization", !isName(s.name), !isName(s.project):
		return s, fmt.Errorf("%q is not a stack of the project %q; write STACK or organization/PROJECT/STACK",
			reference, s.project)
	}
	return s, nil
}

func isName(s string) bool { return filepath.IsLocal(s) && s != "." && !strings.Contains(s, "/") }
