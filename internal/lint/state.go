package lint

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// state describes the state that a run works on, by what a kill would do to it. The zero value is a shared state
// with an unknown backend, whose lock is assumed to stay behind.
type state struct {
	kind    stateKind
	backend string // its type, if known
	// whyUnsure says why the kind is undecided.
	whyUnsure string
	// unlocked are the backend blocks that the run may use, and that lock nothing.
	unlocked []*backend
}

// stateKind is ordered by how much a kill costs, most first.
type stateKind int

const (
	keepsLock stateKind = iota // the lock stays until someone removes it
	takesNoLock
	freesLock // the lock goes with the run, but what was not saved is lost
	runsRemotely
	undecided
	ephemeral // it is lost with the job's machine anyway
)

func cannotTell(why string) state { return state{kind: undecided, whyUnsure: why} }

// backendArgument is a -backend-config, and the scope whose folder a file's name is relative to.
type backendArgument struct {
	value string
	from  scope
}

func (s scope) noteInit(args []word) {
	s.job.initialises = true
	for _, value := range allOptions(args, "-backend-config", "--backend-config") {
		s.job.backendConfig = append(s.job.backendConfig, backendArgument{value.text, s})
	}
	if slices.ContainsFunc(args, func(w word) bool { return strings.HasPrefix(w.text, "$") }) {
		s.job.backendConfig = append(s.job.backendConfig, backendArgument{unknown(""), s})
	}
}

func (s scope) terraformState() state {
	return s.stateAcross(false, func(dir string) (state, bool) {
		m := s.model.repo.module(dir)
		return s.stateOf(m), m.hasCode
	})
}

// terragruntState looks for the backend in the unit's folder and above it. With all, the units are those below.
func (s scope) terragruntState(all bool) state {
	return s.stateAcross(all, func(unit string) (state, bool) {
		own := s.model.repo.module(unit)
		isUnit := s.model.repo.open(path.Join(unit, "terragrunt.hcl")) != nil
		for dir := unit; ; dir = path.Dir(dir) {
			found := s.model.repo.module(dir).terragrunt
			switch {
			case found != nil:
				return s.stateOn(found, false), true
			case dir == "." && own.backend != nil:
				return s.stateOf(own), isUnit
			case dir == ".":
				return state{}, isUnit // it is set elsewhere: nobody runs Terragrunt in CI to throw its state away
			}
		}
	})
}

func (s scope) pulumiState() state {
	if s.job == nil {
		return state{}
	}
	url := cmp.Or(s.env.get("PULUMI_BACKEND_URL").text, s.job.pulumiLogin, s.pulumiProjectURL())
	scheme, _, _ := strings.Cut(url, "://")
	switch {
	case scheme == "file":
		return state{kind: ephemeral}
	case slices.Contains([]string{"s3", "gs", "azblob", "postgres"}, scheme):
		return state{kind: keepsLock, backend: "Pulumi's " + scheme}
	case scheme == "https" || url == "" && s.env.get("PULUMI_ACCESS_TOKEN").text != "":
		return state{kind: freesLock, backend: "Pulumi Cloud"}
	}
	return state{}
}

func (s scope) pulumiProjectURL() string {
	project := s.open(s.resolve("Pulumi.yaml"))
	if project == nil {
		return ""
	}
	roots, _ := project.yaml() // Pulumi will refuse it
	return append(roots, node{})[0].Get("backend", "url").Text()
}

// stateAcross returns the worst state among the folders that the scope's folder may be.
func (s scope) stateAcross(below bool, stateIn func(dir string) (state, bool)) state {
	if s.job == nil {
		return state{}
	}
	var states []state
	for _, full := range choices(s.dir) {
		name, whyUnsure := s.inRepository(full)
		if whyUnsure != "" {
			states = append(states, cannotTell(whyUnsure))
			continue
		}
		states = append(states, s.stateAt(name, below, stateIn))
	}
	return worstOf(states)
}

func (s scope) stateAt(name string, below bool, stateIn func(dir string) (state, bool)) state {
	repo := s.model.repo
	exact := !isExpression(name) && !strings.Contains(name, "*")
	dirs := []string{name}
	if !exact || below {
		dirs = s.matching(name, below, repo.codeDirs())
	}
	if len(dirs) == 0 && exact { // a Terragrunt stack makes its units as it runs
		dirs = []string{name}
	}
	var states []state
	for _, dir := range dirs {
		found, ok := stateIn(dir)
		if ok && (exact || found.kind != ephemeral || !isAuxiliaryFolder(strings.TrimPrefix(dir, knownStart(name)))) {
			states = append(states, found)
		}
	}
	worst := worstOf(states)
	isEphemeral := func(st state) bool { return st.kind == ephemeral }
	switch {
	case len(states) == 0 && (exact || !repo.isProject) && !repo.hasGit && len(repo.codeDirs()) == 0:
		return state{} // a file on its own
	case len(states) == 0 && exact:
		return cannotTell("no code for it was found in its folder")
	case len(states) == 0 || !exact && worst.kind != ephemeral && slices.ContainsFunc(states, isEphemeral):
		return cannotTell("its folder is chosen at run time")
	}
	return worst
}

