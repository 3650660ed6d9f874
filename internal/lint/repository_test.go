package lint

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

const workflowFile = ".github/workflows/a.yml"

func backendBlock(kind, settings string) string {
	return fmt.Sprintf("terraform {\n  backend %q {\n%s\n  }\n}\n", kind, settings)
}

// stacks has a root module for each kind of state.
var stacks = map[string]string{
	".git/HEAD":              "",
	"live/s3/main.tf":        backendBlock("s3", "bucket = \"b\"\nkey = \"k\"\nuse_lockfile = true"),
	"live/gcs/main.tf":       backendBlock("gcs", ""),
	"live/modules/main.tf":   "",
	"pg/main.tf.json":        `{"terraform": {"backend": {"pg": {}}}}`,
	"cloud/main.tf":          "terraform {\n  cloud {}\n}\n",
	"scratch/main.tf":        "# backend \"s3\" {}\n",
	"units/root.hcl":         "remote_state {\n  backend = \"azurerm\"\n}\n",
	"units/a/terragrunt.hcl": "",
	"app/Pulumi.yaml":        "backend: {url: s3://b}\n",
}

// lintTree lints some paths of a repository with the stacks and more files, and describes each finding in a line.
func lintTree(t *testing.T, files map[string]string, paths ...string) (lines string, findings []Finding) {
	t.Helper()
	all := maps.Clone(stacks)
	maps.Copy(all, files)
	inFolder(t, all)
	report, err := Run(paths, nil, anyLine)
	if err != nil || len(report.Skipped) > 0 {
		t.Fatalf("%v, skipped %v", err, report.Skipped)
	}
	for _, f := range report.Findings {
		lines += fmt.Sprintf("%s:%d %s %s: %s", f.File, f.Line, f.Severity, f.Rule, f.Message)
		if len(f.Places) > 0 {
			lines += " at " + listPlaces(f.Places)
		}
		lines += "\n"
	}
	return lines, report.Findings
}

// expectOne checks that there is one finding, which holds each part of want between "…"; or none, if want is empty.
func expectOne(t *testing.T, title, got, want string) {
	t.Helper()
	ok := strings.Count(got, "\n") == min(1, len(want))
	for part := range strings.SplitSeq(want, "…") {
		ok = ok && strings.Contains(got, part)
	}
	if !ok {
		t.Errorf("%s\ngot  %swant %s", title, got, want)
	}
}

func steps(text string) string {
	return jobOf20Minutes + "  " + strings.ReplaceAll(text, "\n", "\n  ") + "\n"
}

