package lint

import "time"

// model is what the rules see of a file and of all that it calls, whatever their formats.
type model struct {
	repo      *repository
	parse     Parser
	runs      []run
	refusals  []refusal
	pods      []pod
	services  []service
	webhooks  []webhook
	unchecked []uncheckedPart
	// followed counts the commands and steps that were followed, up to maxFollowed.
	followed int
}

// run is a command that holds a lock, with all that can cut it short.
type run struct {
	name string // such as "terraform apply"
	at   span
	// entry is the command in the job's own file that leads to the run. It equals at, unless a script, a Makefile
	// or a called workflow is in between.
	entry span
	// start is where the command line starts in the innermost script, before any launcher such as env or sudo.
	start       span
	step        *step
	job         *job // nil outside CI
	applies     bool // it changes infrastructure
	state       state
	limits      []limit // outermost first
	grace       limit   // --grace, for a lockd run
	cancels     []*cancellation
	timeoutCall *timeoutCall
	lease       *lockdRun
	// shimmed means that lockd's shim starts it. If bypass is not empty, it says why no shim can.
	shimmed bool
	bypass  string
	// noLock is a -lock=false.
	noLock word
	// blocked is set for a lockd run that the platform's stop signal cannot reach.
	blocked *blockedSignal
}

type platform int

const (
	onGitHub platform = iota
	onGitLab
)

// job is one CI job, as one event runs it. Its fields are filled in as its steps are read in order.
type job struct {
	node     node
	platform platform
	// lockd does not run on Windows, and in a container it gets no stop signal.
	windows, container bool

	checkouts []checkout
	exported  *variables // through GITHUB_ENV
	// backendConfig holds each -backend-config so far. writesBackend means that a step writes a backend block.
	backendConfig []backendArgument
	initialises   bool
	writesBackend bool
	pulumiLogin   string
	// wrapsTerraform means that the terraform on PATH is setup-terraform's script, which passes no signal on.
	wrapsTerraform bool

	setup node // the step with lockd's setup Action
	shim  shim
	// printedShim is the shim whose line `lockd shim` printed last, for a shell to eval.
	printedShim shim
}

// shim is what lockd's shim gives the commands that follow it.
type shim struct {
	on bool
	// stop is the soft timeout of the whole job or shell.
	stop limit
}

// step is a GitHub step, one of a GitLab job's scripts, or a container.
type step struct {
	node node
	// shell is the command that runs a GitHub step's script, where another could be put around it.
	shell string
	// script is a GitLab job's script, or the one that a retry action runs.
	script node
	// equivalent is the command that does what the step's action does.
	equivalent string
}

// lockdRun is a `lockd run`, or a step with lockd's Action.
type lockdRun struct {
	named bool
	// words go up to the "--". The Action has inputs instead.
	words  []word
	inputs node
}

// timeoutCall is a timeout(1) around a run.
type timeoutCall struct {
	at       span // from the program's name to its duration
	duration word
	limit    limit
	// wholeGroup means that it signals its child, and then every process in its group.
	wholeGroup bool
	// depth is how many commands are around it.
	depth  int
	direct bool // the tool is its own child
}

// cancellation is a setting by which something else stops this run.
type cancellation struct {
	rule    string
	at      node
	message string
	fix     fix
}

// refusal is a command line that its program will not start with.
type refusal struct {
	at      span
	step    *step
	message string
	fix     fix
}

// pod is a Kubernetes pod, or a template of one.
type pod struct {
	role    podRole
	at      node // the container that gives it its role
	labels  map[string]string
	grace   limit
	preStop time.Duration // the longest fixed sleep before the stop signal
	// lockdGrace is the longest --grace of a lockd run in the pod.
	lockdGrace limit
	spec       node
	probes     []probe
}

// podRole says what a pod loses when it is killed. A later role loses more.
type podRole int

const (
	ordinary podRole = iota
	electsLeader
	runsInfrastructure
)

func (r podRole) String() string {
	return [...]string{"", "elects a leader", "runs infrastructure code"}[r]
}

// probe is a liveness probe.
type probe struct {
	node            node
	container       string
	role            podRole
	servesWebhook   bool
	timeout, period limit
	failures        int
	failuresField   node
}

// service is a Kubernetes Service, which leads a webhook's calls to pods.
type service struct {
	name     string
	selector map[string]string
}

// webhook is an admission webhook.
type webhook struct {
	node    node
	service string
	timeout limit
}

// uncheckedPart is a part of a file that could not be checked.
type uncheckedPart struct {
	at     span
	reason string
}

// limit is one time limit.
type limit struct {
	name   string
	kind   limitKind
	origin origin
	value  time.Duration
	known  bool // false for an expression whose value the files do not show
	at     span // the value as written; absent for a default
	// unit is what a bare number counts in this place. Zero means that the value carries its unit, as in 15m.
	unit time.Duration
	// followsNext means that the written value counts from the next inner limit, as --grace does from the soft timeout.
	followsNext bool
	// whyUnsure, if not empty, says why the limit may not be the one in force.
	whyUnsure string
	covers    coverage
}

type limitKind int

const (
	hard limitKind = iota // kills
	soft                  // asks to stop
	wait                  // gives up waiting for the lock; nothing runs inside it
)

type origin int

const (
	absent origin = iota
	written
	byDefault
	derived   // the soft timeout that lockd run picks from the hard one just outside it
	inherited // set by an earlier step, and checked there
)

// coverage says how much of a job a limit applies to.
type coverage int

const (
	oneCommand coverage = iota
	oneStep
	afterScript
	wholeJob
)
