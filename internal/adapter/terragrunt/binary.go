package terragrunt

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

const (
	binarySetting = "terraform_binary"
	unitFile      = "terragrunt.hcl"
)

// configuredProgram is for a run in which nobody has set the path. [PathVariable] beats terraform_binary, and must not
// switch a unit between Terraform and OpenTofu; but only Terragrunt can evaluate its configuration. So that setting
// is followed where it is plain to see that all units have the same, and refused otherwise.
func configuredProgram(ctx context.Context, dir string) (string, error) {
	var program string
	var setters, units []string
	for _, path := range configFiles(dir) {
		value, isSet, err := binaryIn(path)
		switch {
		case err != nil:
			return "", unclear(err.Error())
		case isSet && program != "" && value != program:
			return "", unclear(fmt.Sprintf("%s is %q in %s but %q in %s", binarySetting, program, setters[0], value, path))
		case isSet:
			program, setters = value, append(setters, path)
		case filepath.Base(path) == unitFile && strings.HasPrefix(path, dir):
			units = append(units, path)
		}
	}
	i := slices.IndexFunc(units, func(unit string) bool { return !includesAny(unit, setters) })
	if program != "" && i < 0 {
		return program, nil
	}
	fallback := "terraform"
	if exec.CommandContext(ctx, "tofu", "-version").Run() == nil { // as Terragrunt chooses
		fallback = "tofu"
	}
	if program != "" && program != fallback {
		return "", unclear(fmt.Sprintf("%s is %q in %s, which %s does not seem to include", binarySetting, program, setters[0], units[i]))
	}
	return fallback, nil
}

func unclear(why string) error {
	return fmt.Errorf("lockd cannot tell which program Terragrunt would run: %s; set %s to that program", why, PathVariable)
}

// configFiles returns the .hcl files below dir, and those in the folders above it. Terragrunt reports what cannot be read.
func configFiles(dir string) (paths []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, _ error) error {
		switch hidden := path != "." && strings.HasPrefix(filepath.Base(path), "."); {
		case entry == nil:
		case hidden && entry.IsDir() && entry.Name() != ".terragrunt-stack":
			return fs.SkipDir
		case !hidden && !entry.IsDir() && filepath.Ext(path) == ".hcl":
			paths = append(paths, filepath.Join(dir, path))
		}
		return nil
	})
	for dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		names, _ := fs.Glob(os.DirFS(dir), "[^.]*.hcl")
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

func binaryIn(path string) (program string, isSet bool, err error) {
	source, _ := os.ReadFile(path) // see configFiles
	if !bytes.Contains(source, []byte(binarySetting)) {
		return "", false, nil
	}
	file, diagnostics := hclsyntax.ParseConfig(source, path, hcl.InitialPos)
	if diagnostics.HasErrors() {
		return "", false, fmt.Errorf("%s: %s", diagnostics[0].Subject, diagnostics[0].Summary)
	}
	attribute := file.Body.(*hclsyntax.Body).Attributes[binarySetting]
	if attribute == nil {
		return "", false, nil
	}
	value, diagnostics := attribute.Expr.Value(nil)
	if diagnostics.HasErrors() || value.IsNull() || value.Type() != cty.String {
		return "", false, fmt.Errorf("%s at %s:%d is an expression", binarySetting, path, attribute.SrcRange.Start.Line)
	}
	return value.AsString(), value.AsString() != "", nil
}

// includesAny reports whether one of a unit's include blocks names one of some files.
func includesAny(unit string, files []string) bool {
	source, _ := os.ReadFile(unit) // see configFiles
	parsed, _ := hclsyntax.ParseConfig(source, unit, hcl.InitialPos)
	return slices.ContainsFunc(parsed.Body.(*hclsyntax.Body).Blocks, func(block *hclsyntax.Block) bool {
		path := block.Body.Attributes["path"]
		if block.Type != "include" || path == nil {
			return false
		}
		expression := string(path.Expr.Range().SliceBytes(source))
		return slices.ContainsFunc(files, func(file string) bool {
			name := filepath.Base(file)
			return strings.Contains(expression, `"`+name+`"`) || strings.Contains(expression, "/"+name+`"`) ||
				(name == unitFile && strings.Contains(expression, "find_in_parent_folders()"))
		})
	})
}
