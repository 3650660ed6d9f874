package lint

import (
	"strings"
	"time"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// model is what the rules see of a file, whatever its format.
type model struct {
	runs     []run
	pods     []pod
	webhooks []webhook
	gaps     []gap
}

// run is a command that holds a lock, with all that can cut it short.
type run struct {
	name    string // such as "terraform apply"
	at      spot
	step    yamlfile.Node // the step, job or container that it belongs to
	applies bool          // it changes infrastructure
	limits  []limit       // outermost first
	grace   limit         // --grace, for a lockd run

	cancel *cancellation
	// soften gives the fix that puts the run under `lockd run --timeout hard`. It is nil outside CI.
	soften func(hard time.Duration) fix
	// unreachable is set for a lockd run that the platform's stop signal cannot reach.
	unreachable *fix
}

// cancellation is a setting by which a newer run stops this one.
type cancellation struct {
	setting yamlfile.Node
	at      yamlfile.Node // where to report it
	fix     fix
}

// pod is a Kubernetes pod, or a template of one.
type pod struct {
	role    podRole
	at      yamlfile.Node // the container that gives it its role
	grace   limit
	preStop time.Duration // the longest fixed sleep before the stop signal
	// lockdGrace is the longest --grace of a lockd run in the pod.
	lockdGrace limit
	spec       yamlfile.Node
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
	node            yamlfile.Node
	container       string
	timeout, period limit
	failures        int
	failuresField   yamlfile.Node
}

// webhook is an admission webhook.
type webhook struct {
	node    yamlfile.Node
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
	known  bool // false for an expression, whose value is never guessed
	at     spot // the value as written; absent for a default
	// unit is what a bare number counts in this place. Zero means that the value carries its unit, as in 15m.
	unit time.Duration
	// followsNext means that what is written counts from the next limit in, as --grace does from the soft timeout.
	followsNext bool
	// doubt, if not empty, says why the limit may not be the one in force.
	doubt string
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
	derived // the soft timeout that lockd run picks from the hard one just outside it
)

// word is a piece of text as a program receives it, and where it stands in the file.
type word struct {
	text string
	at   spot
}

func scalarWord(n yamlfile.Node) word { return word{n.Text(), spot{node: n, text: n.Text()}} }

// part returns the word for some of w's text.
func (w word) part(text string) word { return word{text, w.at.find(text)} }

// shortOnly returns w, or an unknown value in place of one too long for a setting. Every job may read a setting again.
func (w word) shortOnly() word {
	if len(w.text) > maxLineBytes {
		return word{"$LONG", spot{node: w.at.node, loose: true}}
	}
	return w
}

// isExpression reports whether something fills in text later: a shell, a CI system or a template engine.
func isExpression(text string) bool {
	return strings.ContainsAny(text, "$`") || strings.Contains(text, "{{")
}