func TestFindingFollowsTheBackend(t *testing.T) {
	const s3 = "warning…its s3 backend would stay behind"
	for text, want := range map[string]string{
		"- run: tofu -chdir=live/s3 apply":                                                                        s3,
		"- run: cd live && (cd gcs) && cd s3 && tofu apply":                                                       s3,
		"- run: pushd scratch; popd; cd $GITHUB_WORKSPACE/live/s3; tofu apply":                                    s3,
		"- {run: tofu apply, working-directory: ./live/s3/}":                                                      s3,
		"- run: tofu apply\ndefaults: {run: {working-directory: live/s3}}":                                        s3,
		"- run: tofu -chdir=${{ env.D }} apply\n  env: {D: live/s3}":                                              s3,
		"- run: echo D=live/s3 >> $GITHUB_ENV\n- run: tofu -chdir=$D apply":                                       s3,
		"- run: for d in scratch live/s3; do tofu -chdir=$d apply; done":                                          s3,
		"- {uses: actions/checkout@v4, with: {path: src}}\n- run: tofu -chdir=src/live/s3 apply":                  s3,
		"- run: tofu -chdir=${{ matrix.d }} apply\nstrategy: {fail-fast: false, matrix: {d: [scratch, live/s3]}}": s3,

		"- run: tofu -chdir=live/$STACK apply":              "warning",
		"- run: terramate -C live run -- tofu apply":        "warning",
		"- run: cd units/a; terragrunt apply":               "warning…its azurerm backend",
		"- run: terragrunt run --all apply":                 "warning…its azurerm backend",
		"- run: pulumi -C app up":                           "warning…Pulumi's s3 backend",
		"- run: tofu -chdir=pg apply":                       "warning…the lock on pg frees itself",
		"- run: PULUMI_ACCESS_TOKEN=$T pulumi up":           "warning…Pulumi Cloud frees itself",
		"- run: tofu -chdir=cloud apply":                    "note…executes locally",
		"- run: tofu -chdir=$STACK apply":                   "note…its folder is chosen at run time",
		"- run: tofu -chdir=missing apply":                  "note…no code for it was found",
		"- run: cd /tmp/x; tofu apply":                      "note…outside the repository",
		"- run: cd scratch; cp ../x backend.tf; tofu apply": "note…made at run time",
		"- {uses: actions/checkout@v4, with: {repository: a/b}}\n" +
			"- run: tofu -chdir=live/s3 apply": "note…another repository",

		"- run: tofu -chdir=scratch apply -lock-timeout=1h":                                                       "",
		"- run: cd scratch; timeout 5m tofu apply -lock=false\nconcurrency: {group: g, cancel-in-progress: true}": "",
		"- run: pulumi login --local; pulumi up":                                                                  "",
	} {
		got, _ := lintTree(t, map[string]string{workflowFile: steps(text)}, ".")
		expectOne(t, text, got, want)
	}
}

func TestStateNotLocked(t *testing.T) {
	const place, found = "bucket = \"b\"\nkey = \"k\"\n", "x/main.tf:2 warning state-not-locked…at " + workflowFile +
		":5"
	for _, c := range []struct{ kind, settings, before, want string }{
		{"s3", place, "", found},
		{"s3", place + "# dynamodb_table = \"t\"\nuse_lockfile = false", "", found},
		{"s3", "", "tofu init -backend-config=key=$KEY -backend-config bucket=b;", found},
		{"s3", "", "tofu init -backend-config=plain.hcl;", found},
		{"http", `address = "https://example.com"`, "", found},
		{"consul", "address = \"c\"\nlock = false", "", found},

		{"s3", place + `dynamodb_table = "t"`, "", ""},
		{"s3", "", "", ""},
		{"s3", place, "tofu init -backend-config=use_lockfile=true;", ""},
		{"s3", place, "tofu init -backend-config=locked.hcl;", ""},
		{"s3", place, "tofu init -backend-config=made-earlier.hcl;", ""},
		{"s3", place, "tofu init $MORE;", ""},
		{"s3", place, "exec lockd run prod/a --", ""},
		{"http", `address = "https://example.com"`, "export TF_HTTP_LOCK_ADDRESS=$URL;", ""},
		{"http", "", "tofu init;", ""},
	} {
		got, _ := lintTree(t, map[string]string{
			"x/main.tf": backendBlock(c.kind, c.settings), "x/plain.hcl": place, "x/locked.hcl": `dynamodb_table = "t"`,
			workflowFile: "on: push\njobs:\n a:\n  steps:\n  - run: cd x; " + c.before + " tofu apply\n",
		}, ".")
		expectOne(t, fmt.Sprint(c), got, c.want)
	}
}

