package lint

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// anyLine stands in for lockd's own parser, which cmd/lockd hands over and tests. It refuses nothing.
func anyLine(args []string, _ func(string) string) (operands []string, err error) {
	for i := 1; i < len(args) && args[i] != "--"; i++ {
		arg := args[i]
		switch {
		case !strings.HasPrefix(arg, "-"):
			operands = append(operands, arg)
		case !strings.Contains(arg, "="):
			i++
		}
	}
	return operands, nil
}

func lintText(t testing.TB, content string) ([]Finding, []Skipped) {
	t.Helper()
	report, err := Run([]string{stdinPath}, strings.NewReader(content), anyLine)
	if err != nil || report.checked != 1 {
		t.Fatalf("%v %v\n%s", err, report.Skipped, content)
	}
	return report.Findings, report.Skipped
}

// summary writes findings as "line rule", with the severity where it is not the rule's own.
func summary(findings []Finding) string {
	var parts []string
	for _, f := range findings {
		part := fmt.Sprint(f.Line, " ", f.Rule)
		rule, _ := findRule(f.Rule)
		if rule.severity != f.Severity {
			part += " " + string(f.Severity)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func paste(content string, patch []Replacement) string {
	lines := strings.Split(content, "\n")
	for _, r := range patch {
		lines[r.Line-1] = r.Text
	}
	return strings.Join(lines, "\n")
}

// expect checks a file's findings, also as Windows saves it, and that each patch removes its finding and adds none.
func expect(t *testing.T, content, want string) []Finding {
	t.Helper()
	findings, skipped := lintText(t, content)
	got := summary(findings)
	if got != want || len(skipped) > 0 {
		t.Errorf("got %q, want %q; skipped %v\n%s", got, want, skipped, content)
	}
	windows, _ := lintText(t, "\ufeff"+strings.ReplaceAll(content, "\n",
		"\r\n"))
	if fmt.Sprint(windows) != fmt.Sprint(findings) {
		t.Errorf("with a BOM and CRLF: got %v, want %v", windows, findings)
	}
	for _, f := range findings {
		if f.Patch == nil {
			continue
		}
		mended := paste(content, f.Patch)
		after, skipped := lintText(t, mended)
		if len(after) >= len(findings) || len(skipped) > 0 || countRule(after, f.Rule) >= countRule(findings, f.Rule) {
			t.Errorf("the fix of %s on line %d leaves %q %v:\n%s", f.Rule, f.Line, summary(after), skipped, mended)
		}
	}
	return findings
}

func countRule(findings []Finding, rule string) int {
	return len(slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Rule != rule }))
}

// example is a file, or the part of one that varies; its findings; and some text that the first fix must hold.
type example struct{ content, want, fix string }

func expectAll(t *testing.T, head string, examples []example) {
	t.Helper()
	for _, e := range examples {
		findings := expect(t, head+e.content+"\n", e.want)
		if len(findings) > 0 && !strings.Contains(findings[0].Fix+"\n", e.fix) {
			t.Errorf("%s\ngot the fix %q, want %q in it", e.content, findings[0].Fix, e.fix)
		}
	}
}

func TestIgnoreComments(t *testing.T) {
	const ignore = "# lockd:ignore hard-timeout-only it is a sandbox"
	expectSteps(t, []example{
		{"- run: terraform apply " + ignore, "", ""},
		{ignore + "\n\n# more\n- name: x\n  run: terraform apply", "", ""},
		{"- name: x\n  " + ignore + "\n  run: >\n   terraform\n   apply", "", ""},
		{"- run: |\n   " + ignore + "\n   terraform apply\n   terraform destroy", "9 hard-timeout-only", ""},
		{"- run: terraform apply " + ignore + "\n- run: terraform destroy", "7 hard-timeout-only", ""},
		{"- run: terraform apply -lock-timeout=1h " + ignore, "6 timeout-not-nested", ""},
		{"- run: terraform apply # lockd:ignore hard-timeout-only", "6 hard-timeout-only, 6 ignore-invalid", ""},
		{"- run: terraform plan # lockd:ignore hard-timeout why", "6 ignore-invalid", "RULE reason"},
		{"- run: echo lockd:ignore", "", ""},
	})
}

func TestConfiguration(t *testing.T) {
	expectAll(t, "policies:\n- match: prod/**\n", []example{
		{"  soft_timeout: 15m\n  timeout: 20m", "", ""},
		{"  soft_timeout: 20m\n  timeout: 20m", "3 timeout-not-nested", "\n  soft_timeout: 15m\n"},
		{"  soft_timeout: 1h\n- match: '**/db'\n  timeout: 40m\n- match: prod/a\n  timeout: 8m",
			"3 timeout-not-nested", "\n  soft_timeout: 6m\n"},
		{"  soft_timeout: 1h\n- match: dev/**\n  timeout: 40m", "", ""},
	})
}
