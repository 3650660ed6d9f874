package client

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// A program that uses the client must not have to build the libraries of the stores and the clouds.
func TestClientNeedsOnlyTheDocumentedModules(t *testing.T) {
	const otherModule = "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}"
	output, err := exec.Command("go", "list", "-deps", "-f", otherModule, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	got := slices.Compact(slices.Sorted(strings.FieldsSeq(string(output))))
	want := []string{"github.com/hashicorp/golang-lru/v2", "github.com/oklog/ulid/v2"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
