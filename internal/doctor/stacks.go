package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockd/lockd/internal/shim"
	"github.com/lockd/lockd/internal/tfconfig"
)

// Stack is a root module, a Terragrunt unit or a Pulumi stack.
type Stack struct {
	Dir string
	// Kind is terraform, terragrunt or pulumi.
	Kind string
	// Pulumi is the stack's name, or empty for the selected one.
	Pulumi string
}

// Find returns the stacks in and below a folder. It leaves hidden folders and node_modules out.
func Find(root string) (stacks []Stack, err error) {
	info, err := os.Stat(root)
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("%s is not a folder", root)
	}
	if err != nil {
		return nil, err
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		name := entry.Name()
		if path != "." && name != ".terragrunt-stack" && (name[0] == '.' || name == "node_modules") {
			return fs.SkipDir
		}
		stacks = append(stacks, stacksIn(filepath.Join(root, path))...)
		return nil
	})
	return stacks, err
}

// pulumiFile matches a project's file, or a stack's, whose name it captures.
var pulumiFile = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^Pulumi\.(?:(.+)\.)?(?:ya?ml|json)$`)
})

func stacksIn(dir string) (stacks []Stack) {
	entries, _ := os.ReadDir(dir) // the walk reports a folder that cannot be read
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	isProject := false
	for _, name := range names {
		match := pulumiFile().FindStringSubmatch(name)
		isProject = isProject || match != nil
		if match != nil && match[1] != "" {
			stacks = append(stacks, Stack{Dir: dir, Kind: "pulumi", Pulumi: match[1]})
		}
	}
	if isProject && len(stacks) == 0 {
		stacks = append(stacks, Stack{Dir: dir, Kind: "pulumi"})
	}
	switch {
	case slices.Contains(names, "terragrunt.hcl"):
		stacks = append(stacks, Stack{Dir: dir, Kind: "terragrunt"})
	case !slices.ContainsFunc(names, tfconfig.IsConfigFile):
	case slices.Contains(names, ".terraform"), slices.Contains(names, "terraform.tfstate"), tfconfig.IsRootModule(dir):
		stacks = append(stacks, Stack{Dir: dir, Kind: "terraform"})
	}
	return stacks
}

// argv returns a command that locks the stack's state.
func (s Stack) argv() []string {
	if s.Kind == "pulumi" && s.Pulumi != "" {
		return []string{"pulumi", "up", "--cwd", s.Dir, "--stack", s.Pulumi}
	}
	if s.Kind == "pulumi" {
		return []string{"pulumi", "up", "--cwd", s.Dir}
	}
	// Terragrunt prefers OpenTofu.
	program, installed := "terraform", shim.Installed([]string{"terraform", "tofu"})
	if slices.Contains(installed, "tofu") && (len(installed) == 1 || s.Kind == "terragrunt") {
		program = "tofu"
	}
	return []string{program, "-chdir=" + s.workingDir(), "apply"}
}

// workingDir is the folder that the tool runs in: for Terragrunt, its working copy, once that is initialised.
func (s Stack) workingDir() string {
	dir := s.Dir
	if s.Kind != "terragrunt" {
		return dir
	}
	_ = filepath.WalkDir(filepath.Join(s.Dir, ".terragrunt-cache"), func(path string, _ fs.DirEntry, _ error) error {
		copied, isData := strings.CutSuffix(path, "/.terraform")
		if !isData {
			return nil
		}
		dir = copied
		return fs.SkipAll
	})
	return dir
}
