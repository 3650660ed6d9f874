package lint

import (
	"flag"
	"os"
	"testing"
)

var update = flag.Bool("update", false, "write docs/reference/lint-rules.md again")

func TestExamples(t *testing.T) {
	for _, r := range rules {
		findings, _ := lintText(t, r.bad)
		if len(findings) != 1 || findings[0].Rule != r.name || findings[0].Severity != r.severity {
			t.Errorf("the bad example of %s gives %q", r.name, summary(findings))
		} else if findings[0].Patch != nil {
			expect(t, paste(r.bad, findings[0].Patch), "")
		}
		expect(t, r.good, "")
	}
}

func TestRulesPageIsCurrent(t *testing.T) {
	const path = "../../docs/reference/lint-rules.md"
	want := "# Lint rules\n\n<!-- Made from internal/lint/rules.go by `go test ./internal/lint -update`. -->\n\n" +
		"`lockd explain RULE` prints the same text. For how to run the linter, " +
		"see [the guide](../guides/lint.md).\n\n" +
		"| rule | severity | finds |\n|---|---|---|\n"
	for _, r := range rules {
		want += "| [`" + r.name + "`](#" + r.name + ") | " + string(r.severity) + " | " + r.finds + " |\n"
	}
	for _, r := range rules {
		want += "\n" + r.markdown()
	}
	if *update {
		err := os.WriteFile(path, []byte(want), 0o644)
		if err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil || string(got) != want {
		t.Errorf("%s is out of date (%v); run `go test ./internal/lint -update`", path, err)
	}
}
