package lint

import (
	"fmt"
	"strings"
	"testing"
)

// jobOf20Minutes is followed by steps, from line 6.
const jobOf20Minutes = "on: push\njobs:\n a:\n  timeout-minutes: 20\n  steps:\n"

func expectSteps(t *testing.T, examples []example) {
	t.Helper()
	for i, e := range examples {
		examples[i].content = "  " + strings.ReplaceAll(e.content, "\n", "\n  ")
	}
	expectAll(t, jobOf20Minutes, examples)
}

func TestCommandsThatApply(t *testing.T) {
	for command, applies := range map[string]bool{
		"terraform apply": true, "tofu -chdir=x destroy": true, "./bin/terraform apply plan": true,
		`"$HOME/terraform" apply`:  true,
		"terragrunt run-all apply": true, "terragrunt run --all --working-dir x -- apply": true,
		"terragrunt apply-all": true,
		"pulumi up":            true, "pulumi -C infra destroy": true, "gitlab-terraform apply": true,
		"A=b sudo -u terraform env C=d terraform apply": true, "aws-vault exec prod -- tofu apply": true,
		"docker run -w /terraform hashicorp/terraform:1.9 apply": true,
		"docker run alpine/terragrunt terragrunt apply":          true,
		"bash -euo pipefail -c 'cd x && terraform apply'":        true, `sh -c "terraform apply -var \"a=$B\""`: true,
		"terramate run --parallel 5 -- terraform apply": true, "atmos terraform deploy vpc -s prod": true,
		"pnpm pulumi up": true, "pnpm -C pulumi exec pulumi up": true, "yarn --cwd terraform pulumi up": true,
		"sops exec-env secrets.yaml 'terraform apply'": true, "infisical run --env=prod -- tofu apply": true,
		`infisical run --command "tofu apply"`: true, "esc run org/prod -- pulumi up": true,
		"pulumi env run prod -- terraform apply": true, "terraform ${{ inputs.verb }}": true,
		"terraform $VERB -auto-approve": true, "terraform $OPTIONS apply": true, "T=tofu; $T apply": true,
		"nix develop -c bash <<'END'\n      terraform apply\n      END": true,
		"trap 'terraform destroy' EXIT":                                 true, "go() { terraform $1; }; go apply": true,
		"V=plan; if [ -f x ]; then V=apply; fi; terraform $V": true, "for v in plan apply; do tofu $v; done": true,

		"atmos terraform plan vpc": false, "pnpm add pulumi": false, "terramate run -- terraform plan": false,
		"terraform ${{ inputs.global_args }} plan": false, "go() { terraform apply; }": false,
		"go() { terraform $1; }; go plan": false, "exit 0; terraform apply": false,
		"V=plan; [ $V = apply ] && terraform apply":             false,
		"V=plan; if [[ $V != p* ]]; then terraform apply; fi":   false,
		"V=plan; case $V in plan) ;; *) terraform apply;; esac": false,

		"out=$(terraform apply)": true, "for d in a b; do (cd $d; terraform apply); done": true,
		"terraform apply -var x=${{ format('{0}', inputs.x) }}": true,
		"timeout -s KILL 5m sleep 1; terraform apply":           true,

		"terraform plan -destroy": false, "terraform apply -help": false, "terraform workspace select apply": false,
		"terraform output destroy": false, "terragrunt plan -out apply": false, "pulumi preview -s up": false,
		"pulumi up --preview-only": false, "echo terraform apply": false, "echo 'run terraform apply' >&2": false,
		"sudo echo terraform apply": false, "kubectl apply -f terraform": false, "true # terraform apply": false,
		"cat <<END\n      terraform apply\n      END": false, "terraform $VERB": false, "terraform-docs apply": false,
		"sudo apt-get install terraform": false, "bash terraform apply": false,
	} {
		findings, skipped := lintText(t, jobOf20Minutes+"  - run: |\n      "+command+"\n")
		got := summary(findings)
		if len(skipped) > 0 || applies != strings.Contains(got, " hard-timeout-only") || !applies && got != "" {
			t.Errorf("%s: got %q, %v", command, got, skipped)
		}
	}
}

