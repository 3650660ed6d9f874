package tfconfig

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// DefaultWorkspace is the one that every backend has.
const DefaultWorkspace = "default"

// State is the state that a command will open.
type State struct {
	// Type is the backend's, and empty if the folder has no initialised one.
	Type string
	// Config is the backend's settings: a JSON object, with null for those that are unset.
	Config json.RawMessage
	// Workspace is the one that the command works on.
	Workspace string `json:"-"`
	// Source is the file that Type and Config come from.
	Source string `json:"-"`
	// Planned is when the saved plan was made, if the command applies one.
	Planned time.Time `json:"-"`
}

// State finds it as Terraform will. The backend block does not count: Terraform refuses to run if that differs
// from what init has saved.
func (c Command) State() (State, error) {
	workspace, err := c.Workspace()
	if err != nil {
		return State{}, err
	}
	if c.subcommand != "apply" || len(c.operands) == 0 {
		s, err := c.initialised()
		s.Workspace = workspace
		return s, err
	}
	path := inDir(c.Dir, c.operands[0])
	s, err := readPlan(path)
	switch {
	case err != nil:
		return s, fmt.Errorf("the saved plan %s cannot be read (%w), and a plan carries its own backend", path, err)
	case s.Workspace != workspace:
		return s, fmt.Errorf("the saved plan %s was made in the workspace %q, but %q is selected",
			path, s.Workspace, workspace)
	}
	return s, nil
}

func (c Command) dataFile(name string) string {
	return filepath.Join(inDir(c.Dir, cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")), name)
}

// Workspace returns the one that the command works on.
func (c Command) Workspace() (string, error) {
	if strings.HasPrefix(c.subcommand, "workspace ") && len(c.operands) > 0 {
		return c.operands[0], nil
	}
	name := os.Getenv("TF_WORKSPACE")
	if name != "" {
		return name, nil
	}
	selected, err := os.ReadFile(c.dataFile("environment"))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return cmp.Or(strings.TrimSpace(string(selected)), DefaultWorkspace), err
}

func (c Command) initialised() (State, error) {
	cache := struct{ Backend State }{State{Source: c.dataFile("terraform.tfstate")}}
	source, err := os.ReadFile(cache.Backend.Source)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && len(source) == 0) {
		return cache.Backend, nil
	}
	if err != nil {
		return State{}, err
	}
	err = json.Unmarshal(source, &cache)
	if err != nil {
		return State{}, fmt.Errorf("%s: %w", cache.Backend.Source, err)
	}
	return cache.Backend, nil
}

// HTTPSetting returns one of an http backend's settings, or "".
func (s State) HTTPSetting(key string) (value string) {
	if s.Type != "http" {
		return ""
	}
	var config map[string]json.RawMessage
	err := json.Unmarshal(s.Config, &config)
	if err == nil {
		_ = json.Unmarshal(config[key], &value) // what is not a string is not set
	}
	return value
}
