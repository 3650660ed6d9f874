package lint

import "testing"

// podHead is followed by the keys of a container, from line 6.
const podHead = "apiVersion: v1\nkind: Pod\nspec:\n containers:\n - name: c\n"

func TestProbes(t *testing.T) {
	const runner, probe = "   image: atlantis\n   args: [server]\n", "   livenessProbe: {tcpSocket: {port: 1}"
	const calledService = "---\n{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {selector: " +
		"{app: a}}}\n---\n" +
		"{apiVersion: v1, kind: MutatingWebhookConfiguration, webhooks: [clientConfig: {service: {name: s}}]}"
	expectAll(t, "apiVersion: v1\nkind: Pod\nspec:\n terminationGracePeriodSeconds: 600\n containers:\n - name: c\n",
		[]example{
			{runner + probe + "}", "9 probe-too-tight", `{"timeoutSeconds": 10, "failureThreshold": 6, tcpSocket`},
			{runner + probe + ", timeoutSeconds: 0}", "9 probe-too-tight", "timeoutSeconds: 10}"},
			{runner + probe + ", timeoutSeconds: 2}", "9 probe-too-tight", "timeoutSeconds: 10}"},
			{runner + probe + ", timeoutSeconds: 3}", "", ""},
			{runner + probe + ", timeoutSeconds: 14, failureThreshold: 1}", "9 probe-too-tight",
				"timeoutSeconds: 14, failureThreshold: 5}"},
			{runner + probe + ", timeoutSeconds: 15, failureThreshold: 1}", "", ""},
			{runner + probe + ", failureThreshold: 31}", "", ""},
			{runner + probe + ", timeoutSeconds: $LIMIT}", "", ""},
			{runner + "   readinessProbe: {tcpSocket: {port: 1}}", "", ""},
			{"   image: x\n" + probe + "}", "", ""},
			{"   image: x\n   args: [--leader-elect]\n" + probe + "}", "", ""},
			{"   image: x\n   args: [--slack-webhook-url=x]\n" + probe + "}", "", ""},
			{"   image: x\n   ports: [{name: webhook-server, containerPort: 9443}]\n" + probe + "}",
				"9 probe-too-tight",
				""},
			{"   image: x\n" + probe + "}\nmetadata: {labels: {app: a, b: c}}\n" + calledService, "8 probe-too-tight",
				""},
			{"   image: x\n" + probe + "}\nmetadata: {labels: {app: other}}\n" + calledService, "", ""},
			{"   args: [--webhook-cert-dir=x]\n" + probe + "}", "", ""}, // a patch
		})
}

func TestGrace(t *testing.T) {
	const apply, grace = "   image: hashicorp/terraform:1.9\n   args: [apply]\n", " terminationGracePeriodSeconds: "
	expectAll(t, podHead, []example{
		{apply, "5 grace-too-short", grace + "1800\n containers:\n"},
		{apply + grace + "119", "8 grace-too-short", grace + "1800\n"},
		{apply + grace + "120", "", ""},
		{apply + "   lifecycle: {preStop: {exec: {command: [sh, -c, sleep 60]}}}\n" + grace + "150",
			"9 grace-too-short", grace + "1860\n"},
		{apply + "   lifecycle: {preStop: {sleep: {seconds: 30}}}\n" + grace + "150", "", ""},
		{"   image: localhost:5000/atlantis@sha256:00", "5 grace-too-short", ""},
		{"   image: hashicorp/terraform\n   command: [/deploy.sh]", "5 grace-too-short", ""},
		{"   image: hashicorp/terraform\n   args: [validate]", "", ""},
		{"   image: terraform-registry", "", ""},
		{"   image: x\n   command: [sh, -c, timeout 9m tofu apply]\n" + grace + "600", "7 timeout-signals-twice",
			"--foreground"},
		{"   image: alpine\n   command: [sh, -c, timeout 9m tofu apply]\n" + grace + "600", "", ""},
		{"   image: x\n   command: [lockd, run, a, --grace, 10m, --, x]\n" + grace + "600", "8 grace-too-short",
			grace + "630\n"},
		{"   image: x\n   command: [lockd, run, a, --grace, 20s, --, x]", "", ""},
		{"   image: x\n   args: [--leader-elect]\n" + grace + "10", "", ""},
		{"   image: x\n   args: [--leader-elect=false, --leader-election-id=x]\n" + grace + "0", "", ""},
		{"   image: x\n   env: [{name: ENABLE_LEADER_ELECTION, value: 'true'}]\n" + grace + "0", "8 grace-too-short",
			""},
		{"   image: x\n   args: [--leader-elect]\n" + grace + "0", "8 grace-too-short", grace + "30\n"},
		{"   image: x\n   args: [--leader-elect]\nmetadata: {name: pulumi-operator}", "5 grace-too-short", ""},
		{"   image: x\n" + grace + "0", "", ""},
	})
}

