package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

const lintWorkflow = "on: push\njobs:\n  a:\n    timeout-minutes: 20\n    steps:\n      - run: terraform apply\n"

func lintExecute(stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errOut strings.Builder
	root := rootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&errOut)
	return execute(root), out.String(), errOut.String()
}

func TestLintAndExplain(t *testing.T) {
	t.Chdir(t.TempDir())
	err := os.WriteFile("ci.yml", []byte(lintWorkflow), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	const onlyANote = "apiVersion: v1\nkind: Pod\n# lockd:ignore\n"
	for _, c := range []struct {
		args, stdin    string
		code           int
		stdout, stderr string
	}{
		{"lint", "", 1, "ci.yml:6: warning:", ""},
		{"lint -", onlyANote, 0, "<stdin>:3: note:", ""},
		{"lint -", "a: b\n", 0, "skipped: not a GitHub workflow", ""},
		{"lint - --json", "on: push\njobs: {}\n", 0, "{\n  \"findings\": [],\n  \"skipped\": []\n}\n", ""},
		{"lint --format sarif", "", 1, `"version": "2.1.0"`, ""},
		{"lint -", "a: b\n c: d\n", 2, "skipped", "lockd: <stdin>:2: not valid YAML"},
		{"lint -", "", 2, "skipped", "the input is empty"},
		{"lint missing.yml ci.yml", "", 2, "ci.yml:6:", "missing.yml: no such file"},
		{"lint --format xml", "", 2, "", "use text, json or sarif"},
		{"lint --fix -", "", 2, "", "cannot read standard input"},
		{"lint --fix", "", 0, "ci.yml:6: fixed:", ""},
		{"lint", "", 0, "0 warnings", ""},
		{"explain", "", 0, "webhook-timeout-equals-caller  warning", ""},
		{"explain --json", "", 0, `"rule": "grace-too-short"`, ""},
		{"explain Grace-Too-Short", "", 0, "When to ignore it:", ""},
		{"explain probe-too-tight --json", "", 0, `"when_to_ignore"`, ""},
		{"explain probe-tight", "", 1, "", "the nearest is probe-too-tight"},
	} {
		code, stdout, stderr := lintExecute(c.stdin, strings.Fields(c.args)...)
		if code != c.code || !strings.Contains(stdout, c.stdout) || !strings.Contains(stderr, c.stderr) ||
			c.stderr == "" && stderr != "" {
			t.Errorf("%s: got exit %d, want %d\nstdout: %s\nstderr: %s", c.args, code, c.code, stdout, stderr)
		}
	}
}

func TestLintJSONHasTheFieldsOfTheContract(t *testing.T) {
	_, stdout, _ := lintExecute(lintWorkflow, "lint", "--format", "json", "-")
	var report struct {
		Findings []struct {
			Rule, Severity, File, Message, Why, Fix string
			Line                                    int
		}
	}
	err := json.Unmarshal([]byte(stdout), &report)
	if err != nil || len(report.Findings) != 1 {
		t.Fatalf("%v\n%s", err, stdout)
	}
	f := report.Findings[0]
	if f.Rule != "hard-timeout-only" || f.Severity != "warning" || f.File != "<stdin>" || f.Line != 6 ||
		!strings.Contains(f.Message, "20m") || !strings.Contains(f.Why, "lock") ||
		!strings.HasSuffix(f.Fix, "/setup@main\n        with:\n          timeout: 18m") {
		t.Errorf("got %+v", f)
	}
}

func TestLintReadsALineWithLockdsOwnFlags(t *testing.T) {
	for line, want := range map[string]string{
		"lockd run --timeout 90 -- tofu plan":           "--timeout 90s -- tofu plan",
		"LOCKD_TTL=90 exec lockd run -- tofu plan":      "LOCKD_TTL=90s exec",
		"lockd run prod/a --shared tofu plan":           "prod/a --shared -- tofu plan",
		"lockd run $NAME tofu plan":                     "put the command after --",
		"lockd run a b -- tofu plan":                    "give one NAME",
		"lockd run --timout 5m -- tofu plan":            "unknown flag: --timout",
		"lockd run a/../b -- tofu plan":                 "does not start",
		"lockd run --deadline tomorrow -- tofu plan":    "does not start",
		"lockd run a --no-daemon -- tofu plan":          "rules out",
		`eval "$(lockd shim)"`:                          "give one DIR",
		`eval "$(lockd shim dir --timeout 30)"`:         "--timeout 30s",
		"exec lockd run --no-daemon --strict -- make":   "",
		"exec lockd run --timeout 1d --shared=yes -- x": "",
		"exec lockd run a/$ENV --wait $W $MORE -- x":    "",
		`exec lockd run "$@"`:                           "",
		"exec lockd run --help":                         "",
		`eval "$(lockd shim "$(mktemp -d)" --all)"`:     "",
	} {
		code, stdout, _ := lintExecute("a:\n timeout: 2 days\n script: |\n  "+line+"\n", "lint", "-")
		isRefused := code == 1 && strings.Contains(stdout, "[command-cannot-start]")
		if isRefused != (want != "") || !strings.Contains(stdout, want) || want == "" && code != 0 {
			t.Errorf("%s: got exit %d, want %q in\n%s", line, code, want, stdout)
		}
	}
}
