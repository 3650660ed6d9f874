package tfconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"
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

// Backend is what a command's folder and arguments say of its backend. All of it beats TF_HTTP_* variables.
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
	if err := errors.Join(b.readBlocks(c.Dir), b.readInitialised(c), b.readArguments(c)); err != nil {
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
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // Terraform will say so
	}
	for _, file := range files {
		name := strings.TrimSuffix(file.Name(), ".json")
		if extension := filepath.Ext(name); (extension == ".tf" || extension == ".tofu") && !file.IsDir() && name[0] != '.' {
			err = errors.Join(err, b.readBlocksOf(filepath.Join(dir, file.Name())))
		}
	}
	return err
}

func (b *Backend) readBlocksOf(path string) error {
	source, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(source, []byte("backend")) {
		return err
	}
	body, err := parse(path, source)
	if err != nil {
		return err
	}
	for _, terraform := range blocksIn(body, hcl.BlockHeaderSchema{Type: "terraform"}) {
		for _, backend := range blocksIn(terraform.Body, hcl.BlockHeaderSchema{Type: "backend", LabelNames: []string{"type"}}) {
			if b.Types = append(b.Types, backend.Labels[0]); backend.Labels[0] == "http" {
				b.readAttributes(backend.Body)
			}
		}
	}
	return nil
}

func parse(path string, source []byte) (hcl.Body, error) {
	read := hclparse.NewParser().ParseHCL
	if strings.HasSuffix(path, ".json") {
		read = hclparse.NewParser().ParseJSON
	}
	file, diagnostics := read(source, path)
	if diagnostics.HasErrors() {
		// The detail may quote the file, which may hold a password.
		return nil, fmt.Errorf("%s: %s", diagnostics[0].Subject, diagnostics[0].Summary)
	}
	return file.Body, nil
}

// blocksIn leaves it to Terraform to refuse malformed blocks.
func blocksIn(body hcl.Body, header hcl.BlockHeaderSchema) hcl.Blocks {
	content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{header}})
	return content.Blocks
}

func (b *Backend) readAttributes(body hcl.Body) {
	for _, key := range keys {
		content, _, _ := body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: key}}})
		attribute := content.Attributes[key]
		if attribute == nil {
			continue
		}
		setting := Setting{Key: key, Source: fmt.Sprintf("%s at %s:%d", key, attribute.Range.Filename, attribute.Range.Start.Line)}
		switch value, diagnostics := attribute.Expr.Value(&hcl.EvalContext{}); {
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
		if key, value, isPair := strings.Cut(f.value, "="); isPair {
			b.add(Setting{Key: strings.TrimSpace(key), Value: value, Source: "-backend-config=" + key})
		} else if key != "" {
			err = errors.Join(err, b.readConfigFile(inDir(c.Dir, key)))
		}
	}
	return err
}

func (b *Backend) readConfigFile(path string) error {
	source, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	body, err := parse(path, source)
	if err == nil {
		b.readAttributes(body)
	}
	return err
}
