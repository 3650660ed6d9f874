package lint

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

const (
	// maxDepth bounds how many shells, wrappers and files are followed into one another.
	maxDepth = 32
	// maxFollowed bounds how many commands and steps are followed from one file.
	maxFollowed = 200_000
	// workspace stands for the folder that a job starts in.
	workspace = "/workspace"
)

// scope is what surrounds a command. Readers start one, and each script or wrapper passes a changed copy inwards.
type scope struct {
	model       *model
	job         *job
	step        *step
	entry       span
	start       span
	limits      []limit
	cancels     []*cancellation
	timeoutCall *timeoutCall
	lease       *lockdRun
	shim        shim
	// bypass, if not empty, says why lockd's shim cannot start the command.
	bypass string

	// image is that of the container, if there is one.
	image string
	env   *variables
	dir   string
	// args are $0, $1 and so on. They are nil if not known.
	args []word
	// context gives the values of the CI system's own expressions.
	context expressionContext
	// stepScript is what {0} stands for in a GitHub step's own shell command.
	stepScript word
	// stdin is the here-document of the command at hand.
	stdin word

	depth int
	// callStack holds the files, functions and targets that are under way, so that a loop among them ends.
	callStack []string

	// signal says whether the platform's stop signal reaches this command.
	signal signalPath
	// execEdits add the exec commands that would let a blocked signal through.
	execEdits []edit
}

type signalPath int

const (
	signalForAll  signalPath = iota // every process gets it, or nothing is known
	signalOpen                      // one process gets it, and so far that is this one
	signalBlocked                   // a shell has it, and exec would hand it on
	signalLost                      // a shell has it, and has more to do after this command
)

// withLimits returns the scope inside more limits.
func (s scope) withLimits(limits ...limit) scope {
	for _, l := range limits {
		if l.inForce() {
			s.limits = append(slices.Clip(s.limits), l)
		}
	}
	return s
}

// cancelledBy returns the scope under one more cancellation, which may be nil.
func (s scope) cancelledBy(c *cancellation) scope {
	if c != nil {
		s.cancels = append(slices.Clip(s.cancels), c)
	}
	return s
}

// inDir returns the scope in another folder.
func (s scope) inDir(dir string) scope {
	s.dir = s.resolve(dir)
	return s
}

// resolve returns the full path of a name. The name and the scope's folder may each have several possible values.
func (s scope) resolve(name string) string {
	if len(s.dir)+len(name) > 8*maxLineBytes {
		return path.Join(workspace, unknown(""))
	}
	if name == "" {
		return s.dir
	}
	var all []string
	for _, dir := range choices(s.dir) {
		for _, choice := range choices(name) {
			all = append(all, joinPath(dir, choice))
		}
	}
	listed := oneOf("", all...)
	if listed == unknown("") {
		return joinPath(s.dir, name)
	}
	return listed
}

func joinPath(dir, name string) string {
	if path.IsAbs(name) || strings.HasPrefix(name, "~") {
		dir = "/"
	}
	return path.Join(dir, name)
}

// enter returns the scope inside a file, a function or a target. It fails if that is already under way.
func (s scope) enter(name string) (scope, bool) {
	if slices.Contains(s.callStack, name) {
		return s, false
	}
	s.callStack = append(slices.Clip(s.callStack), name)
	return s, true
}

// descend returns the scope inside one more command or step. It fails past the limits on the linter's work.
func (s scope) descend(at span) (scope, bool) {
	s.depth++
	if s.depth > maxDepth {
		s.giveUp(at, fmt.Sprintf("it nests more than %d commands", maxDepth))
	}
	withinBudget := s.countCommand(at)
	return s, withinBudget && s.depth <= maxDepth
}

// countCommand counts one more command or step, and reports whether it may be followed.
func (s scope) countCommand(at span) bool {
	s.model.followed++
	if s.model.followed == maxFollowed {
		s.giveUp(at, fmt.Sprintf("its pipeline leads to more than %d commands", maxFollowed))
	}
	return s.model.followed < maxFollowed
}

// withEntry makes a command the entry of the runs that it leads to, if it is written in the job's own file.
func (s scope) withEntry(at span) scope {
	if s.job != nil && at.node.src == s.job.node.src {
		s.entry = at
	}
	return s
}

func (s scope) run(name string, at span) run {
	return run{
		name: name, at: at, entry: cmp.Or(s.entry, at), start: s.start, step: s.step, job: s.job, limits: s.limits,
		cancels: s.cancels, timeoutCall: s.timeoutCall, lease: s.lease, bypass: s.bypass,
	}
}

func (s scope) add(r run) { s.model.runs = append(s.model.runs, r) }

func (s scope) refuse(at span, message string, f fix) {
	s.model.refusals = append(s.model.refusals, refusal{at, s.step, message, f})
}

func (s scope) giveUp(at span, reason string) {
	s.model.unchecked = append(s.model.unchecked, uncheckedPart{at, reason})
}
