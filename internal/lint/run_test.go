package lint

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	badWorkflow = jobOf20Minutes + "  - run: terraform apply\n"
	manifest    = "apiVersion: v1\nkind: ConfigMap\n"
)

// inFolder moves the test into a new folder with these files.
func inFolder(t testing.TB, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range files {
		err := os.MkdirAll(filepath.Dir(name), 0o700)
		if err != nil {
			t.Fatal(err)
		}
		err = os.WriteFile(name, []byte(content), 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestFolder(t *testing.T) {
	inFolder(t, map[string]string{
		".github/workflows/a.YML": badWorkflow,
		"alerts.yaml": manifest +
			"data: {a: '{{ .Values.x }}'}\nspec: {b: '{{ $labels.pod }}', c: {}}\n",
		"broken.yaml":                 manifest + "data: [\n",
		"chart/Chart.yaml":            "apiVersion: v2\nname: c\n",
		"chart/templates/a.yaml":      "{{ include \"all\" . }}\n",
		"loose/bare.yaml":             manifest + "metadata:\n  name: {{ name }}\n",
		"loose/quoted.yaml":           manifest + "metadata:\n  name: '{{ .Release.Name }}'\n",
		"compose.yaml":                "services: {a: {command: terraform apply}}\n",
		"custodian.yaml":              "policies: [{name: a, timeout: 5}]\n",
		".github/workflows/old/a.yml": badWorkflow,
		"notes.txt":                   badWorkflow,
		"other.yaml":                  "a: [\n",
		"package.json":                `{"script:": 1`,
		"node_modules/x/ci.yml":       badWorkflow,
		".circleci/config.yml":        "jobs: {a: {steps: [run: lockd run a -- x]}}\n",
	})
	report, err := Run([]string{".", ".github"}, nil, anyLine)
	if err != nil || summary(report.Findings) != "6 hard-timeout-only" || report.checked != 2 {
		t.Errorf("got %q in %d files, %v", summary(report.Findings), report.checked, err)
	}
	want := []Skipped{
		{"broken.yaml", "line 3: not valid YAML"},
		{"chart/templates/a.yaml", "`helm template chart | lockd lint -`"},
		{"loose/bare.yaml", "line 4: this is an unrendered template"},
		{"loose/quoted.yaml", "line 4: this is an unrendered template"},
	}
	if len(report.Skipped) != len(want) {
		t.Fatalf("skipped %v, want %v", report.Skipped, want)
	}
	for i, got := range report.Skipped {
		if got.File != want[i].File || !strings.Contains(got.Reason, want[i].Reason) {
			t.Errorf("skipped %v, want %v", got, want[i])
		}
	}
}

func TestNamedFileThatCannotBeRead(t *testing.T) {
	aliases, extends := "a0: &a0 [x]\n", ".a0: {script: x}\n"
	for i := range 10 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 9))
		extends += fmt.Sprintf(".a%d: {extends: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf(".a%d, ", i), 9))
	}
	for content, want := range map[string]string{
		"on: push\njobs:\n\ta: 1\n":     "f.yml:3: not valid YAML",
		manifest + "---\na: b\n c: d\n": "f.yml:5: not valid YAML",
		manifest + "{{- if .Values.a }}\n": "the {{ on line 3 suggests an unrendered template: " +
			"for a Helm chart, run `helm template CHART",
		"policies:\n- match: a\n  ttl: 5\n":        `f.yml:3: ttl: duration "5" has no unit`,
		"access:\n- {name: a, token_sha256: x}\n":  "f.yml:2: token_sha256",
		"a: {extends: a, script: x}\n":             "f.yml:1: extends or !reference loops",
		"a: {script: [!reference [a, script]]}\n":  "f.yml:1: extends or !reference loops",
		extends + "job: {extends: .a10}\n":         "expand to more than the limit of 16 MiB",
		aliases:                                    "f.yml:8: aliases expand",
		strings.Repeat("#", maxFileMiB<<20) + "\n": "f.yml: the file is larger than the limit of 16 MiB",
		"\x00\x01\x02":                             "f.yml:1: not valid YAML",
	} {
		inFolder(t, map[string]string{"f.yml": content, "good.yml": badWorkflow})
		report, err := Run([]string{".", "f.yml"}, nil, anyLine)
		if err == nil || !strings.Contains(err.Error(), want) || len(report.Skipped) != 1 || len(report.Findings) != 1 {
			t.Errorf("%.40q: got %v, want %q; report %v", content, err, want, report)
		}
	}
}

func TestTextOutput(t *testing.T) {
	report, err := Run([]string{"-"}, strings.NewReader("on: push\njobs:\n a:\n  steps:\n  - run: "+
		"terraform plan -lock-timeout=6h # \u202e\n"), anyLine)
	if err != nil {
		t.Fatal(err)
	}
	const want = "<stdin>:5: error: -lock-timeout (6h) is not below the job's timeout-minutes (6h by default) " +
		`[timeout-not-nested]
     5 | - run: terraform plan -lock-timeout=6h # \u202e
  limits: the job's timeout-minutes: 6h (default)
            -lock-timeout: 6h (line 5)
  why:    The outer limit starts counting first, so it also fires first. The inner one, which would
          have ended the run cleanly and said why, never gets its turn.
  fix:    Set -lock-timeout to 3h.
  replace line 5 with:
  - run: terraform plan -lock-timeout=3h # \u202e

1 file checked: 1 error, 0 warnings, 0 notes. ` + "`lockd explain RULE` says more.\n"
	var got bytes.Buffer
	err = writeText(&got, report)
	if err != nil || got.String() != want {
		t.Errorf("got %v\n%s\nwant\n%s", err, &got, want)
	}
}

// FuzzLint checks that no file makes the linter panic, or point outside the file.
func FuzzLint(f *testing.F) {
	for _, r := range rules {
		f.Add(r.bad)
	}
	f.Add(jobOf20Minutes + "  - run: >\n     sh -c \"timeout -k 1 1h lockd run a --grace 1h -- tofu apply\" | x\n")
	f.Add(".t: &t {script: [tofu apply], timeout: 1h}\na: {<<: *t, extends: .t, after_script: !reference " +
		"[.t, script]}\n")
	f.Add("on: [push, pull_request]\njobs:\n a:\n  if: ${{ !a.b[0] || format('{0}', matrix.c) }}\n  " +
		"timeout-minutes: 9\n" +
		"  strategy: {matrix: {c: [a, b]}}\n  steps:\n  - run: |\n     f() { shift 2; cd ${1:-$(dirname " +
		"$0)}; timeout 1 tofu \"$@\"; }\n" +
		"     case $x in a*) f ${{ matrix.c }} apply;; esac\n     sh <<E\n     eval \"$(lockd shim d)\"; " +
		"make\n     E\n")
	f.Fuzz(func(t *testing.T, content string) {
		report, _ := Run([]string{"-"}, strings.NewReader(content), anyLine)
		for _, finding := range report.Findings {
			if finding.Line < 1 || finding.Line > len(content) || finding.Fix == "" {
				t.Errorf("got %+v", finding)
			}
		}
	})
}

// BenchmarkFolder lints files of about 4 KB: half of them workflows, half manifests, each with a finding.
func BenchmarkFolder(b *testing.B) {
	const step = "  - name: Plan\n    env: {TF_VAR_region: eu-west-1}\n    run: |\n      terraform init " +
		"-input=false\n" +
		"      terraform plan -out=plan -var \"sha=${{ github.sha }}\" | tee plan.log\n"
	const variable = "   - name: SOME_SETTING\n     value: some-value\n"
	kinds := []string{
		"defaults: {run: {working-directory: live/s3}}\n" + badWorkflow + strings.Repeat(step, 24),
		podHead + "   image: x\n   args: [--webhook-cert-dir=x]\n   livenessProbe: {tcpSocket: {port: 1}}\n   env:\n" +
			strings.Repeat(variable, 84),
	}
	for _, n := range []int{1000, 4000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			files := maps.Clone(stacks)
			for i := range n {
				files[fmt.Sprintf("%d/%d.yaml", i/100, i)] = kinds[i%2]
			}
			inFolder(b, files)
			for b.Loop() {
				report, err := Run([]string{"."}, nil, anyLine)
				if err != nil || len(report.Findings) != n || writeText(io.Discard, report) != nil {
					b.Fatalf("got %d findings, %v", len(report.Findings), err)
				}
			}
		})
	}
}

// FuzzCalledFiles does the same for the files that a pipeline leads to.
func FuzzCalledFiles(f *testing.F) {
	f.Add("A := $(B) x\ndefine c\n\ttofu $(1)\nendef\nall %.x: b ; $(call c,apply) \\\n" +
		"\t-lock-timeout=9\n\t@$(eval A=1)\n")
	f.Add("#!/bin/sh\nshift 1; for a; do [ -z $a ] || timeout 1 tofu apply -lock=false; done; . ./a.sh\n")
	f.Add(backendBlock("s3", "bucket = \"b\"\nkey = \"k\""))
	f.Fuzz(func(t *testing.T, content string) {
		inFolder(t, map[string]string{
			workflowFile: steps("- run: make; ./a.sh b; tofu apply"),
			"Makefile":   content, "a.sh": content, "main.tf": content,
		})
		report, err := Run([]string{workflowFile}, nil, anyLine)
		if err != nil || slices.ContainsFunc(report.Findings,
			func(f Finding) bool { return f.Line < 1 || f.Fix == "" }) {
			t.Errorf("got %+v, %v", report, err)
		}
	})
}
