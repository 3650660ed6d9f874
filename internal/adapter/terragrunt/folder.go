package terragrunt

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const folderPrefix = "lockd-link-for-terragrunt-"

// Folder holds a link to this program, for one run. A script would do too, but a shell drops variables such as
// TF_VAR_my-name. The zero value is no folder.
type Folder string

// NewFolder names the link like terraform, which Terragrunt shows in its log.
func NewFolder(terraform string) (f Folder, link string, err error) {
	self, err := os.Executable()
	var dir string
	if err == nil {
		dir, err = os.MkdirTemp("", folderPrefix)
	}
	if f = Folder(dir); err == nil {
		link, err = filepath.Abs(filepath.Join(dir, filepath.Base(terraform)))
	}
	if err == nil {
		err = os.Symlink(self, link)
	}
	if err != nil {
		return f, "", fmt.Errorf("making the link that Terragrunt is to run: %w", err)
	}
	return f, link, nil
}

// FolderOf returns the folder that path is the link of, if it is one.
func FolderOf(path string) Folder {
	if dir := filepath.Dir(path); strings.HasPrefix(filepath.Base(dir), folderPrefix) {
		return Folder(dir)
	}
	return ""
}

func (f Folder) bar() string { return filepath.Join(string(f), ".stopping") }

// Bar keeps further units from starting. Terragrunt goes on to its next ones, since it is not told of a stop.
func (f Folder) Bar() {
	if f != "" {
		_ = os.WriteFile(f.bar(), nil, 0o600) // a unit that starts all the same is interrupted
	}
}

// Barred reports whether Bar was called, by any process.
func (f Folder) Barred() bool {
	_, err := os.Lstat(f.bar())
	return err == nil
}

// Remove is for the end of the run.
func (f Folder) Remove() {
	if f != "" {
		_ = os.RemoveAll(string(f)) // it is temporary, and holds nothing
	}
}