func TestHardTimeoutOnly(t *testing.T) {
	const (
		action   = "- uses: " + runAction + "@v1\n  with:\n   run: terraform apply\n"
		setup    = "- uses: " + setupAction + "@main\n"
		wholeJob = "\n  steps:\n  " + setup + "    with:\n      timeout: 18m\n"
		retry    = "- uses: nick-fields/retry@v3\n  with:\n   timeout_minutes: 10\n   command: "
		short    = "\n  timeout-minutes: 10"
		found    = "6 hard-timeout-only"
	)
	expectSteps(t, []example{
		{"- run: terraform apply", found, wholeJob},
		{"- run: tofu -chdir=a apply\n- run: tofu -chdir=b apply | tee log", found, wholeJob},
		{"- run: >\n   echo terraform &&\n   terraform\n   apply", "8 hard-timeout-only", wholeJob},
		{"- run: terraform apply -lock-timeout=15m", found, "terraform apply -lock-timeout=6m\n"},
		{"- run: exec lockd run a -- terraform apply", found, wholeJob},
		{action, "8 hard-timeout-only", wholeJob},
		{"- run: docker run hashicorp/terraform apply", found, "shell: lockd run -- bash -e {0}\n"},
		{"- run: terraform apply\n- run: exec lockd run a --soft-timeout 15m -- x", found,
			"Remove --soft-timeout on line 7"},
		{setup + "- run: terraform apply", "7 hard-timeout-only note", "@main\n    with:\n      timeout: 18m\n"},

		{"- run: terraform apply" + short, found, "- shell: lockd run --timeout 9m -- bash -e {0}\n    run:"},
		{"- run: terraform apply\n  timeout-minutes: 1", found, "--timeout 54s"},
		{"- shell: bash\n  run: tofu apply" + short, "7 hard-timeout-only",
			"9m -- bash --noprofile --norc -eo pipefail {0}\n"},
		{"- {run: terraform apply; date, timeout-minutes: 10}", found, `{"shell": "lockd run`},
		{"- run: terraform apply" + short + "\ncontainer: alpine", found, "9m -- sh -e {0}\n"},
		{"- run: exec lockd run a -- terraform apply" + short, found,
			"exec lockd run a --timeout 9m -- terraform apply\n"},
		{action + short[1:], "8 hard-timeout-only", "   timeout-minutes: 9\n"},
		{retry + "tofu apply", "9 hard-timeout-only", "@v3\n    env:\n      LOCKD_TIMEOUT: 9m\n"},
		{retry + "|\n    tofu plan\n    tofu apply", "11 hard-timeout-only", `--timeout 9m || echo false)"` + "\n"},
		{"- run: exec timeout -s KILL 10m terraform apply", found, "exec lockd run --timeout 10m -- terraform apply"},
		{setup + "  with: {timeout: 18m}\n- run: tofu apply" + short, "8 hard-timeout-only note", "--timeout 9m"},

		{setup + "  with: {timeout: 18m}\n- run: terraform apply\n- run: make apply; tofu destroy", "", ""},
		{setup + "  with: {soft-timeout: 15m}\n- run: terraform apply", "", ""},
		{setup + "- run: terraform apply\n  env: {LOCKD_TIMEOUT: 15m}", "", ""},
		{`- run: eval "$(lockd shim /tmp/s --timeout 18m)"; terraform apply`, "", ""},
		{action + "   soft-timeout-minutes: 15", "", ""},
		{action + "   timeout-minutes: ${{ inputs.minutes }}", "", ""},
		{"- run: exec lockd run a --soft-timeout=15m -- terraform apply", "", ""},
		{"- run: exec lockd run a --timeout $LIMIT -- terraform apply", "", ""},
		{"- run: exec lockd run a $FLAGS -- terraform apply", "", ""},
		{"- run: exec lockd run a -- terraform apply\n  env: {LOCKD_SOFT_TIMEOUT: 15m}", "", ""},
		{"- run: export LOCKD_TIMEOUT=15m; exec lockd run a -- terraform apply", "", ""},
		{"- run: echo LOCKD_DEADLINE=$(date) >> $GITHUB_ENV\n- run: exec lockd run a -- terraform apply", "", ""},
		{"- run: timeout --foreground -s INT -k 3m 15m terraform apply", "", ""},
		{"- shell: python\n  run: terraform apply", "", ""},
	})
	expect(t, "on: push\njobs:\n a:\n  steps:\n  - run: terraform apply\n", "")
}

