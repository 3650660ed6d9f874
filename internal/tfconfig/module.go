package tfconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/lockd/lockd/internal/text"
)

// ModuleFolder returns the absolute folder of the command's root module. For Terragrunt's working copy of a module,
// that is the unit's folder.
func (c Command) ModuleFolder() string {
	dir, _ := filepath.Abs(c.Dir) // with no working directory, Terraform fails too
	resolved, err := filepath.EvalSymlinks(dir)
	if err == nil {
		dir = resolved
	}
	unit, _, _ := strings.Cut(dir, "/.terragrunt-cache/")
	return unit
}

// afterRepository stands between a repository's name and a path in it, as in Terraform's module sources.
const afterRepository = "//"

// Module names the command's root module alike in every checkout: by its path in its Git repository, after that
// repository's name if it has an origin, or else by the name of its folder.
func (c Command) Module() string {
	folder := c.ModuleFolder()
	for top := folder; top != filepath.Dir(top); top = filepath.Dir(top) {
		_, err := os.Lstat(filepath.Join(top, ".git"))
		if err != nil {
			continue
		}
		path, repository := strings.TrimPrefix(folder[len(top):], "/"), originName(top)
		if path != "" && repository != "" {
			path = repository + afterRepository + path
		}
		return text.Clip(cmp.Or(path, repository, filepath.Base(folder)), maxModule)
	}
	return text.Clip(filepath.Base(folder), maxModule)
}

// originName returns the last part of the address of a checkout's origin, which holds no credential, or "".
func originName(checkout string) string {
	config, _ := os.ReadFile(filepath.Join(checkout, ".git", "config")) // a linked work tree has none
	origin := regexp.MustCompile(`\[remote "origin"\][^\[]*?\burl\s*=\s*\S*[/:]([\w.-]+?)(?:\.git)?/?\s`).FindSubmatch(config)
	if origin == nil {
		return ""
	}
	return string(origin[1])
}

// SameModule compares two results of [Command.Module]. A repository counts only where both name one.
func SameModule(a, b string) bool {
	_, pathA, _ := strings.Cut(a, afterRepository)
	_, pathB, _ := strings.Cut(b, afterRepository)
	return a == b || (pathA != "" && pathA == b) || (pathB != "" && pathB == a)
}

// Declared is a set of a root module's resources and module calls, such as aws_vpc.main and module.db.
type Declared map[string]bool

// DeclaredAddresses returns those that the root module declares, or says that it has moved or removed.
func (c Command) DeclaredAddresses() (Declared, error) {
	bodies, err := readFolder(c.Dir, "")
	declared := Declared{}
	for _, body := range bodies {
		for _, block := range blocksIn(body, hcl.BlockHeaderSchema{Type: "resource", LabelNames: []string{"type", "name"}}) {
			declared[block.Labels[0]+"."+block.Labels[1]] = true
		}
		for _, block := range blocksIn(body, hcl.BlockHeaderSchema{Type: "module", LabelNames: []string{"name"}}) {
			declared["module."+block.Labels[0]] = true
		}
		for _, kind := range []string{"moved", "removed"} {
			for _, block := range blocksIn(body, hcl.BlockHeaderSchema{Type: kind}) {
				declared[formerAddress(block)] = true
			}
		}
	}
	return declared, err
}

// formerAddress returns "" for a block that Terraform will refuse.
func formerAddress(block *hcl.Block) string {
	content, _, _ := block.Body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "from"}}})
	if content.Attributes["from"] == nil {
		return ""
	}
	steps, _ := hcl.AbsTraversalForExpr(content.Attributes["from"].Expr)
	if len(steps) < 2 {
		return ""
	}
	name, _ := steps[1].(hcl.TraverseAttr)
	return steps.RootName() + "." + name.Name
}

// Cover reports whether the address of a resource instance in a state is, or lies within, one of these.
func (a Declared) Cover(instance string) bool {
	instance, _, _ = strings.Cut(instance, "[")
	steps := strings.SplitN(instance, ".", 3)
	return len(steps) >= 2 && a[steps[0]+"."+steps[1]]
}