func TestJobs(t *testing.T) {
	const head = "apiVersion: batch/v1\nkind: CronJob\nspec:\n jobTemplate:\n  spec:\n   " +
		"activeDeadlineSeconds: 1200\n" +
		"   template:\n    spec:\n     terminationGracePeriodSeconds: 600\n     containers:\n     - image: x\n       "
	expectAll(t, head, []example{
		{"command: [terraform, apply]", "", ""},
		{"command: [terraform, apply]\n concurrencyPolicy: Replace", "13 cancel-in-progress",
			" concurrencyPolicy: Forbid\n"},
		{"command: [terraform, plan]\n concurrencyPolicy: Replace", "", ""},
		{"command: [terraform, apply]\n     activeDeadlineSeconds: 1200", "13 timeout-not-nested",
			"activeDeadlineSeconds: 1080\n"},
		{"command: [lockd, run, a, --timeout, '20m', --, x]", "12 timeout-not-nested", "--timeout, '18m',"},
		{"command: [lockd, run, a, --, x]\n       env: [{name: LOCKD_TIMEOUT, value: 1h}]", "13 timeout-not-nested",
			"value: 18m}"},
		{"command: [lockd, run, a, --timeout=$(LIMIT), --, x]", "", ""},
		{"command: [/bin/sh, -ec]\n       args:\n       - |\n         terraform init\n         lockd run a -- x",
			"16 signal-not-delivered", " exec lockd run a -- x\n"},
		{"command: [sh, -c, lockd run a -- x; date]", "12 signal-not-delivered", "Put lockd around all of it"},
		{"command: [sh, -c, exec lockd run a -- x]", "", ""},
		{"command: [dumb-init, sh, -c, lockd run a -- x]", "", ""},
	})
}

func TestWebhooks(t *testing.T) {
	const head = "kind: MutatingWebhookConfiguration\napiVersion: admissionregistration.k8s.io/"
	const invalid, equal = "5 webhook-timeout-invalid", "5 webhook-timeout-equals-caller"
	for value, want := range map[string]string{
		"1": "", "29": "", "": "", "${LIMIT}": "", "30": equal,
		"0": invalid, "-1": invalid, "31": invalid, "10s": invalid, "2.5": invalid, "99999999999999999999": invalid,
	} {
		expectAll(t, head, []example{{"v1\nwebhooks:\n- name: a\n  timeoutSeconds: " + value, want,
			"\n  timeoutSeconds: 25\n"}})
	}
	expectAll(t, "", []example{
		{head + "v1beta1\nwebhooks:\n\n- name: a", equal, "- timeoutSeconds: 25\n  name: a\n"},
		{`{"apiVersion": "v1", "kind": "List", "items": [` + "\n" +
			`{"apiVersion": "v1", "kind": "ValidatingWebhookConfiguration", "webhooks": [{"timeoutSeconds": 30}]}]}`,
			"2 webhook-timeout-equals-caller", `{"timeoutSeconds": 25}`},
	})
}
