package lint

import "time"

// model is what the rules see of a file and of all that it calls, whatever their formats.
type model struct {
	repo     *repository
	parse    Parser
	runs     []run
	refusals []refusal
	pods     []pod
	services []service
	webhooks []webhook
	gaps     []gap
	// effort counts the commands and steps that were followed, up to maxEffort.
	effort int
}

// run is a command that holds a lock, with all that can cut it short.
type run struct {
	name string // such as "terraform apply"
	at   spot
	// entry is the command in the job's own file that leads to the run. It is at, unless a script or the like is
	// between.
	entry spot
	// start is where the innermost script's command line starts, launchers and all.
	start   spot
	step    *step
	job     *job // nil outside CI
	applies bool // it changes infrastructure
	state   state
	limits  []limit // outermost first
	grace   limit   // --grace, for a lockd run
	cancels []*cancellation
	timer   *timer
	lease   *lockdRun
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

// job is one CI job, as one event runs it. It learns from each step in turn.
type job struct {
	node     node
	platform platform
	// lockd does not run on Windows, and in a container it gets no stop signal.
	windows, container bool

	checkouts []checkout
	exported  *variables // through GITHUB_ENV
	// backendConfig holds each -backend-config so far, and writesBackend that a step makes a backend block.
	backendConfig []backendArgument
	initialises   bool
	writesBackend bool
	pulumiLogin   string
	// wrapsTerraform means that the terraform on PATH is setup-terraform's script, which passes no signal on.
	wrapsTerraform bool

	setup node // the step with lockd's setup Action
	shim  shim
	// printed is the shim whose line `lockd shim` printed last, for a shell to eval.
	printed shim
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

// timer is a timeout(1) around a run.
type timer struct {
	at       spot // from the program's name to its duration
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
	at      spot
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

// gap is a part of a file that could not be checked.
type gap struct {
	at     spot
	reason string
}

// limit is one time limit.
type limit struct {
	name   string
	kind   limitKind
	origin origin
	value  time.Duration
	known  bool // false for an expression whose value the files do not show
	at     spot // the value as written; absent for a default
	// unit is what a bare number counts in this place. Zero means that the value carries its unit, as in 15m.
	unit time.Duration
	// followsNext means that what is written counts from the next limit in, as --grace does from the soft timeout.
	followsNext bool
	// doubt, if not empty, says why the limit may not be the one in force.
	doubt  string
	covers extent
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

// extent says what a limit's clock runs for.
type extent int

const (
	oneCommand extent = iota
	oneStep
	afterScript
	wholeJob
)
