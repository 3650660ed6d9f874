// Package settings reads a backend's settings and their variables as Terraform and OpenTofu do.
package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lockd/lockd/internal/driver"
)

// Block is a backend's settings. It remembers which were asked for, so that [Block.Err] can name one that lockd does
// not know. No error quotes a value, which may be a secret.
type Block struct {
	values map[string]json.RawMessage
	asked  map[string]bool
	// emptyIsSet holds for OpenTofu, where "" in the block hides a variable. Terraform falls back on the variable.
	emptyIsSet bool
	err        error
}

// Read parses a request's settings. A request with no Config gives an empty block.
func Read(r driver.Request) *Block {
	b := &Block{asked: map[string]bool{}, emptyIsSet: r.OpenTofu}
	if len(r.Config) == 0 {
		return b
	}
	err := json.Unmarshal(r.Config, &b.values)
	if err != nil {
		b.err = errors.New("the backend's settings are not a JSON object")
	}
	return b
}

// decode leaves into as it is if the setting is null or missing.
func decode[T any](b *Block, key string, into *T) {
	b.asked[key] = true
	raw := b.values[key]
	if raw == nil {
		return
	}
	err := json.Unmarshal(raw, into)
	if err != nil {
		b.fail(fmt.Errorf("the setting %s has a form that lockd does not know", key))
	}
}

func (b *Block) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// String returns the setting, or else the first of the variables that is not empty.
func (b *Block) String(key string, variables ...string) string {
	var value *string
	decode(b, key, &value)
	if value != nil && (*value != "" || b.emptyIsSet) {
		return *value
	}
	for _, variable := range variables {
		fromEnvironment := os.Getenv(variable)
		if fromEnvironment != "" {
			return fromEnvironment
		}
	}
	return ""
}

// Required is [Block.String] for a setting that must not be empty.
func (b *Block) Required(key string) string {
	value := b.String(key)
	if value == "" {
		b.fail(fmt.Errorf("the setting %s is empty", key))
	}
	return value
}

// Bool returns the setting, or else the variable, or else fallback.
func (b *Block) Bool(key, variable string, fallback bool) bool {
	var value *bool
	decode(b, key, &value)
	if value != nil {
		return *value
	}
	word := os.Getenv(variable)
	if word == "" {
		return fallback
	}
	parsed, err := strconv.ParseBool(word)
	if err != nil {
		b.fail(fmt.Errorf("%s is neither true nor false", variable))
	}
	return parsed
}

// List returns a list of strings, which is nil if it is unset.
func (b *Block) List(key string) []string {
	var list []string
	decode(b, key, &list)
	return list
}

// Map returns a map of strings.
func (b *Block) Map(key string) map[string]string {
	var values map[string]string
	decode(b, key, &values)
	return values
}

// Ignore accepts settings that have no bearing on the lock.
func (b *Block) Ignore(keys ...string) {
	for _, key := range keys {
		b.asked[key] = true
	}
}

// Err returns the first fault of what was read, or else names a setting that is set and was never asked for.
func (b *Block) Err() error {
	if b.err != nil {
		return b.err
	}
	for _, key := range slices.Sorted(maps.Keys(b.values)) {
		unset := slices.Contains([]string{"null", `""`, "[]", "{}"}, string(b.values[key]))
		if !unset && !b.asked[key] {
			return fmt.Errorf("lockd cannot honour the setting %s", key)
		}
	}
	return nil
}

// InDir returns where a path leads for a tool that runs in dir. An empty path stays empty.
func InDir(dir, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// Expand is [InDir] for a path that may start with "~".
func Expand(dir, path string) string {
	home, err := os.UserHomeDir()
	if err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	}
	return InDir(dir, path)
}
