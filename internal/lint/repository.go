package lint

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// thirdPartyDirs are the folders that hold other people's code.
var thirdPartyDirs = []string{".git", ".terraform", ".terragrunt-cache", "node_modules", "vendor"}

// cache computes each key's value once, for any number of goroutines.
type cache[V any] struct{ entries sync.Map }

func (c *cache[V]) get(key string, compute func() V) V {
	entry, found := c.entries.Load(key)
	if !found {
		entry, _ = c.entries.LoadOrStore(key, sync.OnceValue(compute))
	}
	return entry.(func() V)()
}

// repository is the tree that a pipeline's paths point into. Its paths are relative, with slashes.
type repository struct {
	root string
	// isProject means that a .git, .github or .gitlab-ci.yml shows root to be the top of a project. Otherwise root is
	// only a file's folder, which could be a home folder, and it is not searched.
	isProject, hasGit bool

	files     cache[*file]
	modules   cache[module]
	codeDirs  func() []string
	workflows func() []*file
	includes  func() []*source
}

// file is a file that a pipeline refers to. Each of its parsers runs at most once.
type file struct {
	src      *source
	script   func() (*script, error)
	makefile func() *makefile
	yaml     func() ([]node, error)
}

func newFile(src *source) *file {
	return &file{
		src: src,
		script: sync.OnceValues(func() (*script, error) {
			return parseScript([]word{src.wordAt(0, len(src.Text))})
		}),
		makefile: sync.OnceValue(func() *makefile { return parseMakefile(src) }),
		yaml: sync.OnceValues(func() (roots []node, err error) {
			err = src.documents(func(root node) error {
				roots = append(roots, root)
				return nil
			})
			return roots, err
		}),
	}
}

// repositoryOf returns the repository that a file lies in.
func (l *linter) repositoryOf(name string) *repository {
	if name == stdinName {
		return &repository{codeDirs: func() []string { return nil }}
	}
	root, isProject := filepath.Dir(name), false
	top := l.projectRoots.get(root, func() string { return findProjectRoot(root) })
	if top != "" {
		root, isProject = top, true
	}
	if filepath.Base(name) == gitlabFile && !mentions(filepath.Join(root, gitlabFile), root, name) {
		root, isProject = filepath.Dir(name), true // a project of its own, kept in a folder of another
	}
	return l.repositories.get(root, func() *repository {
		r := &repository{root: root, isProject: isProject, hasGit: exists(filepath.Join(root, ".git"))}
		r.codeDirs, r.workflows = sync.OnceValue(r.findCodeDirs), sync.OnceValue(r.findWorkflows)
		r.includes = sync.OnceValue(r.findIncludes)
		return r
	})
}

// findProjectRoot returns the nearest folder, from dir up, that is the top of a project, or "".
func findProjectRoot(dir string) string {
	withPipeline := ""
	for {
		if exists(filepath.Join(dir, ".git")) || exists(filepath.Join(dir, ".github")) {
			return dir
		}
		if exists(filepath.Join(dir, gitlabFile)) {
			withPipeline = dir
		}
		full, err := filepath.Abs(dir)
		if err != nil || full == filepath.Dir(full) {
			return withPipeline
		}
		dir = filepath.Join(dir, "..")
	}
}

// mentions reports whether the text of one file names another.
func mentions(name, root, other string) bool {
	text, _ := os.ReadFile(name) // a file that is not there mentions nothing
	return len(text) > 0 && strings.Contains(string(text), relative(root, other))
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func absolute(name string) string {
	full, err := filepath.Abs(name)
	if err != nil {
		return name
	}
	return full
}

func relative(root, name string) string {
	inside, err := filepath.Rel(absolute(root), absolute(name))
	if err != nil {
		return name
	}
	return filepath.ToSlash(inside)
}

// open returns a regular file of the repository, or nil. Links that lead out of it are not followed, since a report
// quotes lines.
func (r *repository) open(name string) *file {
	name = path.Clean(strings.TrimPrefix(name, "/"))
	if r.root == "" || !fs.ValidPath(name) {
		return nil
	}
	return r.files.get(name, func() *file {
		root, err := os.OpenRoot(r.root)
		if err != nil {
			return nil
		}
		defer root.Close()
		info, err := root.Stat(name)
		if err != nil || !info.Mode().IsRegular() {
			return nil
		}
		text, err := input{path: filepath.Join(r.root, name)}.read(nil)
		if err != nil {
			return nil
		}
		return newFile(newSource(text))
	})
}

// list returns the paths of the files in a folder whose names end in one of suffixes.
func (r *repository) list(dir string, suffixes ...string) []string {
	if r.root == "" {
		return nil
	}
	var names []string
	entries, _ := os.ReadDir(filepath.Join(r.root, dir)) // a folder that is not there holds nothing
	for _, entry := range entries {
		if !entry.IsDir() && hasSuffix(entry.Name(), suffixes...) {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}

// findCodeDirs returns each folder that holds code of Terraform, OpenTofu, Terragrunt or Pulumi.
func (r *repository) findCodeDirs() []string {
	if !r.isProject {
		return nil
	}
	var dirs []string
	_ = fs.WalkDir(os.DirFS(r.root), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fs.SkipDir // what cannot be read has no backend that could be known
		case entry.IsDir() && slices.Contains(thirdPartyDirs, entry.Name()):
			return fs.SkipDir
		case hasSuffix(name, terraformSuffixes...) ||
			hasSuffix(name, "terragrunt.hcl", "terragrunt.stack.hcl", "Pulumi.yaml"):
			dirs = append(dirs, path.Dir(name))
		}
		return nil
	})
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// checkout is a folder of a job's workspace that a repository was put in.
type checkout struct {
	dir     string
	foreign bool // not the repository of the workflow
}

// inRepository turns a path of the job into one of the repository. If it has none, it says why.
func (s scope) inRepository(full string) (name, whyUnsure string) {
	nearest := checkout{dir: workspace}
	if s.job != nil {
		for _, c := range s.job.checkouts {
			if strings.HasPrefix(full+"/", c.dir+"/") && len(c.dir) >= len(nearest.dir) {
				nearest = c
			}
		}
	}
	rest, inside := strings.CutPrefix(full+"/", nearest.dir+"/")
	switch {
	case !inside:
		return "", "its folder is outside the repository"
	case nearest.foreign:
		return "", "its code comes from another repository"
	}
	return path.Clean("./" + rest), ""
}

// open returns the file of the repository that a job has at a full path, or nil.
func (s scope) open(full string) *file {
	name, whyUnsure := s.inRepository(choices(full)[0])
	if s.job == nil || whyUnsure != "" || isExpression(name) {
		return nil
	}
	return s.model.repo.open(name)
}
