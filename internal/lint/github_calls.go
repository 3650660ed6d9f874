package lint

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// readCalledWorkflow follows a job into a reusable workflow of the same repository.
func (s scope) readCalledWorkflow(definition node, c githubContext) {
	uses := scalarWord(definition.Get("uses"))
	if !strings.HasPrefix(uses.text, "./") {
		return
	}
	inner, root := s.enterYAML(uses, s.model.repo.open(uses.text))
	if root.Exists() {
		c.inputs = s.inputsOf(definition, root.Get("on", "workflow_call", "inputs"))
		inner.readWorkflow(root, c)
	}
}

// readComposite follows a step into a composite action of the same repository.
func (s scope) readComposite(definition node, c githubContext) {
	uses := scalarWord(definition.Get("uses"))
	dir := s.resolve(uses.text)
	inner, root := s.withEntry(uses.at).enterYAML(uses, cmp.Or(s.open(dir+"/action.yml"), s.open(dir+"/action.yaml")))
	if root.Exists() {
		c.inputs, c.actionPath = s.inputsOf(definition, root.Get("inputs")), dir
		inner.env = inner.env.with("GITHUB_ACTION_PATH", word{text: dir})
		inner.readSteps(root.Get("runs", "steps"), c, stepDefaults{})
	}
}

// enterYAML returns the root of a file that is called, and the scope inside it. The root is absent if there is none.
func (s scope) enterYAML(uses word, called *file) (scope, node) {
	if called == nil {
		return s, node{}
	}
	roots, err := called.yaml()
	if err != nil {
		s.giveUp(uses.at, "the file that it uses cannot be read: "+reason(err))
	}
	s, isNew := s.enter(called.src.Name)
	s, mayGoOn := s.descend(uses.at)
	if len(roots) == 0 || !isNew || !mayGoOn {
		return s, node{}
	}
	return s, roots[0]
}

// inputsOf returns the inputs that a caller gives, with the declared defaults behind them.
func (s scope) inputsOf(caller, declared node) func(name string) string {
	values := map[string]string{}
	for _, input := range declared.Fields() {
		values[strings.ToLower(input.Key())] = s.value(input.Get("default")).text
	}
	for _, input := range caller.Get("with").Fields() {
		values[strings.ToLower(input.Key())] = s.value(input).text
	}
	return func(name string) string { return values[strings.ToLower(name)] }
}

// findWorkflows returns the files that may call a reusable workflow or a composite action.
func (r *repository) findWorkflows() []*file {
	var files []*file
	if r.isProject {
		_ = doublestar.GlobWalk(os.DirFS(r.root), ".github/**/*.{yml,yaml}", func(name string, _ fs.DirEntry) error {
			found := r.open(name)
			if found != nil && !isInactiveWorkflow(name) && strings.Contains(found.src.Text, "./") {
				files = append(files, found)
			}
			return nil
		}, doublestar.WithNoFollow()) // the pattern is valid, and a folder that cannot be read holds no caller
	}
	return files
}

// githubCallers returns the files of the repository that use this workflow or action.
func (r *repository) githubCallers(root node) []string {
	name := relative(r.root, root.src.Name)
	switch {
	case r.root == "":
		return nil
	case root.Get("runs").Exists():
		name = path.Dir(name)
	case !strings.Contains(root.src.Text, "workflow_call"):
		return nil
	}
	var callers []string
	for _, other := range r.workflows() {
		if strings.Contains(other.src.Text, name) && other.uses(name) && relative(r.root, other.src.Name) != name {
			callers = append(callers, other.src.Name)
		}
	}
	return callers
}

func (f *file) uses(name string) bool {
	roots, _ := f.yaml() // a broken file calls nothing
	for _, root := range roots {
		users := root.Get("runs", "steps").Items()
		for _, definition := range root.Get("jobs").Fields() {
			users = append(append(users, definition), definition.Get("steps").Items()...)
		}
		for _, user := range users {
			target := user.Get("uses").Text()
			if strings.HasPrefix(target, "./") && path.Clean(target) == name {
				return true
			}
		}
	}
	return false
}
