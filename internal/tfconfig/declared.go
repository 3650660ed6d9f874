package tfconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// DeclaredState returns the state that the folder would have after init: that of its backend block, with the
// command's -backend-config. Its Type is empty if there is no such block.
func (c Command) DeclaredState() (State, error) {
	blocks, err := backendBlocks(c.Dir)
	if err == nil && len(blocks) == 0 && usesCloud(c.Dir) {
		return State{Type: "cloud"}, nil
	}
	if err != nil || len(blocks) == 0 {
		return State{}, err
	}
	if len(blocks) > 1 {
		return State{}, errors.New("the folder has several backend blocks, which only init can merge")
	}
	s := State{Type: blocks[0].Labels[0], Source: blocks[0].DefRange.Filename}
	s.Workspace, err = c.Workspace()
	settings := settingsByName{}
	err = errors.Join(err, settings.read(blocks[0].Body))
	for _, f := range c.flags {
		if f.name == "backend-config" && f.value != "" {
			err = errors.Join(err, settings.readArgument(c.Dir, f.value))
		}
	}
	if err != nil {
		return s, err
	}
	s.Config, err = json.Marshal(settings)
	return s, err
}

// settingsByName holds a backend's settings as JSON. Only the backend's driver knows which there are.
type settingsByName map[string]json.RawMessage

func (s settingsByName) read(body hcl.Body) error {
	attributes, diagnostics := body.JustAttributes()
	if diagnostics.HasErrors() {
		return fmt.Errorf("the nested block at %s is known only after init", diagnostics[0].Subject)
	}
	for name, attribute := range attributes {
		value, diagnostics := attribute.Expr.Value(nil)
		if diagnostics.HasErrors() {
			return fmt.Errorf("%s at %s is an expression, which is known only after init", name, attribute.Range)
		}
		encoded, err := ctyjson.SimpleJSONValue{Value: value}.MarshalJSON()
		if err != nil {
			return err
		}
		s[name] = encoded
	}
	return nil
}

func (s settingsByName) readArgument(dir, argument string) error {
	name, value, isPair := strings.Cut(argument, "=")
	if isPair {
		if value != "true" && value != "false" {
			value = strconv.Quote(value)
		}
		s[strings.TrimSpace(name)] = json.RawMessage(value)
		return nil
	}
	body, err := parseFile(inDir(dir, argument))
	if err != nil {
		return err
	}
	return s.read(body)
}

func parseFile(path string) (hcl.Body, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, source)
}

// IsRootModule reports whether a folder declares what only a root module does: a backend, or a provider's settings.
// One that does not parse counts too, so that its fault is seen.
func IsRootModule(dir string) bool {
	bodies, err := readFolder(dir, "")
	for _, body := range bodies {
		if len(blocksIn(body, "provider", "name")) > 0 {
			return true
		}
	}
	backends, _ := backendBlocks(dir)
	return err != nil || len(backends) > 0 || usesCloud(dir)
}

func usesCloud(dir string) bool {
	bodies, _ := readFolder(dir, "cloud") // the caller has met the same error
	for _, body := range bodies {
		for _, terraform := range blocksIn(body, "terraform") {
			if len(blocksIn(terraform.Body, "cloud")) > 0 {
				return true
			}
		}
	}
	return false
}
