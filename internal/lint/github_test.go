package lint

import (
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
		"terraform apply": true, "tofu -chdir=x destroy": true, "./bin/terraform apply plan": true, `"$HOME/terraform" apply`: true,
		"terragrunt run-all apply": true, "terragrunt run --all --working-dir x -- apply": true, "terragrunt apply-all": true,
		"pulumi up": true, "pulumi -C infra destroy": true, "gitlab-terraform apply": true,
		"A=b sudo -u terraform env C=d terraform apply": true, "aws-vault exec prod -- tofu apply": true,
		"docker run -w /terraform hashicorp/terraform:1.9 apply": true, "docker run alpine/terragrunt terragrunt apply": true,
		"bash -euo pipefail -c 'cd x && terraform apply'": true, `sh -c "terraform apply -var \"a=$B\""`: true,
		"out=$(terraform apply)": true, "for d in a b; do (cd $d; terraform apply); done": true,
		"terraform apply -var x=${{ format('{0}', inputs.x) }}": true, "timeout -s KILL 5m sleep 1; terraform apply": true,

		"terraform plan -destroy": false, "terraform apply -help": false, "terraform workspace select apply": false,
		"terraform output destroy": false, "terragrunt plan -out apply": false, "pulumi preview -s up": false,
		"pulumi up --preview-only": false, "echo terraform apply": false, "echo 'run terraform apply' >&2": false,
		"sudo echo terraform apply": false, "kubectl apply -f terraform": false, "true # terraform apply": false,
		"cat <<END\n      terraform apply\n      END": false, "terraform ${{ inputs.verb }}": false, "terraform-docs apply": false,
		"sudo apt-get install terraform": false, "bash terraform apply": false,
	} {
		findings, skipped := lintText(t, jobOf20Minutes+"  - run: |\n      "+command+"\n")
		if got := summary(findings); len(skipped) > 0 || applies && got != "7 hard-timeout-only" || !applies && got != "" {
			t.Errorf("%s: got %q, %v", command, got, skipped)
		}
	}
}

