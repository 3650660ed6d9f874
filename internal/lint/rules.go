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
	timeoutSignalsTwice        = "timeout-signals-twice"
	matrixFailFast             = "matrix-fail-fast"
	commandCannotStart         = "command-cannot-start"
	stateNotLocked             = "state-not-locked"
)

var rules = []rule{
	{
		name:     hardTimeoutOnly,
		severity: Warning,
		finds:    "An apply runs under an explicit CI timeout, with no soft one inside.",
		why: "At its timeout the runner kills the job within seconds. The lock stays behind, and the state " +
			"lacks whatever was created since it was last saved. A soft timeout asks the tool to stop while " +
			"there is still time to save and unlock.",
		detail: "The rule looks at apply and destroy in Terraform, OpenTofu and Terragrunt, and at up and destroy " +
			"in Pulumi. GitLab's `after_script` counts even with no limit written, since it has 5 minutes. A " +
			"soft timeout is a timeout of lockd's setup Action, of `lockd shim`, of `lockd run` or of its " +
			"Action, a `LOCKD_…` variable that gives one, or timeout(1) with SIGINT or SIGTERM. There is one " +
			"finding for each job, since one deadline covers a job. lockd starts the gentle stop a quarter " +
			"before that deadline, so raise the job's limit if an apply needs more than two thirds of it. In " +
			"a job that has lockd's shim but no timeout for it, the finding is a note.",
		ignore: "A policy on the daemon sets the timeouts of this name, or the limit is far above the longest " +
			"apply.",
		bad: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - run: terraform apply -auto-approve
`,
		good: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: lockd/lockd/deploy/setup@main
        with:
          timeout: 27m
      - run: terraform apply -auto-approve
`,
	},
	{
		name:     timeoutNotNested,
		severity: Error,
		finds:    "An inner limit is at or above the one around it.",
		why: "The outer limit starts counting first, so it also fires first. The inner one, which would have " +
			"ended the run cleanly and said why, never gets its turn.",
		detail: "From the inside out, the limits are `-lock-timeout` or `--wait`, the soft timeout, the hard " +
			"timeout, and then the step and the job, or the pod's and the Job's `activeDeadlineSeconds`. In " +
			"lockd's configuration they are `soft_timeout` and `timeout`, also when two entries give them to " +
			"one name. Only commands that take a lock are checked, so `plan -lock=false` is not. The finding " +
			"is a warning when the outer limit is a default that a setting outside the file can change, such " +
			"as GitLab's 60 minutes, and when the lockd timeouts of a GitHub job's steps are too long only in " +
			"their sum.",
		ignore: "The outer limit is a default that your project or runner has raised. Writing the real limit into " +
			"the job is the better cure.",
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
		why: "Any push can then stop an apply halfway. A cancelled job gets seconds to stop and one cloud " +
			"operation can take minutes, so the run is killed with its lock held and its state unsaved.",
		detail: "The rule reads GitHub's `cancel-in-progress`, on the workflow, the job or a caller; GitLab's " +
			"`interruptible`, also when it is inherited; and a CronJob's `concurrencyPolicy: Replace`. A " +
			"GitHub workflow is judged for each of its events. So the group `${{ github.head_ref || " +
			"github.run_id }}` is a finding if a pull request can apply, and none if only a push can. The " +
			"rule says nothing when the value is not known, when the group is named after the run or its " +
			"commit, or when GitLab's `auto_cancel` is turned off. lockd frees the lock of a killed run, but " +
			"cannot save its state.",
		ignore: "The job's conditions keep the apply out of every run that can be cancelled, or on GitLab an " +
			"earlier job that is not interruptible always protects the pipeline.",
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
		name:     matrixFailFast,
		severity: Warning,
		finds:    "One job of a matrix, by failing, cancels others that apply.",
		why: "A mistake in one stack then stops the applies of all the others halfway. A cancelled job gets " +
			"seconds to stop, so each is killed with its lock held and its state unsaved.",
		detail: "`fail-fast` is on unless a job turns it off. A matrix of one job, one with `max-parallel: 1` and " +
			"one with `continue-on-error: true` cancel nothing that has started.",
		ignore: "The conditions of the steps let only one job of the matrix apply, and the others cannot fail.",
		bad: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        stack: [network, database]
    steps:
      - run: terraform -chdir=${{ matrix.stack }} apply -auto-approve
`,
		good: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        stack: [network, database]
    steps:
      - run: terraform -chdir=${{ matrix.stack }} apply -auto-approve
`,
	},
	{
		name:     timeoutSignalsTwice,
		severity: Warning,
		finds:    "timeout(1) signals an apply twice, and its providers too.",
		why: "GNU timeout signals its child, and then its whole process group. Terraform and Pulumi take a " +
			"second signal as the order to abort, and providers die of SIGTERM, so the work in flight is lost " +
			"from the state.",
		detail: "`--foreground` makes timeout signal only its child. That is enough when the child is the tool " +
			"itself. It is not when a script, make or the wrapper of hashicorp/setup-terraform stands " +
			"between, since those do not pass the signal on; then use `lockd run --soft-timeout`. Jobs on an " +
			"Alpine image are not checked, since BusyBox's timeout signals only its child.",
		ignore: "The timeout on the machine is not that of GNU coreutils.",
		bad: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: timeout 20m terraform apply -auto-approve
`,
		good: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: timeout --foreground 20m terraform apply -auto-approve
`,
	},
	{
		name:     commandCannotStart,
		severity: Error,
		finds:    "lockd or Terraform refuses the command line.",
		why: "The step fails each time that it is reached. In a job that runs only after a merge, that shows " +
			"when the change is due.",
		detail: "A line of `lockd run` or `lockd shim` is read with lockd's own flags and variables, so a " +
			"duration with no unit, a misspelt flag, a missing `--` and a bad NAME are all found. For " +
			"Terraform, OpenTofu and Terragrunt, the rule checks `-lock-timeout`. It also finds a no-break " +
			"space beside a subcommand. A value that is filled in at run time is passed over.",
		ignore: "The pipeline runs a newer lockd than the one that lints it.",
		bad: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: terraform apply -auto-approve -lock-timeout=3600
`,
		good: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: terraform apply -auto-approve -lock-timeout=3600s
`,
	},
	{
		name:     stateNotLocked,
		severity: Warning,
		finds:    "A pipeline applies to a shared state with no lock at all.",
		why: "Two runs at once each write their own idea of the state, and the later one wins. What the other " +
			"created is then in no state, and nothing reports it.",
		detail: "The rule finds `-lock=false` on an apply, an `s3` backend with neither `use_lockfile` nor " +
			"`dynamodb_table`, an `http` one with no `lock_address`, an `oss` one with no `tablestore_table` " +
			"and a `consul` one with `lock = false`. It counts what the job gives to `-backend-config`, and " +
			"says nothing if a part of that is not known. A run under a NAME of lockd's is locked by the " +
			"daemon.",
		ignore: "Something else keeps every other run out, those on people's own machines included.",
		bad: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: terraform apply -auto-approve -lock=false
`,
		good: `on: push
jobs:
  apply:
    runs-on: ubuntu-latest
    steps:
      - run: terraform apply -auto-approve -lock-timeout=5m
`,
	},
	{
		name:     signalNotDelivered,
		severity: Warning,
		finds:    "The stop signal cannot reach `lockd run`, because a shell stands in between.",
		why: "GitHub signals only a step's first process, and Kubernetes only a container's. A shell keeps " +
			"that signal to itself, so lockd run never starts its gentle stop, and the kill comes with no " +
			"warning.",
		detail: "`exec` hands the shell's process to `lockd run`; some shells do that unasked for their last " +
			"command, but not all. It does not help in a pipeline, in parentheses or in the background, and " +
			"nothing after it runs. For such a script, put `lockd run` outside the shell: in a GitHub step, " +
			"with `shell: lockd run -- bash -e {0}`. A job that has lockd's setup Action or shim is not " +
			"checked. Nor is a GitLab job, since its shell and Docker executors signal every process.",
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
		why: "A process that is busy or short of CPU answers late, and the kubelet restarts it for that. A " +
			"restart in the middle of an apply orphans its lock, and while an admission webhook restarts, the " +
			"requests that it judges fail or wait.",
		detail: "A probe is too tight if its `timeoutSeconds` is under 3 (the default is 1), or if a stall of " +
			"under 15 seconds uses up its `failureThreshold`. One that puts up with 5 minutes of failures " +
			"passes whatever its timeout. Only containers that run infrastructure code or serve an admission " +
			"webhook are checked.",
		ignore: "The container holds no lock and restarts cheaply, or it answers the probe from a process that is " +
			"never busy.",
		bad: `apiVersion: v1
kind: Pod
metadata:
  name: atlantis
spec:
  terminationGracePeriodSeconds: 1800
  containers:
    - name: atlantis
      image: ghcr.io/runatlantis/atlantis:v0.35.0
      livenessProbe:
        httpGet: {path: /healthz, port: 4141}
`,
		good: `apiVersion: v1
kind: Pod
metadata:
  name: atlantis
spec:
  terminationGracePeriodSeconds: 1800
  containers:
    - name: atlantis
      image: ghcr.io/runatlantis/atlantis:v0.35.0
      livenessProbe:
        httpGet: {path: /healthz, port: 4141}
        timeoutSeconds: 10
        failureThreshold: 6
`,
	},
	{
		name:     graceTooShort,
		severity: Warning,
		finds:    "A pod's grace period leaves no time for a gentle stop.",
		why: "Every rollout, drain and eviction kills the pod when its grace period ends. Terraform and Pulumi " +
			"first wait for the cloud calls in flight, and a leader has to hand over; killed before that, " +
			"they leave their locks behind.",
		detail: "A pod that runs infrastructure code needs 2 minutes at least, or more than the `--grace` of its " +
			"`lockd run` if that is set. One that only elects a leader needs 10 seconds. A preStop hook that " +
			"sleeps counts against the grace period. The fix offers 30 minutes for infrastructure code, since " +
			"one cloud operation can take 15.",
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
		why: "The API server rejects the whole configuration, so the install or upgrade that holds it fails " +
			"halfway.",
		detail: "The value is a whole number of seconds, with no unit. Leave it out for the default of 10.",
		ignore: "The value is a placeholder that another tool replaces before the manifest is applied.",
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
		why: "30 is valid, but a caller with a limit of 30 seconds started its clock earlier and gives up " +
			"first. So when the webhook hangs, the request fails even under failurePolicy: Ignore. Some " +
			"managed clusters refuse to upgrade while such a webhook exists.",
		detail: "29 is clean. In `admissionregistration.k8s.io/v1beta1` the default is 30, so there the rule also " +
			"finds a webhook that sets nothing. Mutating webhooks run one after another, and the API server " +
			"cuts a write at 34 seconds, so prefer far less.",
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
		detail: "The form is `# lockd:ignore RULE reason`. The reason tells the next reader whether the exception " +
			"still holds.",
		ignore: "Never; mend the comment or remove it.",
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