func TestFixThatNeedsAPersonHasNoPatch(t *testing.T) {
	const job = "on: push\njobs:\n a:\n"
	const limited = "  timeout-minutes: 9\n  steps:\n  - "
	for _, c := range []struct{ rest, advice string }{
		{"  timeout-minutes: ${{ vars.T }}\n  steps:\n  - run: tofu apply", "For DURATION"},
		{"  runs-on: windows-latest\n" + limited + "run: tofu apply", "not run on Windows"},
		{limited + "uses: dflook/tofu-destroy@v2", "`run: tofu destroy -auto-approve`"},
		{
			limited + "{uses: pulumi/actions@v6, with: {command: up, stack-name: dev}}",
			"`run: pulumi up --yes --stack dev`",
		},
		{
			limited + "{uses: gruntwork-io/terragrunt-action@v2, with: {tg_command: run-all apply}}",
			"`run: terragrunt run-all apply -auto-approve`",
		},
	} {
		rest, advice := c.rest, c.advice
		findings, _ := lintText(t, job+rest)
		if len(findings) != 1 || findings[0].Patch != nil || !strings.Contains(findings[0].Fix, advice) {
			t.Errorf("%s\ngot %+v, want %q and no patch", rest, findings, advice)
		}
	}
	expect(t, jobOf20Minutes+"  - uses: pulumi/actions@v6\n    with: {command: preview}\n", "")
}

func TestTimeoutSignalsTwice(t *testing.T) {
	const found = "6 timeout-signals-twice"
	expectSteps(t, []example{
		{"- run: timeout 15m terraform apply", found, "run: timeout --foreground 15m terraform apply\n"},
		{"- run: timeout -s INT 15m pulumi up", found, "timeout --foreground -s INT 15m"},
		{"- run: timeout 900 sh -c 'tofu apply'", found, "run: lockd run --soft-timeout 15m -- sh -c"},
		{"- uses: hashicorp/setup-terraform@v3\n- run: timeout 15m terraform apply", "7 timeout-signals-twice",
			"lockd run --soft"},
		{"- run: timeout 15m terraform plan", "", ""},
		{"- run: timeout 15m terraform apply\ncontainer: hashicorp/terraform", "", ""},
		{"- uses: " + setupAction + "@v1\n- run: timeout 15m terraform apply", "", ""},
	})
}

func TestLineThatTerraformRefuses(t *testing.T) {
	expectSteps(t, []example{
		{"- run: terraform plan -lock-timeout=300", "6 command-cannot-start", "-lock-timeout=300s\n"},
		{"- run: tofu init -lock-timeout 5min", "6 command-cannot-start", "with its unit"},
		{"- run: terraform\u00a0plan", "6 command-cannot-start", "run: terraform plan\n"},
		{"- run: terraform plan -var a=b\u00a0c", "", ""},
		{"- run: terraform plan -lock-timeout=0", "", ""},
		{"- run: terraform plan -lock-timeout=${WAIT}s", "", ""},
	})
}

func TestMatrixFailFast(t *testing.T) {
	const two = "   matrix: {stack: [a, b]}"
	expectAll(t, "on: push\njobs:\n a:\n  steps: [run: tofu apply]\n  strategy:\n", []example{
		{two, "5 matrix-fail-fast", "   fail-fast: false\n   matrix:"},
		{two + "\n   fail-fast: true", "7 matrix-fail-fast", "   fail-fast: false\n"},
		{"   matrix: ${{ fromJSON(needs.list.outputs.stacks) }}", "5 matrix-fail-fast", ""},
		{"   matrix: {include: [{stack: a}, {stack: b}]}", "5 matrix-fail-fast", ""},
		{two + "\n   fail-fast: false", "", ""},
		{two + "\n   fail-fast: ${{ vars.FAST }}", "", ""},
		{two + "\n   max-parallel: 1", "", ""},
		{two + "\n  continue-on-error: true", "", ""},
		{"   matrix: {stack: [a]}", "", ""},
	})
}

func TestCancellationIsJudgedForEachEvent(t *testing.T) {
	const byBranch, onlyPullRequests = "${{ github.head_ref || github.run_id }}",
		"${{ github.event_name == 'pull_request' }}"
	const manual = "{workflow_dispatch: {inputs: {verb: {options: [%s]}}}}"
	for _, c := range []struct {
		on, group, cancel, condition, verb string
		found                              bool
	}{
		{"pull_request", byBranch, "true", "true", "apply", true},
		{"[push, pull_request]", byBranch, "true", "true", "apply", true},
		{"push", byBranch, "true", "true", "apply", false},
		{"[push, pull_request]", byBranch, "true", "github.event_name == 'push'", "apply", false},
		{"[push, pull_request]", byBranch, "true", "github.ref == 'refs/heads/main'", "apply", false},
		{"[push, pull_request]", byBranch, "true", "${{ !startsWith(github.ref, 'refs/pull/') }}", "apply", false},
		{"[push, pull_request]", byBranch, "true", "github.event.pull_request.draft == false", "apply", true},
		{"[push, pull_request]", "g", onlyPullRequests, "true", "apply", true},
		{"[push, pull_request]", "g", onlyPullRequests, "true",
			"${{ github.event_name == 'push' && 'apply' || 'plan' }}", false},
		{"{push: {branches: [main]}}", "g", "${{ github.ref != 'refs/heads/main' }}", "true", "apply", false},
		{"{push: {branches: [main, dev]}}", "g", "${{ github.ref_name != 'main' }}", "true", "apply", true},
		{"push", "${{ format('{0}-{1}', github.ref, github.sha) }}", "true", "true", "apply", false},
		{fmt.Sprintf(manual, "plan, destroy"), "g", "true", "true", "${{ inputs.verb }}", true},
		{fmt.Sprintf(manual, "plan, output"), "g", "true", "true", "${{ github.event.inputs.verb }}", false},
		{fmt.Sprintf(manual, "plan, output"), "g", "true", "inputs.verb == 'apply'", "apply", false},
	} {
		want := ""
		if c.found {
			want = "4 cancel-in-progress"
		}
		expect(t, fmt.Sprintf("on: %s\nconcurrency:\n group: %s\n cancel-in-progress: %s\njobs:\n"+
			" gate:\n  if: %s\n a:\n  needs: gate\n  steps:\n  - run: tofu %s\n",
			c.on, c.group, c.cancel, c.condition, c.verb), want)
	}
}