func TestCommandIsFollowedThroughFiles(t *testing.T) {
	files := map[string]string{
		"Makefile": "include tools.mk\nSTACK ?= scratch\n.PHONY: all\nall: plan\nplan apply:\n\t@$(TF) " +
			"-chdir=$(STACK) \\\n" +
			"\t  $@\nship: live apply # both\nlive:\n\t$(eval STACK=live/s3)\nup-%:\n\t$(call go,$*)\n" +
			"sub: ; $(MAKE) -C live/s3 -f ../../tools.mk here\nloop: loop\n\t$(MAKE) loop\n",
		"tools.mk": "TF := tofu\ndefine go\n\tcd live/$(1) && $(TF) apply\nendef\n.hidden here:\n\tcd " +
			"scratch\n\t$(TF) apply\n",
		"bin/tf": "#!/usr/bin/env bash\nHERE=$(cd \"$(dirname \"$0\")\" && pwd)\n. \"$HERE/lib.sh\"\n" +
			"verb=${1:-plan}\nshift\n" +
			"case $verb in\n  apply) go \"$@\";;\n  again) $0 again;;\nesac\n",
		"bin/lib.sh": "go() {\n  tofu -chdir=\"$HERE/../$1\" apply\n}\n",
		"bin/py":     "#!/usr/bin/python\ntofu -chdir=live/s3 apply\n",
		".github/actions/tf/action.yml": "inputs: {verb: {default: plan}}\nruns:\n using: composite\n steps:\n" +
			" - {shell: bash, run: 'tofu -chdir=live/s3 ${{ inputs.verb }}'}\n",
	}
	const entry = workflowFile + ":6 warning hard-timeout-only…s3 backend…"
	for text, want := range map[string]string{
		"- run: make apply STACK=live/s3":                     entry + "at Makefile:6",
		"- run: STACK=live/s3 make -j2 apply":                 entry + "at Makefile:6",
		"- run: make ship":                                    entry + "at Makefile:6",
		"- run: make up-s3":                                   entry + "at Makefile:12",
		"- run: make sub":                                     entry + "at tools.mk:7",
		"- run: bin/tf apply live/s3":                         entry + "at bin/lib.sh:2",
		"- run: cd bin; bash tf apply live/s3":                entry + "at bin/lib.sh:2",
		"- {uses: ./.github/actions/tf, with: {verb: apply}}": entry + "at .github/actions/tf/action.yml:5",

		"- run: make apply":                   "",
		"- run: make plan loop STACK=live/s3": "",
		"- run: make -n ship":                 "",
		"- run: bin/tf; bin/tf again; bin/tf plan live/s3; bin/tf apply scratch; bin/py": "",
		"- uses: ./.github/actions/tf": "",
	} {
		files[workflowFile] = steps(text)
		got, _ := lintTree(t, files, ".")
		expectOne(t, text, got, want)
	}
}

func TestReusableWorkflowIsJudgedByItsCallers(t *testing.T) {
	const called = ".github/workflows/called.yml"
	caller := func(head, with string) string {
		return "on: push\n" + head + "\njobs:\n a:\n  uses: ./" + called + "\n  with: {" + with + "}\n"
	}
	files := map[string]string{
		called: "on: {workflow_call: {inputs: {verb: {default: plan}, dir: {default: live/s3}}}}\njobs:\n" +
			" a:\n  steps:\n" +
			"  - run: tofu -chdir=${{ inputs.dir }} ${{ inputs.verb }}\n",
	}
	const cancels = "concurrency: {group: g, cancel-in-progress: true}"
	for with, want := range map[string]string{
		"verb: apply":               workflowFile + ":2 warning cancel-in-progress…tofu apply, on " + called + ":5",
		"verb: apply, dir: scratch": "",
		"":                          "",
	} {
		files[workflowFile] = caller(cancels, with)
		for _, path := range []string{".", workflowFile, called} {
			got, _ := lintTree(t, files, path)
			expectOne(t, path+" "+with, got, want)
		}
	}
	files[called] += "  timeout-minutes: 20\n"
	files[workflowFile], files[".github/workflows/b.yml"] = caller("", "verb: apply"), caller("", "verb: destroy")
	got, _ := lintTree(t, files, ".")
	expectOne(t, "two callers", got, called+":5 warning hard-timeout-only")
}

