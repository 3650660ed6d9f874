package tfconfig

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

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
	originURL := regexp.MustCompile(`\[remote "origin"\][^\[]*?\burl\s*=\s*\S*[/:]([\w.-]+?)(?:\.git)?/?\s`)
	origin := originURL.FindSubmatch(config)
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