func TestNesting(t *testing.T) {
	const one, two = "6 timeout-not-nested", "6 timeout-not-nested, 6 timeout-not-nested"
	expectSteps(t, []example{
		{"- run: terraform plan -lock-timeout=20m", one, "-lock-timeout=10m\n"},
		{"- run: terraform init -lock-timeout 1200s", one, "-lock-timeout 10m\n"},
		{"- run: terraform plan -lock-timeout=19m59s", "", ""},
		{"- run: terraform plan -lock=false -lock-timeout=60m", "", ""},
		{"- run: terraform plan -lock=false -lock -lock-timeout=60m", one, "=10m\n"},
		{"- run: W=1h; terraform plan -lock-timeout=$W", one, "Set -lock-timeout to 10m."},
		{"- run: exec lockd run a --timeout 1d -- x", one, "--timeout 18m --"},
		{"- uses: " + setupAction + "@v1\n  with: {timeout: 20m}", "7 timeout-not-nested", "{timeout: 18m}"},
		{"- uses: " + setupAction + "@v1\n  with: {timeout: 18m}\n  timeout-minutes: 2", "", ""},
		{"- uses: " + setupAction + "@v1\n  with: {timeout: 16m}\n- run: tofu plan -lock-timeout=12m",
			"8 timeout-not-nested", "=6m"},
		{"- run: exec lockd run --timeout 18m -- tofu plan\n- run: exec lockd run --timeout 18m -- tofu apply",
			"7 timeout-not-nested warning", "timeout: 18m\n"},
		{"- run: exec lockd run --timeout 8m -- tofu plan\n- run: exec lockd run --timeout 9m -- tofu apply", "", ""},
		{"- run: terraform plan -lock-timeout=1h -lock-timeout=0s", "", ""},
		{"- run: terraform plan -lock-timeout=${{ inputs.wait }}", "", ""},
		{"- env: {TF_CLI_ARGS_plan: -no-color -lock-timeout=1h}\n  run: terraform plan", one,
			"-no-color -lock-timeout=10m}"},
		{"- env: {TF_CLI_ARGS: -lock-timeout=1h}\n  run: terraform plan -lock-timeout=1m", "", ""},
		{"- timeout-minutes: 20\n  run: terraform plan; terraform plan", one, "timeout-minutes: 18\n"},
		{"- timeout-minutes: 30\n  run: go test", "", ""},
		{"- timeout-minutes: 30\n  run: terraform plan -lock-timeout=19m", one, "-lock-timeout=9m\n"},
		{"- run: exec lockd run a --timeout 20m -- ./deploy", one, "--timeout 18m --"},
		{"- run: exec lockd run a --soft-timeout 15m --timeout 15m -- x", one, "--soft-timeout 11m --timeout 15m"},
		{"- run: exec lockd run a --soft-timeout 30m --timeout 40m -- x", two, "--soft-timeout 13m --timeout 18m"},
		{"- run: exec lockd run a --soft-timeout 15m --grace 10m -- x", one, "--soft-timeout 15m --grace 3m"},
		{"- run: exec lockd run a --soft-timeout 15m -- x", "", ""},
		{"- run: exec lockd run a --wait 1h -- x", one, "--wait 10m"},
		{"- run: exec lockd run a --timeout 16m -- tofu apply -lock-timeout=12m", one, "-lock-timeout=6m"},
		{"- run: LOCKD_TIMEOUT=16m exec lockd run a -- lockd run a -- x", "", ""},
		{"- run: timeout -k 10m 10m terraform plan", one, "timeout -k 480 10m"},
		{"- run: timeout 1h terraform plan", one, "timeout 900 terraform"},
		{"- uses: lockd/lockd/deploy/action@v1\n  with: {soft-timeout-minutes: 18, timeout-minutes: 18}",
			"7 timeout-not-nested", "{soft-timeout-minutes: 13,"},
	})
	expectAll(t, "on: push\njobs:\n a:\n  runs-on: ubuntu-latest\n", []example{
		{"  steps: [run: terraform plan -lock-timeout=6h]", "5 timeout-not-nested", "=3h]"},
		{"  timeout-minutes: 600\n  steps: [run: terraform plan -lock-timeout=7h]", "6 timeout-not-nested warning",
			"=3h]"},
		{"  timeout-minutes: 1\n  steps: [{run: terraform plan, timeout-minutes: 1}]", "6 timeout-not-nested",
			"\n  timeout-minutes: 2\n"},
	})
}

