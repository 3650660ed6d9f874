// Package shim puts lockd between a script and each Terraform, OpenTofu or Pulumi that it starts.
//
// A shim is a link to this program under the tool's name, in a folder that comes first on PATH. A script would do
// too, but a shell drops variables such as TF_VAR_my-name. The package knows nothing of backends.
package shim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/process"
)

// Tools are the programs that get a shim.
var Tools = []string{"terraform", "tofu", "pulumi"}

// signatureFile is in every folder of shims, whichever lockd wrote it, so that one shim never starts another.
const signatureFile = ".lockd-shims"

// Is reports whether this program, started as argv0, is standing in for a tool.
func Is(argv0 string) bool {
	name := filepath.Base(argv0)
	return process.IsTerraform(name) || name == "pulumi" || filepath.Base(filepath.Dir(argv0)) == pinnedFolder
}

func holdsShims(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, signatureFile))
	return err == nil
}

// Installed returns those of names that PATH leads to. Only they should get a shim: scripts, and Terragrunt, choose
// between terraform and tofu by which one is there.
func Installed(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, err := Real(name)
		return err != nil
	})
}

// VersionedTools returns the names on PATH such as terraform1.5.7, which Atlantis and terraform_binary may choose.
// It reads every folder on PATH.
func VersionedTools() (names []string) {
	for _, dir := range filepath.SplitList(Without(os.Getenv("PATH"))) {
		entries, _ := os.ReadDir(dir) // PATH often names folders that are not there
		for _, entry := range entries {
			name := entry.Name()
			if strings.ContainsAny(name, "0123456789") && process.IsTerraform(name) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return Installed(names)
}

// Write makes dir a folder of shims for exactly these names. It replaces nothing but the shims of an earlier call.
func Write(dir string, names []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	err = claim(dir)
	if err != nil {
		return err
	}
	for _, name := range Tools {
		if !slices.Contains(names, name) {
			_ = os.Remove(filepath.Join(dir, name)) // there was none, as a rule
		}
	}
	for _, name := range names {
		err = errors.Join(err, link(self, filepath.Join(dir, name)))
	}
	return err
}

// claim marks dir as a folder of shims. Whatever else was in it would no longer be found, so it must be empty.
func claim(dir string) error {
	if strings.ContainsRune(dir, os.PathListSeparator) {
		return fmt.Errorf("%s has a %c in it, so it cannot be on PATH", dir, os.PathListSeparator)
	}
	err := os.MkdirAll(dir, 0o755)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil || holdsShims(dir) {
		return err
	}
	for _, entry := range entries {
		if isProgram(filepath.Join(dir, entry.Name())) {
			const advice = "give the shims a folder of their own"
			return fmt.Errorf("%s already holds the program %s; %s", dir, entry.Name(), advice)
		}
	}
	return os.WriteFile(filepath.Join(dir, signatureFile), nil, 0o644)
}

// link replaces path in one step, since another job may be running it.
func link(target, path string) error {
	current, _ := os.Readlink(path)
	switch current {
	case target:
		return nil
	case "":
		err := os.Symlink(target, path)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	temporary := fmt.Sprintf("%s.%d", path, os.Getpid())
	err := os.Symlink(target, temporary)
	if err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// InFront returns a PATH that starts with dir, and has it once.
func InFront(dir, path string) string {
	others := slices.DeleteFunc(filepath.SplitList(path), func(entry string) bool { return entry == dir })
	return strings.Join(append([]string{dir}, others...), string(os.PathListSeparator))
}

// Without returns a PATH with no shims on it. A tool gets that: a version manager which looks for the system's
// Terraform would otherwise find the shim, which would start the version manager again.
func Without(path string) string {
	return strings.Join(slices.DeleteFunc(filepath.SplitList(path), holdsShims), string(os.PathListSeparator))
}

// Real returns the program that a name or a path would lead to if there were no shims.
func Real(program string) (string, error) {
	name := filepath.Base(program)
	pinned, err := os.Readlink(filepath.Join(filepath.Dir(program), pinnedTarget))
	if name != program && err == nil {
		program, name = pinned, filepath.Base(pinned)
	}
	if name != program && !holdsShims(filepath.Dir(program)) && !isSelf(program) {
		_, err := exec.LookPath(program)
		return program, errors.Unwrap(err)
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path := filepath.Join(dir, name)
		if !strings.Contains(path, "/") {
			path = "./" + path // a shell, too, runs what PATH finds in "."
		}
		if isProgram(path) && !holdsShims(dir) && !isSelf(path) {
			return path, nil
		}
	}
	return "", exec.ErrNotFound
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() && info.Mode()&fs.ModePerm&0o111 != 0
}

// isSelf finds a shim that someone has made by hand.
func isSelf(path string) bool {
	self, _ := os.Executable()
	own, ownErr := os.Stat(self)
	other, err := os.Stat(path)
	return ownErr == nil && err == nil && os.SameFile(own, other)
}

// OwnFolder returns the folder of the shim that was started as argv0, or "".
func OwnFolder(argv0 string) string {
	path, _ := exec.LookPath(argv0) // one that is not found is in no folder of shims
	dir, _ := filepath.Abs(filepath.Dir(path))
	if filepath.Base(dir) == pinnedFolder {
		dir = filepath.Dir(dir)
	}
	if !holdsShims(dir) {
		return ""
	}
	return dir
}

// A pinned shim stands for one program, and not for whatever PATH has under its name.
const (
	pinnedFolder = ".lockd-pinned"
	pinnedTarget = ".target"
)

// Pin adds to a folder of shims one for a program of any name, and returns its path.
func Pin(dir, program string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	pinned := filepath.Join(dir, pinnedFolder)
	path := filepath.Join(pinned, filepath.Base(program))
	return path, errors.Join(
		os.Mkdir(pinned, 0o700), os.Symlink(program, filepath.Join(pinned, pinnedTarget)), os.Symlink(self, path))
}
