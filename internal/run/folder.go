package run

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/shim"
)

// foldersVariable lists the folders of the runs that a process is part of, innermost first.
const foldersVariable = "LOCKD_RUN_FOLDERS"

// folder holds a script's shims for as long as its run lasts. Through its other files the run and those below it tell
// each other things. The zero value is no folder, and does nothing.
type folder string

// settings is what a run hands down to its shims.
type settings struct {
	Flags  []string
	HardAt time.Time
	// Terragrunt is set if the command is Terragrunt.
	Terragrunt bool
}

const (
	settingsFile = ".settings"
	reportsFile  = ".reports"
	stoppingFile = ".stopping"
)

func newFolder(names []string, s settings) (folder, error) {
	dir, err := os.MkdirTemp("", "lockd-run-")
	if err != nil {
		return "", err
	}
	dir, err = filepath.Abs(dir)
	f := folder(dir)
	encoded, _ := json.Marshal(s) // it holds nothing that could fail
	return f, errors.Join(err, shim.Write(dir, names), os.WriteFile(f.path(settingsFile), encoded, 0o600))
}

// enclosingFolders also knows the folder of the shim that was called, for a script that has cleared its variables.
func enclosingFolders(call *ShimCall) (folders []folder) {
	dirs := filepath.SplitList(os.Getenv(foldersVariable))
	if call != nil && !slices.Contains(dirs, call.Folder) {
		dirs = append([]string{call.Folder}, dirs...)
	}
	for _, dir := range dirs {
		if folder(dir).has(settingsFile) {
			folders = append(folders, folder(dir))
		}
	}
	return folders
}

func (f folder) path(file string) string { return filepath.Join(string(f), file) }

func (f folder) has(file string) bool {
	_, err := os.Lstat(f.path(file))
	return f != "" && err == nil
}

func (f folder) settings() (s settings) {
	encoded, _ := os.ReadFile(f.path(settingsFile)) // a run that has ended hands nothing down
	_ = json.Unmarshal(encoded, &s)
	return s
}

func (f folder) markStopping() {
	if f != "" {
		_ = os.WriteFile(f.path(stoppingFile), nil, 0o600) // a tool that starts all the same is interrupted
	}
}

// first records value under key unless another has been, and returns the one that stands.
func (f folder) first(key, value string) (standing string, isNew bool) {
	if f == "" {
		return value, true
	}
	// A link is made whole, or not at all.
	path := f.path(fmt.Sprintf(".first-%.12x", sha256.Sum256([]byte(key))))
	err := os.Symlink(value, path)
	if !errors.Is(err, fs.ErrExist) {
		return value, true
	}
	standing, _ = os.Readlink(path)
	return standing, false
}

// once reports whether this is the first call with key, in any process of the run.
func (f folder) once(key string) bool {
	_, isNew := f.first("once "+key, "said")
	return isNew
}

func (f folder) addReport(r report) {
	if f == "" {
		return
	}
	file, err := os.OpenFile(f.path(reportsFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return // that run has ended, or is another user's
	}
	defer file.Close()
	_ = json.NewEncoder(file).Encode(r) // a start with no end counts as unclean
}

func (f folder) reports() (reports []report) {
	if f == "" {
		return nil
	}
	lines, _ := os.ReadFile(f.path(reportsFile)) // there is none until something has run
	for line := range bytes.Lines(lines) {
		var r report
		err := json.Unmarshal(line, &r)
		if err == nil {
			reports = append(reports, r)
		}
	}
	return reports
}

func (f folder) remove() {
	if f != "" {
		_ = os.RemoveAll(string(f)) // it is temporary
	}
}
