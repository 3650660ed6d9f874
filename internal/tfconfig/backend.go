package tfconfig

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"
)

// The http backend's settings that decide whose state and lock a run uses.
const (
	Address       = "address"
	LockAddress   = "lock_address"
	UnlockAddress = "unlock_address"
	Password      = "password"
)

var keys = []string{Address, LockAddress, UnlockAddress, Password}

// Backend is what a command's folder and arguments say of its backend. It overrides TF_HTTP_* variables.
type Backend struct {
	// Types holds the backend that is declared and the one that is initialised, which differ during a migration.
	Types    []string
	Settings []Setting
}

// Setting is a value given to an http backend.
type Setting struct {
	Key, Value string
	// Source says where, for a person.
	Source string
	// Computed is set, and Value empty, if the value is an expression, as OpenTofu allows.
	Computed bool
}

// Backend reads the backend block, the initialised backend and -backend-config.
func (c Command) Backend() (Backend, error) {
	var b Backend
	err := errors.Join(b.readBlocks(c.Dir), b.readInitialised(c), b.readArguments(c))
	if err != nil {
		return Backend{}, err
	}
	// Terraform refuses to run with an initialised backend that the block no longer matches, so that one is known.
	known := func(key string) bool {
		return slices.ContainsFunc(b.Settings, func(s Setting) bool { return s.Key == key && !s.Computed })
	}
	b.Settings = slices.DeleteFunc(slices.Clone(b.Settings), func(s Setting) bool { return s.Computed && known(s.Key) })
	return b, nil
}

func (b *Backend) readBlocks(dir string) error {
	blocks, err := backendBlocks(dir)
	for _, block := range blocks {
		b.Types = append(b.Types, block.Labels[0])
		if block.Labels[0] == "http" {
			b.readAttributes(block.Body)
		}
	}
	return err
}

func backendBlocks(dir string) (blocks hcl.Blocks, err error) {
	bodies, err := readFolder(dir, "backend")
	for _, body := range bodies {
		for _, terraform := range blocksIn(body, "terraform") {
			blocks = append(blocks, blocksIn(terraform.Body, "backend", "type")...)
		}
	}
	return blocks, err
}

func (b *Backend) readAttributes(body hcl.Body) {
	for _, key := range keys {
		content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: key}}})
		attribute := content.Attributes[key]
		if attribute == nil {
			continue
		}
		source := fmt.Sprintf("%s at %s:%d", key, attribute.Range.Filename, attribute.Range.Start.Line)
		setting := Setting{Key: key, Source: source}
		value, diagnostics := attribute.Expr.Value(&hcl.EvalContext{})
		switch {
		case diagnostics.HasErrors() || (!value.IsNull() && value.Type() != cty.String):
			setting.Computed = true
		case !value.IsNull():
			setting.Value = value.AsString()
		}
		b.add(setting)
	}
}

func (b *Backend) add(s Setting) {
	if s.Computed || (s.Value != "" && slices.Contains(keys, s.Key)) {
		b.Settings = append(b.Settings, s)
	}
}

func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func (b *Backend) readInitialised(c Command) error {
	if c.IsInit() && c.hasFlag("reconfigure") {
		return nil
	}
	state, err := c.initialised()
	if state.Type != "" {
		b.Types = append(b.Types, state.Type)
	}
	for _, key := range keys {
		b.add(Setting{Key: key, Value: state.HTTPSetting(key), Source: key + " as initialised in " + state.Source})
	}
	return err
}

func (b *Backend) readArguments(c Command) (err error) {
	if !c.IsInit() || !slices.Contains(b.Types, "http") {
		return nil
	}
	for _, f := range c.flags {
		if f.name != "backend-config" {
			continue
		}
		key, value, isPair := strings.Cut(f.value, "=")
		if isPair {
			b.add(Setting{Key: strings.TrimSpace(key), Value: value, Source: "-backend-config=" + key})
		} else if key != "" {
			err = errors.Join(err, b.readConfigFile(inDir(c.Dir, key)))
		}
	}
	return err
}

func (b *Backend) readConfigFile(path string) error {
	body, err := parseFile(path)
	if err == nil {
		b.readAttributes(body)
	}
	return err
}