func TestSignalInAStep(t *testing.T) {
	const lost, wrapped = "6 signal-not-delivered", "shell: lockd run a -- bash -e {0}\n"
	const unnamed = "shell: lockd run -- bash -e {0}\n"
	expectSteps(t, []example{
		{"- run: lockd run a -- x", lost, "run: exec lockd run a -- x\n"},
		{"- run: if true; then env A=b lockd run a -- x; fi", lost, "then exec env A=b lockd"},
		{"- run: sh -c 'lockd run a -- x'", lost, "exec sh -c 'exec lockd run a -- x'"},
		{"- run: exec lockd run a -- x | tee log", lost, wrapped},
		{"- run: (exec lockd run a -- x)", lost, wrapped},
		{"- run: lockd run a -- x; date", lost, wrapped},
		{"- run: trap cleanup EXIT; lockd run a -- x", lost, wrapped},
		{"- run: lockd run $NAME -- x || true", lost, unnamed},
		{"- run: lockd run a -- x; lockd run b -- x", lost, unnamed},
		{"- run: lockd run a -- x; tofu plan", lost, unnamed},
		{"- uses: " + setupAction + "@v1\n- run: lockd run a -- x; date", "", ""},
		{"- run: exec lockd run $NAME -- sh -c 'x || true'", "", ""},
		{"- run: cd x && exec lockd run a -- x > log", "", ""},
		{"- run: exec bash -c 'lockd run a -- x'", "", ""},
		{"- run: trap 'kill $!' INT TERM; lockd run a -- x & wait", "", ""},
		{"- run: lockd status a", "", ""},
	})
	expect(t, "runs:\n using: composite\n steps:\n - {shell: bash, run: lockd run a -- x}\n", "4 signal-not-delivered")
	expect(t, "on: push\njobs:\n a:\n  runs-on: windows-latest\n  steps: [run: lockd run a -- x]\n", "")
}

func TestCancelInProgress(t *testing.T) {
	const jobs = "on: push\njobs:\n a:\n  steps: [run: terraform apply, run: terraform destroy]\n"
	expectAll(t, jobs, []example{
		{"concurrency: {group: g, cancel-in-progress: true}", "5 cancel-in-progress", "cancel-in-progress: false}"},
		{"  concurrency:\n   group: g\n   cancel-in-progress: True", "7 cancel-in-progress",
			"   cancel-in-progress: false\n"},
		{"  concurrency: own\nconcurrency: {group: g, cancel-in-progress: true}", "6 cancel-in-progress", ""},
		{"concurrency: g", "", ""},
		{"concurrency:\n group: g\n cancel-in-progress: ${{ github.event_name == 'pull_request' }}", "", ""},
		{"concurrency:\n group: ${{ github.head_ref || github.run_id }}\n cancel-in-progress: true", "", ""},
		{" b:\n  concurrency: {group: g, cancel-in-progress: true}\n  steps: [run: terraform plan]", "", ""},
	})
}

func TestScriptThatCannotBeReadIsListed(t *testing.T) {
	for script, reason := range map[string]string{
		"if terraform apply":                             "does not parse",
		"terraform apply " + strings.Repeat("x", 64<<10): "limit of 64 KiB",
		strings.Repeat("sudo ", 40) + "terraform apply":  "nests more than 32",
	} {
		_, skipped := lintText(t, jobOf20Minutes+"  - run: "+script+"\n")
		if len(skipped) != 1 || !strings.HasPrefix(skipped[0].Reason, "line 6: ") ||
			!strings.Contains(skipped[0].Reason, reason) {
			t.Errorf("%.30s: got %v", script, skipped)
		}
	}
}