func TestHardTimeoutOnly(t *testing.T) {
	const action = "- uses: lockd/lockd/deploy/action@v1\n  with:\n   run: terraform apply\n"
	expectSteps(t, []example{
		{"- run: terraform apply", "6 hard-timeout-only", "- run: exec lockd run STATE_NAME --timeout 18m -- terraform apply\n"},
		{"- run: cd terraform && A=1 terraform apply", "6 hard-timeout-only", "cd terraform && A=1 exec lockd run STATE_NAME --timeout 18m -- terraform apply\n"},
		{"- run: exec terraform apply", "6 hard-timeout-only", "run: exec lockd run STATE_NAME --timeout 18m -- terraform apply\n"},
		{"- run: terraform apply | tee log", "6 hard-timeout-only", "- shell: lockd run STATE_NAME --timeout 18m -- bash -e {0}\n    run:"},
		{"- shell: bash\n  run: terraform apply; date", "7 hard-timeout-only", "18m -- bash --noprofile --norc -eo pipefail {0}\n"},
		{"- run: |\n   terraform apply\n   terraform destroy\n   date", "7 hard-timeout-only", "shell: lockd run"},
		{"- {run: terraform apply; date}", "6 hard-timeout-only", `{"shell": "lockd run`},
		{"- run: >\n   echo terraform &&\n   terraform\n   apply", "8 hard-timeout-only", "   exec lockd run STATE_NAME --timeout 18m -- terraform\n"},
		{`- run: "echo \"é terraform\"\nterraform apply"`, "6 hard-timeout-only", `\nexec lockd run`},
		{"- run: terraform apply -lock-timeout=15m", "6 hard-timeout-only", "18m -- terraform apply -lock-timeout=6m\n"},
		{"- run: terraform apply\n  timeout-minutes: 1", "6 hard-timeout-only", "--timeout 54s"},
		{"- run: exec lockd run a -- terraform apply", "6 hard-timeout-only", "exec lockd run a --timeout 18m -- terraform apply\n"},
		{"- run: exec timeout -s KILL 10m terraform apply", "6 hard-timeout-only", "KILL 10m lockd run STATE_NAME --timeout 9m -- terraform"},
		{"- run: terraform apply; date\ncontainer: alpine", "6 hard-timeout-only", "18m -- sh -e {0}\n"},
		{"- shell: pwsh\n  run: terraform apply", "7 hard-timeout-only", "run: lockd run"},
		{action, "8 hard-timeout-only", "   timeout-minutes: 18\n"},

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
	expect(t, "on: push\njobs:\n a:\n  timeout-minutes: ${{ inputs.t }}\n  steps:\n  - run: terraform apply -lock-timeout=9h\n", "6 hard-timeout-only")
}

func TestActionsAreReplacedByACommand(t *testing.T) {
	for uses, command := range map[string]string{
		"pulumi/actions@v6\n    with: {command: up, stack-name: dev}": "pulumi up --yes --stack dev",
		"dflook/tofu-destroy@v2": "tofu destroy -auto-approve",
		"gruntwork-io/terragrunt-action@v2\n    with: {tg_command: run-all apply}": "terragrunt run-all apply -auto-approve",
	} {
		line := "run: exec lockd run STATE_NAME --timeout 18m -- " + command
		if f := expect(t, jobOf20Minutes+"  - uses: "+uses+"\n", "6 hard-timeout-only"); !strings.Contains(f[0].Fix, "`"+line+"`") {
			t.Errorf("got %q, want %q in it", f[0].Fix, line)
		}
		expect(t, jobOf20Minutes+"  - "+line+"\n", "")
	}
	expect(t, jobOf20Minutes+"  - uses: pulumi/actions@v6\n    with: {command: preview}\n", "")
}

func TestNesting(t *testing.T) {
	const one, two = "6 timeout-not-nested", "6 timeout-not-nested, 6 timeout-not-nested"
	expectSteps(t, []example{
		{"- run: terraform plan -lock-timeout=20m", one, "-lock-timeout=10m\n"},
		{"- run: terraform init -lock-timeout 1200s", one, "-lock-timeout 10m\n"},
		{"- run: terraform plan -lock-timeout=19m59s", "", ""},
		{"- run: terraform plan -lock-timeout=1h -lock-timeout=0s", "", ""},
		{"- run: terraform plan -lock-timeout=${{ inputs.wait }}", "", ""},
		{"- env: {TF_CLI_ARGS_plan: -no-color -lock-timeout=1h}\n  run: terraform plan", one, "-no-color -lock-timeout=10m}"},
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
		{"- run: timeout -k 10m 10m terraform apply", one, "timeout -k 480 10m"},
		{"- run: timeout 1h terraform apply", one, "timeout 900 terraform"},
		{"- uses: lockd/lockd/deploy/action@v1\n  with: {soft-timeout-minutes: 18, timeout-minutes: 18}", "7 timeout-not-nested", "{soft-timeout-minutes: 13,"},
	})
	expectAll(t, "on: push\njobs:\n a:\n  runs-on: ubuntu-latest\n", []example{
		{"  steps: [run: terraform plan -lock-timeout=6h]", "5 timeout-not-nested", "=3h]"},
		{"  timeout-minutes: 600\n  steps: [run: terraform plan -lock-timeout=7h]", "6 timeout-not-nested warning", "=3h]"},
		{"  timeout-minutes: 1\n  steps: [{run: terraform plan, timeout-minutes: 1}]", "6 timeout-not-nested", "\n  timeout-minutes: 2\n"},
	})
}

func TestSignalInAStep(t *testing.T) {
	const lost, wrapped = "6 signal-not-delivered", "shell: lockd run a -- bash -e {0}\n"
	expectSteps(t, []example{
		{"- run: lockd run a -- x", lost, "run: exec lockd run a -- x\n"},
		{"- run: if true; then env A=b lockd run a -- x; fi", lost, "then exec env A=b lockd"},
		{"- run: sh -c 'lockd run a -- x'", lost, "exec sh -c 'exec lockd run a -- x'"},
		{"- run: exec lockd run a -- x | tee log", lost, wrapped},
		{"- run: (exec lockd run a -- x)", lost, wrapped},
		{"- run: lockd run a -- x; date", lost, wrapped},
		{"- run: trap cleanup EXIT; lockd run a -- x", lost, wrapped},
		{"- run: lockd run $NAME -- x || true", lost, "Move the rest inside"},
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
		{"  concurrency:\n   group: g\n   cancel-in-progress: True", "7 cancel-in-progress", "   cancel-in-progress: false\n"},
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
		strings.Repeat("sudo ", 20) + "terraform apply":  "nests more than 16",
	} {
		_, skipped := lintText(t, jobOf20Minutes+"  - run: "+script+"\n")
		if len(skipped) != 1 || !strings.HasPrefix(skipped[0].Reason, "line 6: ") || !strings.Contains(skipped[0].Reason, reason) {
			t.Errorf("%.30s: got %v", script, skipped)
		}
	}
}
