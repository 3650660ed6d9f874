package lint

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif" // for the schema in its source
	"github.com/xeipuuv/gojsonschema"
)

// oasisSchema returns the schema that go-sarif ships. Its own Validate sees only what survives decoding.
func oasisSchema(t *testing.T) *gojsonschema.Schema {
	t.Helper()
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}",
		"github.com/owenrumney/go-sarif/v3/pkg/report/v210/sarif").Output()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "schema.go"))
	if err != nil {
		t.Fatal(err)
	}
	constant := source[bytes.IndexByte(source, '`')+1 : bytes.LastIndexByte(source, '`')]
	schema, err := gojsonschema.NewSchema(gojsonschema.NewBytesLoader(constant))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestSARIFValidates(t *testing.T) {
	schema := oasisSchema(t)
	files := map[string]string{"empty/notes.txt": "", "a b#é.yml": badWorkflow, "broken.yml": manifest + "["}
	for _, r := range rules {
		files[r.name+".yml"] = r.bad
	}
	inFolder(t, files)
	for path, want := range map[string][]string{
		"empty":      {`"results": []`, `"executionSuccessful": true`},
		"broken.yml": {`"executionSuccessful": false`, "skipped: line 3"},
		".": {`"uri": "a%20b%23%C3%A9.yml"`, `"startLine": 6`, `"ruleId": "grace-too-short"`,
			`"insertedContent"`},
	} {
		report, _ := Run([]string{path}, nil, anyLine)
		var out strings.Builder
		err := writeJSON(&out, newSARIF(report))
		if err != nil {
			t.Fatal(err)
		}
		result, err := schema.Validate(gojsonschema.NewStringLoader(out.String()))
		if err != nil || !result.Valid() {
			t.Errorf("%s: %v, %v", path, err, result)
		}
		for _, part := range want {
			if !strings.Contains(out.String(), part) {
				t.Errorf("%s: no %s", path, part)
			}
		}
		misspelt := strings.Replace(out.String(), `"shortDescription"`, `"summary"`, 1)
		result, err = schema.Validate(gojsonschema.NewStringLoader(misspelt))
		if err != nil || result.Valid() {
			t.Errorf("%s: the schema accepts an unknown field (%v)", path, err)
		}
	}
}
