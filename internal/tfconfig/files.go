package tfconfig

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclparse"
)

// IsConfigFile reports whether Terraform or OpenTofu reads a file of this name as part of a module.
func IsConfigFile(name string) bool {
	extension := filepath.Ext(strings.TrimSuffix(name, ".json"))
	return (extension == ".tf" || extension == ".tofu") && name[0] != '.'
}

// readFolder parses the files of a module that hold word, in the order of their names.
func readFolder(dir, word string) (bodies []hcl.Body, failures error) {
	files, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // Terraform will say so
	}
	failures = err
	for _, file := range files {
		if file.IsDir() || !IsConfigFile(file.Name()) {
			continue
		}
		path := filepath.Join(dir, file.Name())
		source, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(source, []byte(word)) {
			failures = errors.Join(failures, err)
			continue
		}
		body, err := parse(path, source)
		if err == nil {
			bodies = append(bodies, body)
		}
		failures = errors.Join(failures, err)
	}
	return bodies, failures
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

// blocksIn returns the blocks of a kind that have those labels. It leaves it to Terraform to refuse malformed ones.
func blocksIn(body hcl.Body, kind string, labels ...string) hcl.Blocks {
	header := hcl.BlockHeaderSchema{Type: kind, LabelNames: labels}
	content, _, _ := body.PartialContent(&hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{header}})
	return content.Blocks
}