func TestGitLabIncludes(t *testing.T) {
	files := map[string]string{
		"ci/tf.yml": "spec: {inputs: {verb: }}\n---\nvariables: {ROOT: $CI_PROJECT_DIR/$STACK}\n" +
			".tf:\n before_script: [cd $ROOT]\n script:\n - tofu $[[ inputs.verb ]]\n",
	}
	const pipeline = "include: [{local: /ci/*.yml, inputs: {verb: %s}}]\na:\n extends: .tf\n variables: " +
		"{STACK: %s}\n %s\n"
	for main, want := range map[string]string{
		fmt.Sprintf(pipeline, "apply", "live/s3",
			"timeout: 1h"): "ci/tf.yml:7 warning hard-timeout-only…s3…at .gitlab-ci.yml:2",
		fmt.Sprintf(pipeline, "apply", "live/s3",
			"interruptible: true"): ".gitlab-ci.yml:5 warning cancel-in-progress…ci/tf.yml:7",
		fmt.Sprintf(pipeline, "apply", "scratch", "timeout: 1h"): "",
		fmt.Sprintf(pipeline, "plan", "live/s3", "timeout: 1h"):  "",
	} {
		files[gitlabFile] = main
		for _, path := range []string{".", gitlabFile, "ci/tf.yml"} {
			got, _ := lintTree(t, files, path)
			expectOne(t, path+"\n"+main, got, want)
		}
	}
}

func TestOneCauseIsReportedOnce(t *testing.T) {
	const job = ":\n  timeout-minutes: 20\n  steps:\n  - run: tofu -chdir=%[1]s apply\n  - run: tofu " +
		"-chdir=%[1]s destroy\n"
	copies := "on: push\njobs:\n a" + job + " b" + job
	got, findings := lintTree(t, map[string]string{workflowFile: fmt.Sprintf(copies, "live/s3")}, ".")
	expectOne(t, "copied jobs", got, workflowFile+":6 warning…at "+workflowFile+":7,11,12")
	if len(findings[0].Patch) != 2 {
		t.Errorf("got the patch %v, want one line for each job", findings[0].Patch)
	}
	undecided := fmt.Sprintf(copies, "missing")
	got, _ = lintTree(t, map[string]string{workflowFile: undecided, ".github/workflows/b.yml": undecided}, ".")
	expectOne(t, "notes", got, "note…b.yml:6,7,11,12")
}

func TestLinkOutOfTheRepositoryIsNotRead(t *testing.T) {
	outside := t.TempDir() + "/deploy.sh"
	inFolder(t, map[string]string{outside: "tofu apply\n", workflowFile: steps("- run: ./deploy.sh")})
	err := os.Symlink(outside, "deploy.sh")
	if err != nil {
		t.Fatal(err)
	}
	report, err := Run([]string{"."}, nil, anyLine)
	if err != nil || len(report.Findings) > 0 {
		t.Errorf("got %v, %v", report.Findings, err)
	}
}

func TestCallsThatMultiplyAreCutShort(t *testing.T) {
	script := "f0() { echo; }\n"
	for i := range 25 {
		script += fmt.Sprintf("f%d() { f%d; f%[2]d; f%[2]d; }\n", i+1, i)
	}
	inFolder(t, map[string]string{"a.sh": script + "f25\n", workflowFile: steps("- run: ./a.sh")})
	report, err := Run([]string{"."}, nil, anyLine)
	if err != nil || len(report.Skipped) != 1 ||
		!strings.Contains(report.Skipped[0].Reason, "more than 200000 commands") {
		t.Errorf("got %v, %v", report.Skipped, err)
	}
}

func TestEmptyBackendBlockGetsItsLock(t *testing.T) {
	_, findings := lintTree(t, map[string]string{
		"main.tf":    "terraform {\n  backend \"s3\" {}\n}\n",
		workflowFile: "on: push\njobs:\n a:\n  steps:\n  - run: tofu init -backend-config=bucket=b; tofu apply\n",
	}, ".")
	want := []Replacement{{2, "  backend \"s3\" {\n    use_lockfile = true\n  }"}}
	if len(findings) != 1 || !slices.Equal(findings[0].Patch, want) {
		t.Errorf("got %+v, want the patch %v", findings, want)
	}
}
