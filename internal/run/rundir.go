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

// runDirsVariable lists the directories of the runs that a process is nested in, innermost first.
const runDirsVariable = "LOCKD_RUN_FOLDERS"

// runDir is a temporary directory that holds a script's shims while its run lasts. The run and the runs nested in it
// also communicate through files there. The zero value is no directory, and its methods do nothing.
type runDir string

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

func newRunDir(names []string, s settings) (runDir, error) {
	dir, err := os.MkdirTemp("", "lockd-run-")
	if err != nil {
		return "", err
	}
	dir, err = filepath.Abs(dir)
	d := runDir(dir)
	encoded, _ := json.Marshal(s) // it holds nothing that could fail
	return d, errors.Join(err, shim.Write(dir, names), os.WriteFile(d.path(settingsFile), encoded, 0o600))
}

// enclosingRunDirs returns the directories of the runs that this process is nested in, innermost first. It includes
// that of the shim which was called, in case the script has cleared its variables.
func enclosingRunDirs(call *ShimCall) (found []runDir) {
	dirs := filepath.SplitList(os.Getenv(runDirsVariable))
	if call != nil && !slices.Contains(dirs, call.Folder) {
		dirs = append([]string{call.Folder}, dirs...)
	}
	for _, dir := range dirs {
		if runDir(dir).has(settingsFile) {
			found = append(found, runDir(dir))
		}
	}
	return found
}

func (d runDir) path(file string) string { return filepath.Join(string(d), file) }

func (d runDir) has(file string) bool {
	_, err := os.Lstat(d.path(file))
	return d != "" && err == nil
}

func (d runDir) settings() (s settings) {
	encoded, _ := os.ReadFile(d.path(settingsFile)) // a run that has ended hands nothing down
	_ = json.Unmarshal(encoded, &s)
	return s
}

func (d runDir) markStopping() {
	if d != "" {
		_ = os.WriteFile(d.path(stoppingFile), nil, 0o600) // a tool that starts all the same is interrupted
	}
}

// setOnce stores value under key unless one is there already, and returns the value that is stored.
func (d runDir) setOnce(key, value string) (stored string, isNew bool) {
	if d == "" {
		return value, true
	}
	// Creating a symbolic link is atomic, and fails if it exists.
	path := d.path(fmt.Sprintf(".first-%.12x", sha256.Sum256([]byte(key))))
	err := os.Symlink(value, path)
	if !errors.Is(err, fs.ErrExist) {
		return value, true
	}
	stored, _ = os.Readlink(path)
	return stored, false
}

func (d runDir) addReport(r report) {
	if d == "" {
		return
	}
	file, err := os.OpenFile(d.path(reportsFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return // that run has ended, or is another user's
	}
	defer file.Close()
	_ = json.NewEncoder(file).Encode(r) // a start with no end counts as unclean
}

func (d runDir) reports() (reports []report) {
	if d == "" {
		return nil
	}
	lines, _ := os.ReadFile(d.path(reportsFile)) // there is none until something has run
	for line := range bytes.Lines(lines) {
		var r report
		err := json.Unmarshal(line, &r)
		if err == nil {
			reports = append(reports, r)
		}
	}
	return reports
}

func (d runDir) remove() {
	if d != "" {
		_ = os.RemoveAll(string(d)) // it is temporary
	}
}
