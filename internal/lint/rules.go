package lint

// The names of the rules. Users' files hold them, so they never change.
const (
	hardTimeoutOnly            = "hard-timeout-only"
	timeoutNotNested           = "timeout-not-nested"
	cancelInProgress           = "cancel-in-progress"
	signalNotDelivered         = "signal-not-delivered"
	probeTooTight              = "probe-too-tight"
	graceTooShort              = "grace-too-short"
	webhookTimeoutInvalid      = "webhook-timeout-invalid"
	webhookTimeoutEqualsCaller = "webhook-timeout-equals-caller"
	ignoreInvalid              = "ignore-invalid"
)

var rules = []rule{
	{
		name:     hardTimeoutOnly,
		severity: Warning,
		finds:    "An apply runs under an explicit CI timeout, with no soft one inside.",
		why: "At its timeout the runner kills the job within seconds. The lock stays behind, and the state lacks whatever was " +
			"created since it was last saved. A soft timeout asks the tool to stop while there is still time to save and " +
			"unlock.",
		detail: "The rule looks at apply and destroy in Terraform, OpenTofu and Terragrunt, and at up and destroy in Pulumi. A " +
			"soft timeout is `--soft-timeout` or `--timeout` of `lockd run`, their variables, `LOCKD_DEADLINE`, the inputs of " +
			"lockd's action, or timeout(1) with SIGINT or SIGTERM. If you use timeout(1), give it `--foreground " +
			"--signal=INT`: otherwise it signals the providers too. A job's clock starts before its first step, so leave room " +
			"for the steps before the apply. Set `terraform_wrapper: false` on hashicorp/setup-terraform, whose wrapper " +
			"passes no signal on.",
		ignore: "A policy on the daemon sets the timeouts of this name, the run happens on a remote service, or the state is " +
			"thrown away with the job.",
		bad: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: terraform apply -auto-approve
        timeout-minutes: 30
`,
		good: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: exec lockd run prod/network --timeout 27m -- terraform apply -auto-approve
        timeout-minutes: 30
`,
	},
	{
		name:     timeoutNotNested,
		severity: Error,
		finds:    "An inner limit is at or above the one around it.",
		why: "The outer limit starts counting first, so it also fires first. The inner one, which would have ended the run " +
			"cleanly and said why, never gets its turn.",
		detail: "From the inside out, the limits are `-lock-timeout` or `--wait`, the soft timeout, the hard timeout, and then " +
			"the step and the job, or the pod's and the Job's `activeDeadlineSeconds`. In lockd's configuration they are " +
			"`soft_timeout` and `timeout`, also when two entries give them to one name. Only steps and containers that take a " +
			"lock are checked. When the outer limit is a default that a setting outside the file can change, such as GitLab's " +
			"60 minutes, the finding is a warning.",
		ignore: "The outer limit is a default that your project or runner has raised. Writing the real limit into the job is the " +
			"better cure.",
		bad: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - run: terraform plan -lock-timeout=20m
`,
		good: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - run: terraform plan -lock-timeout=10m
`,
	},
	{
		name:     cancelInProgress,
		severity: Warning,
		finds:    "A newer run cancels a job that applies.",
		why: "Any push can then stop an apply halfway. A cancelled job gets seconds to stop and one cloud operation can take " +
			"minutes, so the run is killed with its lock held and its state unsaved.",
		detail: "The rule reads GitHub's `cancel-in-progress`, on the workflow or the job, and GitLab's `interruptible`, also " +
			"when it is inherited. It says nothing when the value is an expression, when the group is named after the run or " +
			"its commit, or when GitLab's `auto_cancel` is turned off. `lockd run` frees the lock of a killed run, but cannot " +
			"save its state.",
		ignore: "The job's conditions keep the apply out of every run that can be cancelled, or on GitLab an earlier job that is " +
			"not interruptible always protects the pipeline.",
		bad: `on: push
concurrency:
  group: prod
  cancel-in-progress: true
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: terraform apply -auto-approve
`,
		good: `on: push
concurrency:
  group: prod
  cancel-in-progress: false
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: terraform apply -auto-approve
`,
	},
	{
		name:     signalNotDelivered,
		severity: Warning,
		finds:    "The stop signal cannot reach `lockd run`, because a shell stands in between.",
		why: "GitHub signals only a step's first process, and Kubernetes only a container's. A shell keeps that signal to " +
			"itself, so lockd run never starts its gentle stop, and the kill comes with no warning.",
		detail: "`exec` hands the shell's process to `lockd run`; some shells do that unasked for their last command, but not all. " +
			"It does not help in a pipeline, in parentheses or in the " +
			"background, and nothing after it runs. For such a script, put `lockd run` outside the shell: in a GitHub step, " +
			"with `shell: lockd run NAME -- bash -e {0}`. GitLab's shell and Docker executors signal every process, so GitLab " +
			"jobs are not checked.",
		ignore: "Something that the file does not show passes the signal on, such as the image's entry point.",
		bad: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: lockd run prod/network -- terraform apply -auto-approve
`,
		good: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: exec lockd run prod/network -- terraform apply -auto-approve
`,
	},
	{
		name:     probeTooTight,
		severity: Warning,
		finds:    "A brief stall fails a liveness probe.",
		why: "A process that is busy or short of CPU answers late, and the kubelet restarts it for that. A restart in the " +
			"middle of an apply orphans its lock, and a restarted leader drops all the work that it had in hand.",
		detail: "A probe is too tight if its `timeoutSeconds` is under 3 (the default is 1), or if a stall of under 15 seconds " +
			"uses up its `failureThreshold`. One that puts up with 5 minutes of failures passes whatever its timeout. The " +
			"finding is a warning for a pod that runs infrastructure code or elects a leader, and a note for any other.",
		ignore: "The container holds no lock and restarts cheaply, or it answers the probe from a process that is never busy.",
		bad: `apiVersion: v1
kind: Pod
metadata:
  name: operator
spec:
  containers:
    - name: operator
      image: example.com/operator:1.0
      args: [--leader-elect]
      livenessProbe:
        httpGet: {path: /healthz, port: 8081}
`,
		good: `apiVersion: v1
kind: Pod
metadata:
  name: operator
spec:
  containers:
    - name: operator
      image: example.com/operator:1.0
      args: [--leader-elect]
      livenessProbe:
        httpGet: {path: /healthz, port: 8081}
        timeoutSeconds: 10
        failureThreshold: 6
`,
	},
	{
		name:     graceTooShort,
		severity: Warning,
		finds:    "A pod's grace period leaves no time for a gentle stop.",
		why: "Every rollout, drain and eviction kills the pod when its grace period ends. Terraform and Pulumi first wait for " +
			"the cloud calls in flight, and a leader has to hand over; killed before that, they leave their locks behind.",
		detail: "A pod that runs infrastructure code needs 2 minutes at least, or more than the `--grace` of its `lockd run` if " +
			"that is set. One that only elects a leader needs 10 seconds. A preStop hook that sleeps counts against the grace " +
			"period. The fix offers 30 minutes for infrastructure code, since one cloud operation can take 15.",
		ignore: "The pod only starts runs that happen elsewhere, or it is never stopped during one.",
		bad: `apiVersion: v1
kind: Pod
metadata:
  name: apply
spec:
  containers:
    - name: apply
      image: hashicorp/terraform:1.9
      args: [apply, -auto-approve]
`,
		good: `apiVersion: v1
kind: Pod
metadata:
  name: apply
spec:
  terminationGracePeriodSeconds: 1800
  containers:
    - name: apply
      image: hashicorp/terraform:1.9
      args: [apply, -auto-approve]
`,
	},
	{
		name:     webhookTimeoutInvalid,
		severity: Error,
		finds:    "An admission webhook's `timeoutSeconds` is outside 1 to 30.",
		why:      "The API server rejects the whole configuration, so the install or upgrade that holds it fails halfway.",
		detail:   "The value is a whole number of seconds, with no unit. Leave it out for the default of 10.",
		ignore:   "The value is a placeholder that another tool replaces before the manifest is applied.",
		bad: `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: policy
webhooks:
  - name: policy.example.com
    failurePolicy: Ignore
    timeoutSeconds: 60
`,
		good: `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: policy
webhooks:
  - name: policy.example.com
    failurePolicy: Ignore
    timeoutSeconds: 10
`,
	},
	{
		name:     webhookTimeoutEqualsCaller,
		severity: Warning,
		finds:    "An admission webhook's `timeoutSeconds` is 30, like that of its callers.",
		why: "30 is valid, but a caller with a limit of 30 seconds started its clock earlier and gives up first. So when the " +
			"webhook hangs, the request fails even under failurePolicy: Ignore. Some managed clusters refuse to upgrade while " +
			"such a webhook exists.",
		detail: "29 is clean. In `admissionregistration.k8s.io/v1beta1` the default is 30, so there the rule also finds a webhook " +
			"that sets nothing. Mutating webhooks run one after another, and the API server cuts a write at 34 seconds, so " +
			"prefer far less.",
		ignore: "Every caller is known to wait longer, and the cluster's provider accepts 30.",
		bad: `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: policy
webhooks:
  - name: policy.example.com
    failurePolicy: Ignore
    timeoutSeconds: 30
`,
		good: `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: policy
webhooks:
  - name: policy.example.com
    failurePolicy: Ignore
    timeoutSeconds: 25
`,
	},
	{
		name:     ignoreInvalid,
		severity: Note,
		finds:    "A `lockd:ignore` comment names no rule, or gives no reason.",
		why:      "Such a comment silences nothing, though it looks as if it did.",
		detail:   "The form is `# lockd:ignore RULE reason`. The reason tells the next reader whether the exception still holds.",
		ignore:   "Never; mend the comment or remove it.",
		bad: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      # lockd:ignore hard-timeout
      - run: terraform plan
`,
		good: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      # lockd:ignore hard-timeout-only the daemon's policy stops this run at 20m
      - run: exec lockd run prod/network -- terraform apply -auto-approve
        timeout-minutes: 30
`,
	},
}
