package lint

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

const (
	maxFileMiB = 16
	stdinPath  = "-"
	stdinName  = "<stdin>"
)

// input is a file to check, or a folder that could not be listed.
type input struct {
	path  string
	named bool // given by the user, not found in a folder
	err   error
}

// listInputs returns each file once. Named files come first, so that none is taken for one that was only found.
func listInputs(paths []string) []input {
	var named, found []input
	for _, path := range paths {
		info, err := os.Stat(path)
		if path != stdinPath && err == nil && info.IsDir() {
			found = append(found, listFolder(path)...)
		} else {
			named = append(named, input{path: path, named: true})
		}
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(append(named, found...), func(in input) bool {
		path := absolute(in.path)
		again := seen[path]
		seen[path] = true
		return again
	})
}

func listFolder(root string) []input {
	root += string(filepath.Separator) // so that a link to a folder is followed
	var inputs []input
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // every error becomes an input
		extension := strings.ToLower(filepath.Ext(path))
		switch {
		case err != nil:
			inputs = append(inputs, input{path, path == root, err})
		case entry.IsDir() && path != root && slices.Contains(thirdPartyDirs, entry.Name()):
			return fs.SkipDir
		case slices.Contains([]string{".yml", ".yaml", ".json"}, extension):
			info, err := os.Stat(path)
			if err != nil || info.Mode().IsRegular() { // opening a pipe would block
				inputs = append(inputs, input{path: path})
			}
		}
		return nil
	})
	return inputs
}

func (in input) name() string {
	if in.path == stdinPath {
		return stdinName
	}
	return in.path
}

func (in input) read(stdin io.Reader) (yamlfile.File, error) {
	if in.err != nil {
		return yamlfile.File{}, in.err
	}
	if in.path == stdinPath {
		file, err := yamlfile.Read(in.name(), stdin, maxFileMiB)
		if err == nil && strings.TrimSpace(file.Text) == "" {
			err = &yamlfile.Error{File: in.name(), Reason: "the input is empty; did the command before the pipe fail?"}
		}
		return file, err
	}
	f, err := os.Open(in.path)
	if err != nil {
		return yamlfile.File{}, err
	}
	defer f.Close()
	return yamlfile.Read(in.path, f, maxFileMiB)
}
