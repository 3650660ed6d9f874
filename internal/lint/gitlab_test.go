package lint

import (
	"testing"
	"time"
)

func TestGitLab(t *testing.T) {
	const apply, slowPlan = " script: terraform apply\n", " script: terraform plan -lock-timeout=1h\n"
	const shim = `eval "$(lockd shim "$(mktemp -d)" --timeout `
	expectAll(t, "", []example{
		{"a:\n" + apply, "", ""},
		{"a:\n" + apply + " timeout: 1 hour", "2 hard-timeout-only", " script:\n   - " + shim +
			"54m || echo false)\"\n   - terraform apply\n"},
		{"a:\n timeout: 1h\n script: |\n  gitlab-terraform apply", "4 hard-timeout-only", " script: |\n  " + shim +
			"54m || echo false)\"\n"},
		{"a:\n timeout: 1h\n script:\n - apk add opentofu\n - tofu apply", "5 hard-timeout-only",
			`-d)" --all --timeout`},
		{"a:\n timeout: 1h\n script:\n - sudo tofu apply", "4 hard-timeout-only", " - lockd run -- sudo tofu apply\n"},
		{"a:\n timeout: 1h\n before_script: ['" + shim + "50m)\"']\n" + apply, "", ""},
		{"a:\n timeout: 1h\n script: [!reference [.lockd-setup, script], tofu apply]", "3 hard-timeout-only note",
			"LOCKD_JOB_TIMEOUT: 54m"},
		{"a:\n timeout: 1h\n variables: {LOCKD_JOB_TIMEOUT: 50m}\n script: [x=$(lockd shim d), eval $x, tofu apply]",
			"", ""},
		{"a:\n timeout: 1h\n script: [lockd shim d --timeout 50m, tofu apply]", "3 hard-timeout-only", ""},
		{"a:\n script: x\n after_script:\n - tofu destroy", "4 hard-timeout-only",
			"   RUNNER_AFTER_SCRIPT_TIMEOUT: 30m\n"},
		{"a:\n script: x\n after_script:\n - tofu plan -lock-timeout=5m", "4 timeout-not-nested", "=2m30s"},
		{"include: {template: Terraform/Base.gitlab-ci.yml}\na: {extends: .terraform:deploy, timeout: 1h}",
			"2 hard-timeout-only", "before_script"},
		{"include: {template: Terraform/Base.gitlab-ci.yml}\na: {extends: .terraform:build, timeout: 1h}", "", ""},
		{"variables: {V: {value: plan, options: [plan, apply]}}\na: {timeout: 1h, script: tofu $V}",
			"2 hard-timeout-only", ""},
		{"variables: {V: plan}\na: {timeout: 1h, script: tofu $V}", "", ""},
		{"a:\n" + apply + " variables: {RUNNER_SCRIPT_TIMEOUT: 10m}", "2 hard-timeout-only", "--timeout 9m"},
		{"a:\n timeout: 1h\n script:\n - if true; then\n - [terraform apply]\n - fi", "5 hard-timeout-only", "54m"},
		{"a:\n timeout: 1h\n script: lockd run a --timeout 50m -- terraform apply | tee log", "", ""},
		{"variables: {LOCKD_TIMEOUT: {value: 50m}}\na:\n timeout: 1h\n script: lockd run -- tofu apply", "", ""},
		{"variables: {LOCKD_TIMEOUT: 2h}\na:\n inherit: {variables: false}\n script: lockd run -- tofu apply", "", ""},
		{"spec: {inputs: {t: }}\n---\na:\n timeout: $[[ inputs.t ]]\n script: tofu plan -lock-timeout=9h " +
			"$[[ inputs.t ]]", "", ""},

		{"a:\n" + slowPlan, "2 timeout-not-nested warning", "=30m"},
		{"a:\n" + slowPlan + " timeout: 60 minutes", "2 timeout-not-nested", "=30m"},
		{"a:\n" + slowPlan + " timeout: 1h 1s", "", ""},
		{"a:\n" + slowPlan + "default: {timeout: 10m}", "2 timeout-not-nested warning", "=5m"},
		{"a:\n" + slowPlan + " extends: .elsewhere", "", ""},
		{"a:\n" + slowPlan + "include: other.yml", "", ""},
		{".only:\n" + slowPlan, "", ""},

		{".t: &t\n" + apply + " timeout: 1h\na: {<<: *t}\nb: {<<: *t}", "2 hard-timeout-only", ""},
		{".t:\n" + slowPlan + " timeout: 5m\n.u: {timeout: 2h}\na: {extends: [.t, .u]}", "", ""},
		{".t:\n" + slowPlan + " timeout: 5m\n.u: {timeout: 2h}\na: {extends: [.u, .t]}", "2 timeout-not-nested",
			"=2m30s"},
		{".t:\n" + apply + "a: {extends: .t, timeout: 1h}\nb: {extends: .t, timeout: 2h}", "2 hard-timeout-only",
			"CI_JOB_TIMEOUT * 9 / 10"},
		{".t:\n" + apply + "a:\n timeout: 1h\n script: [!reference [.t, script]]", "2 hard-timeout-only", ""},
		{"default: {before_script: [terraform apply]}\na: {timeout: 1h, script: x}", "1 hard-timeout-only", ""},

		{"a:\n" + apply + " interruptible: true", "3 cancel-in-progress", " interruptible: false\n"},
		{"default: {interruptible: yes}\na:\n" + apply, "2 cancel-in-progress", " interruptible: false\n script:"},
		{"a:\n" + apply + " rules: [{if: $X, interruptible: true}]", "3 cancel-in-progress", "interruptible: false}"},
		{"default: {interruptible: true}\na:\n" + apply + " inherit: {default: [image]}", "", ""},
		{"default: {interruptible: true}\na:\n" + apply + " rules: [{if: $X, interruptible: false}]", "", ""},
		{"workflow: {auto_cancel: {on_new_commit: none}}\na:\n" + apply + " interruptible: true", "", ""},
		{"a:\n script: terraform plan\n interruptible: true", "", ""},
	})
}

func TestGitLabDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"3600 seconds": time.Hour, "3600": time.Hour, "60 minutes": time.Hour, "One Hour": time.Hour,
		"1.5h":               90 * time.Minute,
		"3 hours 30 minutes": 210 * time.Minute, "3h 30m": 210 * time.Minute, "3h30m": 210 * time.Minute,
		"1 hour, and 5 mins": 65 * time.Minute, "1:30:00": 90 * time.Minute, "2 days": 48 * time.Hour,
		"": 0, "$LIMIT": 0, "soon": 0, "1 fortnight": 0, "NaN": 0,
	} {
		got, known := gitlabDuration(text)
		if got != want || known != (want != 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, known, want)
		}
	}
}