// matching returns those of dirs that a path with placeholders may stand for.
func (s scope) matching(name string, below bool, dirs []string) []string {
	parts := strings.Split(placeholder().ReplaceAllString(name, "\x00"), "/")
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(part, "\x00", "*")
		if part == "\x00" {
			parts[i] = "**"
		}
	}
	if below {
		parts = append(parts, "**")
	}
	pattern := path.Join(slices.Compact(parts)...)
	if strings.Count(pattern, "*") > 12 {
		pattern = "**"
	}
	s.model.followed += len(dirs) / 100
	return slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool {
		return !doublestar.MatchUnvalidated(pattern, dir)
	})
}

// isAuxiliaryFolder recognises the folders that have no backend because no pipeline applies them.
func isAuxiliaryFolder(dir string) bool {
	return containsAny(strings.ToLower(dir), "module", "example", "template", "bootstrap", "test")
}

func worstOf(states []state) state {
	if len(states) == 0 {
		return state{}
	}
	worst := slices.MinFunc(states, func(a, b state) int { return int(a.kind - b.kind) })
	worst.unlocked = nil
	for _, st := range states {
		worst.unlocked = append(worst.unlocked, st.unlocked...)
		if st.kind == worst.kind && st.backend != worst.backend {
			worst.backend = ""
		}
	}
	return worst
}

func (s scope) stateOf(m module) state {
	switch {
	case m.backend != nil:
		return s.stateOn(m.backend, true)
	case s.job.writesBackend || len(s.job.backendConfig) > 0:
		return cannotTell("its backend block seems to be made at run time")
	case m.whyUnsure != "":
		return cannotTell(m.whyUnsure)
	}
	return state{kind: ephemeral}
}

// stateOn classifies a backend. needsInit means that an init, which the job may not show, can add to its settings.
func (s scope) stateOn(b *backend, needsInit bool) state {
	st := state{backend: b.kind}
	location, _ := setting(b.settings, "path")
	switch {
	case b.kind == "local" && s.job.writesBackend:
		return cannotTell("its backend block seems to be made at run time")
	case b.kind == "local" && !path.IsAbs(location) && len(s.job.backendConfig) == 0:
		st.kind = ephemeral
	case b.kind == "cloud" || b.kind == "remote":
		st.kind = runsRemotely
	case s.locksNothing(b, needsInit):
		st.kind, st.unlocked = takesNoLock, []*backend{b}
	case b.kind == "local" || b.kind == "pg" || b.kind == "consul":
		st.kind = freesLock
	}
	return st
}

// locksNothing reports whether a backend is sure to take no lock.
func (s scope) locksNothing(b *backend, needsInit bool) bool {
	if !slices.Contains([]string{"s3", "http", "consul", "oss"}, b.kind) {
		return false
	}
	given, known := s.backendSettings()
	all := b.settings + "\n" + given
	complete := turnsOn(b.settings, "bucket", "address") && turnsOn(b.settings, "key", "address", "prefix")
	hidden := !needsInit && (!complete || containsAny(b.settings, "merge(", "%{"))
	if !known || hidden || s.job.writesBackend || !complete && !s.job.initialises {
		return false
	}
	switch b.kind {
	case "s3":
		return !turnsOn(all, "use_lockfile", "dynamodb_table", "lock_table")
	case "oss":
		return !turnsOn(all, "tablestore_table")
	case "http":
		return turnsOn(all, "address") && !turnsOn(all, "lock_address") &&
			s.env.get("TF_HTTP_LOCK_ADDRESS").text == "" &&
			(s.lease == nil || !s.lease.named)
	}
	lock, _ := setting(all, "lock")
	return lock == "false"
}

// backendSettings returns the -backend-config settings that the job has given so far, and whether all are known.
func (s scope) backendSettings() (text string, known bool) {
	for _, arg := range s.job.backendConfig {
		key, _, isPair := strings.Cut(arg.value, "=")
		if isPair && !isExpression(key) {
			text += arg.value + "\n"
			continue
		}
		for _, name := range choices(arg.from.resolve(arg.value)) {
			settings := arg.from.open(name)
			if settings == nil {
				return "", false
			}
			text += hclComment().ReplaceAllString(settings.src.Text, " ") + "\n"
		}
	}
	return text, true
}
